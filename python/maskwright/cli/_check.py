"""`maskwright check`."""

from __future__ import annotations

from argparse import Namespace

from maskwright import Grammar

from ._constraint import read_constraint
from ._files import read_file
from ._rejection import rejection
from ._terminal import show


def check(arguments: Namespace) -> int:
    constraint = read_constraint(arguments)
    text = read_text(arguments, constraint.grammar)
    if text is None:
        show("ok: the constraint is valid (no text was checked; pass --text or --text-file)")
        return 0
    report = rejection(constraint, constraint.grammar, text)
    show(report or "accepted")
    return 1 if report else 0


def read_text(arguments: Namespace, grammar: Grammar) -> str | None:
    """The text to judge. The line break that ends a file counts only if the constraint wants it."""
    if arguments.text_file is None:
        text: str | None = arguments.text
        return text
    text = read_file(arguments.text_file)
    return text if grammar.accepts(text) else text.removesuffix("\n")
