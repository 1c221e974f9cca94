"""The items of sets and the keys of dicts: whether they have a hash, and whether two spellings are one."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any

from .wrapped import Core, function_of, name_of, unwrapped

Json = dict[str, Any]

TRIMMED = r"^(?:\P{White_Space}(?:[\s\S]*\P{White_Space})?)?$"
_SEGMENT = r"(?!\.(?:/|$))[^/\\]+"
# The patterns of the spellings that Pydantic leaves as they are.
_NORMAL_FORMS = {
    "strip_whitespace": TRIMMED,
    "to_lower": r"^\P{Changes_When_Lowercased}*$",
    "to_upper": r"^\P{Changes_When_Uppercased}*$",
    "uuid": "^[^A-F]*$",
    "path": f"^/?{_SEGMENT}(?:/{_SEGMENT})*$",
    "url": r"^(?!.*(?:/\.\.?(?:[/?#]|$)|%2[eE]|:(?:21|80|443)/))[^:]*://[^/?#@A-Z]*/",
}
# Different JSON values of these kinds are different in Python too, if those of their parts are.
_FAITHFUL = {
    *("any", "none", "bool", "int", "float", "str", "bytes", "date", "literal", "enum", "nullable", "union"),
    *("tagged-union", "tuple", "model", "model-fields", "model-field", "dataclass", "dataclass-args"),
    *("dataclass-field", "custom-error", "lax-or-strict", "json-or-python"),
}
_FAITHFUL_FUNCTIONS = re.compile(r"Secret|ip_v4_address|to_enum|forbid_inf_nan|wrap_val|path_validator")
_UNHASHABLE = {"list", "set", "dict", "typed-dict", "deque"}
_PARTS = ("schema", "json_schema", "lax_schema", "items_schema", "choices", "fields", "steps")


def parts_of(schema: Core, definitions: Mapping[str, Core]) -> Iterator[Core]:
    """`schema` and the schemas within it, each once."""
    pending, met = [schema], set()
    while pending:
        part = pending.pop()
        if part["type"] == "definition-ref":
            pending += [definitions[part["schema_ref"]]] * (part["schema_ref"] not in met)
            met.add(part["schema_ref"])
            continue
        yield (part := unwrapped(part) or part)
        for name in filter(part.get, _PARTS):
            inner = part[name]
            if isinstance(inner, dict):
                inner = inner.values() if name in ("choices", "fields") else [inner]
            pending += [it[0] if isinstance(it, tuple) else it for it in inner]


def are_hashable(parts: list[Core]) -> bool:
    """An item of no type is written as a scalar, but a part of an item may then be a list."""
    classes = (it.get("cls") or getattr(function_of(it), "__self__", None) for it in parts)
    kinds = {it["type"] for it in parts}
    is_nested = "any" in kinds and len(parts) > 1
    return not (is_nested or kinds & _UNHASHABLE or any(it.__hash__ is None for it in classes))


def one_spelling(parts: list[Core], config: Mapping[str, Any]) -> Json | None:
    """A schema that leaves one spelling of each value, or None if that would lose values."""
    forms: set[str] = set()
    for part in parts:
        kind, function = part["type"], function_of(part)
        if kind == "str":
            settings = ("strip_whitespace", "to_lower", "to_upper")
            forms.update(name for name in settings if part.get(name, config.get(f"str_{name}")))
            if "pattern" in part and forms & {"to_lower", "to_upper"}:
                return None
        elif kind in ("uuid", "decimal") or (kind == "url" and "default_port" not in part):
            forms.add(kind)
        elif function is not None and _FAITHFUL_FUNCTIONS.search(name_of(function)):
            forms.update(["path"] * ("path_validator" in name_of(function)))
        elif kind not in _FAITHFUL or any(name.startswith("str_") for name in part.get("config", ())):
            return None
    kinds = {it["type"] for it in parts}
    values = [it for part in parts for it in part.get("expected", ())]
    # To Python, `true` is 1.
    has_truth = bool(kinds & {"bool", "any"}) or any(isinstance(it, bool) for it in values)
    has_number = bool(kinds & {"int", "float", "any"}) or any(type(it) in (int, float) for it in values)
    if kinds & {"tuple", "model", "dataclass"}:
        is_mixed = has_truth and has_number and "union" in kinds
        return None if forms or is_mixed else {}
    if "union" in kinds and forms - {"path"}:
        return None
    rules: list[Json] = [{"pattern": _NORMAL_FORMS[it]} for it in sorted(forms - {"decimal"})]
    rules += [{"not": {"type": "string"}}] * ("decimal" in forms)
    rules += [{"not": {"type": "boolean"}}] * (has_truth and has_number)
    if any(it["type"] == "float" and not it.keys() & {"ge", "gt", "le", "lt"} for it in parts):
        rules.append({"minimum": -(2**53), "maximum": 2**53})  # Past this, two integers are one double.
    return {"allOf": rules} if rules else {}
