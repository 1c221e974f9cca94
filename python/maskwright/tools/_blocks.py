"""The blocks that formats are built from, beyond `Grammar`'s public ones."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from maskwright._grammar import Grammar, make, schema_options
from maskwright._schema import json_text
from maskwright.tools._marks import Label


@lru_cache(maxsize=1024)
def mark(label: int) -> Grammar:
    return make("mark", int(label))


@lru_cache(maxsize=256)
def marker(name: str) -> Grammar:
    """The token `name` if the vocabulary has it, and otherwise its spelling."""
    return if_token(name, Grammar.token(name), Grammar.literal(name))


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


def xml_parameters(
    schema: dict[str, Any], frames: Sequence[Grammar], closing_tag: str, python_scalars: bool, **options: Any
) -> Grammar:
    """An object of `schema`, with `frames` around its keys and values in place of JSON's punctuation."""
    text = json_text(schema, "schema", options.get("limits"))
    return make("parameters", text, schema_options(**options), [closing_tag], python_scalars, operands=frames)


def _grammar(part: Grammar | Label | str) -> Grammar:
    if isinstance(part, Grammar):
        return part
    return Grammar.literal(part) if isinstance(part, str) else mark(part)
