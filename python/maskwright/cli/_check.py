"""`maskwright check`."""

from __future__ import annotations

from argparse import Namespace

from ._inputs import build_grammar, read_text
from ._rejection import rejection


def check(arguments: Namespace) -> int:
    grammar = build_grammar(arguments)
    text = read_text(arguments, grammar)
    if text is None:
        print("ok: the constraint is valid (no text was checked; pass --text or --text-file)")
        return 0
    report = rejection(grammar, text)
    print(report or "accepted")
    return 1 if report else 0
