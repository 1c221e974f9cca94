"""`maskwright sample`."""

from __future__ import annotations

from argparse import Namespace
from random import Random

from ._constraint import read_constraint
from ._terminal import show


def sample(arguments: Namespace) -> int:
    grammar, random = read_constraint(arguments).grammar, Random(arguments.seed)
    outputs = [grammar.sample(seed=random.getrandbits(64)) for _ in range(arguments.count)]
    show(("\n\n" if any("\n" in output for output in outputs) else "\n").join(outputs))
    return 0
