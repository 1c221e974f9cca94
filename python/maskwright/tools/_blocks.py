"""The blocks that formats are built from, beyond `Grammar`'s public ones."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

from maskwright._grammar import Grammar, make
from maskwright.tools._marks import Label


@lru_cache(maxsize=1024)
def mark(label: int) -> Grammar:
    return make("mark", int(label))


@lru_cache(maxsize=256)
def marker(name: str) -> Grammar:
    """The token `name` if the vocabulary has it, and otherwise its spelling, special tokens and all."""
    return if_token(name, Grammar.token(name), make("markup", name))


def if_token(name: str, present: Grammar, absent: Grammar) -> Grammar:
    """One grammar or the other, by whether the vocabulary has the token `name`."""
    return make("if_token", name, operands=[present, absent])


def sequence(*parts: Grammar | Label | str) -> Grammar:
    """The parts in turn. A string is a literal."""
    return make("sequence", operands=[_grammar(part) for part in parts])


def any_of(*options: Grammar | Label | str) -> Grammar:
    return make("any_of", operands=[_grammar(option) for option in options])


def text_unless(opening: str, excluding: list[str]) -> Grammar:
    """Free text that does not start with a match of the regex `opening`."""
    return make("text_unless", opening, excluding)


def json_escaped(grammar: Grammar) -> Grammar:
    """The outputs of `grammar` as they are written inside a JSON string."""
    return make("json_escaped", operands=[grammar])


def stop_token(names: Sequence[str]) -> Grammar:
    """One of these stop tokens if the vocabulary has the first, and otherwise no demand."""
    if not names:
        return sequence()
    first = Grammar.token(names[0])
    others = (if_token(name, Grammar.token(name), first) for name in names[1:])
    return if_token(names[0], any_of(first, *others), sequence())


def _grammar(part: Grammar | Label | str) -> Grammar:
    if isinstance(part, Grammar):
        return part
    return Grammar.literal(part) if isinstance(part, str) else mark(part)
