"""Bounds on numerals and ISO times inside strings, as lookaheads for the start of a pattern."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from decimal import Decimal
from typing import Any, NamedTuple


class Bound(NamedTuple):
    value: Any
    is_lower: bool
    is_inclusive: bool


def bounds_of(schema: Mapping[str, Any]) -> Iterator[Bound]:
    for name in ("ge", "gt", "le", "lt"):
        value = schema.get(name)
        if value is not None and value not in (float("inf"), float("-inf")):
            yield Bound(value, name[0] == "g", name[1] == "e")


def lookahead(bound: Bound, above: Callable[[Any, bool], str]) -> str:
    """`above(value, or_equal)` matches the start of each text that is past the value."""
    if bound.is_lower:
        return f"(?={above(bound.value, bound.is_inclusive)})"
    return f"(?!{above(bound.value, not bound.is_inclusive)})"


def text_above(text: str, or_equal: bool) -> str:
    """For texts with digits in the same places as `text`, up to a fraction of any length."""
    whole, _, fraction = text.partition(".")
    fraction = fraction.rstrip("0")
    text = f"{whole}.{fraction}"
    larger = [
        f"{_escape(text[:place])}[{int(digit) + 1}-9]"
        for place, digit in enumerate(text)
        if digit in "012345678"
    ]
    equal = _escape(text.removesuffix(".")) if or_equal else _escape(text) + "0*[1-9]"
    return "|".join([*larger, equal])


def numeral_above(value: Any, or_equal: bool) -> str:
    """For numerals without an exponent, leading zeros or a negative zero."""
    number = Decimal(str(value))
    if number < 0:
        return rf"\d|-(?!{numeral_above(number.copy_abs(), not or_equal)})"
    text = f"{number.copy_abs():f}"
    width = len(text.partition(".")[0])
    return rf"\d{{{width + 1}}}|(?=\d{{{width}}})(?:{text_above(text, or_equal)})"


def _escape(text: str) -> str:
    return re.sub(r"[.+]", r"\\\g<0>", text)
