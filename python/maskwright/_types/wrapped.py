"""Constraints that Pydantic checks in a function around a type, moved into the type's own schema.

`Annotated[int | float, Field(gt=0)]` is a union inside a function that compares with 0.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

Core = Mapping[str, Any]

_TIGHTEST: dict[str, Any] = {
    **dict.fromkeys(("ge", "gt", "min_length"), max),
    **dict.fromkeys(("le", "lt", "max_length", "max_digits", "decimal_places"), min),
}
_TEXT_CONSTRAINTS = ("pattern", "strip_whitespace", "to_lower", "to_upper", "ascii_only")
_CONSTRAINTS = {*_TIGHTEST, "multiple_of", *_TEXT_CONSTRAINTS}
# Pydantic writes those into the JSON Schema under their own names, or as these keywords.
_LENGTHS = {"minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"}
_ORDERED = ("int", "float", "decimal", "fraction", "date", "time", "datetime", "timedelta")
_SIZED = (
    "str",
    "bytes",
    "list",
    "tuple",
    "set",
    "frozenset",
    "deque",
    "generator",
    "dict",
    "ordered-dict",
    "counter",
)
# The members that hold the schema of the same JSON value.
_INNER = ("schema", "json_schema", "lax_schema")
_WRAPPERS = ("function-", "nullable", "default", "json-or-python", "lax-or-strict", "custom-error")


def function_of(schema: Core) -> Any:
    function = schema.get("function")
    return function.get("function") if isinstance(function, dict) else None


def is_pydantics(function: Any) -> bool:
    return (getattr(getattr(function, "func", function), "__module__", None) or "").startswith("pydantic")


def name_of(function: Any) -> str:
    """The name of one of Pydantic's own functions. A user's has none here."""
    inner = getattr(function, "func", function)
    return getattr(inner, "__qualname__", "").replace("<locals>.", "") if is_pydantics(function) else ""


def unwrapped(schema: Core) -> Core | None:
    """`schema` without the function around it, if that only checks constraints that can be moved."""
    function = function_of(schema)
    if schema["type"] == "chain" and (last := schema["steps"][-1]).get("schema", last)["type"] == "str":
        steps, constraints = schema["steps"][:-1], last.get("schema", last)
        inner = steps[0] if len(steps) == 1 else {"type": "chain", "steps": steps}
    elif isinstance(function, functools.partial) and is_pydantics(function) and "schema" in schema:
        inner, constraints = schema["schema"], function.keywords
    else:
        return None
    constraints = {name: value for name, value in constraints.items() if name in _CONSTRAINTS}
    if not constraints or (moved := _constrained(inner, constraints)) is None:
        return None
    metadata = dict(schema.get("metadata") or {})
    updates = metadata.get("pydantic_js_updates") or {}
    metadata["pydantic_js_updates"] = {k: v for k, v in updates.items() if k not in _CONSTRAINTS | _LENGTHS}
    # A wrapper that does nothing keeps the outer schema's name and annotations. A type that writes its
    # own JSON Schema, as secrets do, does not look at `moved`, and so gets its lengths from here.
    lengths = {keyword: value for keyword, value in updates.items() if keyword in _LENGTHS}
    name = {"ref": schema["ref"]} if "ref" in schema else {}
    return {"type": "custom-error", "schema": moved, "metadata": metadata, "lengths": lengths, **name}


def _constrained(schema: Core, constraints: Core) -> Core | None:
    kind = schema["type"]
    if name_of(function_of(schema)).startswith("Encoded"):  # The constraint is on what has been decoded.
        return None
    # This copy differs from the definition of that name.
    copy = {key: value for key, value in (unwrapped(schema) or schema).items() if key != "ref"}
    if copy["type"].startswith(_WRAPPERS) and (member := next(filter(copy.get, _INNER), None)):
        inner = _constrained(copy[member], constraints)
        return inner and copy | {member: inner}
    if kind == "union":
        choices = [
            _constrained(it[0] if isinstance(it, tuple) else it, constraints) for it in schema["choices"]
        ]
        return None if None in choices else copy | {"choices": choices}
    for name, value in constraints.items():
        fits = ("str",) if name in _TEXT_CONSTRAINTS else _SIZED if name.endswith("_length") else _ORDERED
        if kind not in fits or (copy.get(name) not in (None, value) and name not in _TIGHTEST):
            return None
        copy[name] = value if copy.get(name) in (None, value) else _TIGHTEST[name](copy[name], value)
    return copy
