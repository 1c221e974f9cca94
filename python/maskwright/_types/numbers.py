"""Decimals, and numbers that are written inside strings."""

from __future__ import annotations

from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from .bounds import bounds_of, lookahead, numeral_above

Json = dict[str, Any]

KEYWORDS = {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum", "lt": "exclusiveMaximum"}
# Pydantic reads a JSON number as a double, which keeps this many digits.
_DOUBLE_DIGITS = 15
# Python's usual context rounds a Decimal to 28 digits, so no side of the point gets more in a string.
_DECIMAL_DIGITS = 28
# The most values of `multiple_of` that are listed, where a pattern cannot say it.
_MOST_MULTIPLES = 200


def numeral(bounds: Mapping[str, Any], shapes: list[tuple[int, int]]) -> Json:
    """Strings that hold a number within `bounds`. A shape is the most digits before and after the point."""
    options = [
        (rf"(?:0|[1-9]\d{{0,{whole - 1}}})" if whole else "0" if places else "(?!)")
        + (rf"(?:\.\d{{1,{places}}}){'?' if whole else ''}" if places else "")
        for whole, places in shapes
    ]
    limits = "".join(lookahead(bound, numeral_above) for bound in bounds_of(bounds))
    return {"type": "string", "pattern": rf"^(?!-[0.]*$){limits}-?(?:{'|'.join(options)})$"}


def as_numeral(number: Json) -> Json | None:
    """The strings that spell the values of a JSON Schema for numbers, if a subset can be given."""
    bounds = {name: number.get(keyword) for name, keyword in KEYWORDS.items()}
    step = Decimal(str(number.get("multipleOf", 1))).normalize()
    if "multipleOf" not in number:
        return numeral(bounds, [(18, 0)] if number["type"] == "integer" else [(9, 6)])
    if step == 1 or (step.as_tuple().digits == (1,) and step < 1):
        return numeral(bounds, [(6, -step.adjusted() if number["type"] == "number" else 0)])
    lowest = max((Decimal(str(bound.value)) for bound in bounds_of(bounds) if bound.is_lower), default=0)
    multiples = (step * (lowest // step + count) for count in range(_MOST_MULTIPLES))
    return {**numeral(bounds, [(18, 6)]), "enum": [f"{multiple.normalize():f}" for multiple in multiples]}


def decimal(schema: Mapping[str, Any]) -> Json:
    """A number or a string, with the digits that `max_digits`, `decimal_places` and `multiple_of` leave."""
    digits, places, step = (schema.get(name) for name in ("max_digits", "decimal_places", "multiple_of"))
    step = None if step is None else Decimal(str(step)).normalize()
    if digits is None:
        shapes = [(_DECIMAL_DIGITS, _DECIMAL_DIGITS if places is None else places)]
    elif places is None:
        shapes = [(digits - count, count) for count in range(min(digits, _DECIMAL_DIGITS) + 1)]
    else:
        shapes = [(max(digits - places, 0), min(places, digits))]
    if step is not None:
        finest = max(-int(step.as_tuple().exponent), 0)
        shapes = [(min(whole, _DOUBLE_DIGITS - finest), min(count, finest)) for whole, count in shapes]

    bounded: Json = {KEYWORDS[name]: schema[name] for name in KEYWORDS if schema.get(name) is not None}
    number: Json = {"type": "number", **{k: v for k, v in bounded.items() if Decimal(str(v)).is_finite()}}
    if step is not None:
        number["multipleOf"] = step
    if (digits, places, step) != (None, None, None):
        number["anyOf"] = [_digits(*shape) for shape in dict.fromkeys(map(_within_a_double, shapes))]
    if step is not None and (step.as_tuple().digits != (1,) or step > 1):
        return number
    return {"anyOf": [number, numeral(schema, shapes)]}


def _within_a_double(shape: tuple[int, int]) -> tuple[int, int]:
    """Rounding to a double never adds places, but it may carry into one more digit before the point."""
    whole, places = shape
    if whole + places <= _DOUBLE_DIGITS:
        return shape
    places = min(places, max(_DOUBLE_DIGITS - whole, 6))
    return min(whole, _DOUBLE_DIGITS - places), places


def _digits(whole: int, places: int) -> Json:
    schema: Json = {
        "multipleOf": Decimal(1).scaleb(-places),
        "exclusiveMinimum": -(10**whole),
        "exclusiveMaximum": 10**whole,
    }
    # Pydantic counts the 0 of a plain zero as a digit before the point.
    return schema if whole else {**schema, "not": {"const": 0}}


def exact_multiples(step: Any) -> Json:
    """The range in which a double is a multiple of `step` to within Pydantic's tolerance of 1e-9."""
    is_binary_fraction = (float(step) * 1024).is_integer()
    largest = 10**12 if is_binary_fraction else 10**6
    return {"minimum": -largest, "maximum": largest}
