"""The blocks that formats are built from, beyond `Grammar`'s public ones."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

from maskwright._block import Block, make
from maskwright.tools._grammar.marks import Label


@lru_cache(maxsize=1024)
def mark(label: int) -> Block:
    return make("mark", int(label))


@lru_cache(maxsize=256)
def marker(name: str) -> Block:
    """The token `name` if the vocabulary has it, and otherwise its spelling, special tokens and all."""
    return if_token(name, Block.token(name), make("markup", name))


def if_token(name: str, present: Block, absent: Block) -> Block:
    """One grammar or the other, by whether the vocabulary has the token `name`."""
    return make("if_token", name, operands=[present, absent])


def sequence(*parts: Block | Label | str) -> Block:
    """The parts in turn. A string is a literal."""
    return make("sequence", operands=[_grammar(part) for part in parts])


def any_of(*options: Block | Label | str) -> Block:
    return make("any_of", operands=[_grammar(option) for option in options])


def text_unless(opening: str, excluding: list[str]) -> Block:
    """Free text that does not start with a match of the regex `opening`."""
    return make("text_unless", opening, excluding)


def json_escaped(grammar: Block) -> Block:
    """The outputs of `grammar` as they are written inside a JSON string."""
    return make("json_escaped", operands=[grammar])


def stop_token(names: Sequence[str]) -> Block:
    """One of these stop tokens if the vocabulary has the first, and otherwise no demand."""
    if not names:
        return sequence()
    first = Block.token(names[0])
    others = (if_token(name, Block.token(name), first) for name in names[1:])
    return if_token(names[0], any_of(first, *others), sequence())


def _grammar(part: Block | Label | str) -> Block:
    if isinstance(part, Block):
        return part
    return Block.literal(part) if isinstance(part, str) else mark(part)
