"""`maskwright sample`."""

from __future__ import annotations

import sys
from argparse import Namespace
from random import Random

from ._inputs import build_grammar
from ._rejection import visible


def sample(arguments: Namespace) -> int:
    grammar, random = build_grammar(arguments, model_writes=True), Random(arguments.seed)
    outputs = [grammar.sample(seed=random.getrandbits(64)) for _ in range(arguments.count)]
    if sys.stdout.isatty():
        outputs = ["\n".join(map(visible, output.split("\n"))) for output in outputs]
    print(*outputs, sep="\n\n" if any("\n" in output for output in outputs) else "\n")
    return 0
