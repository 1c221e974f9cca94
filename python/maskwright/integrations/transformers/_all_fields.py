"""Narrows a JSON grammar so that the model writes every field that has a default.

Where a field may be left out, a small model leaves it out, whatever the text says.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from maskwright import Grammar, GrammarError
from maskwright._native import dump_json
from maskwright._schema import describe_type, is_type, subschema_at, with_schema_text

# To narrow the subschemas of these keywords narrows the whole. Under the others it may widen it.
_NARROWING = ("items", "prefixItems", "additionalProperties", "anyOf", "allOf", "schema", "json_schema")
_OTHER = ("not", "if", "oneOf", "contains")


def with_all_fields(grammar: Grammar) -> Grammar:
    """`grammar` itself if it has no such field, or if no value could have all of them."""
    if not grammar._is_json:
        return grammar
    text, options = grammar._recipe.arguments
    if is_type(grammar._schema):
        narrowed = describe_type(grammar._schema, options[-1], all_fields=True)
    else:
        schema = json.loads(text, parse_float=Decimal)
        narrowed = dump_json(schema, options[-1]) if _require_defaults(schema) else text
    try:
        return grammar if narrowed == text else with_schema_text(grammar, narrowed)
    except GrammarError:
        return grammar


def _require_defaults(root: Any) -> bool:
    """Changes `root` in place, and says whether it did."""
    reached: dict[tuple[int, bool], dict[str, Any]] = {}
    open_schemas = [(root, True)]
    while open_schemas:
        schema, narrows = open_schemas.pop()
        if isinstance(schema, dict) and (id(schema), narrows) not in reached:
            reached[id(schema), narrows] = schema
            open_schemas += ((part, narrows and also) for part, also in _parts(schema, root))
    changed = False
    for (address, _), schema in reached.items():
        properties, required = schema.get("properties"), schema.get("required") or []
        if (address, False) in reached or not isinstance(properties, dict) or not isinstance(required, list):
            continue
        missing = [key for key, value in properties.items() if _has_default(value) and key not in required]
        if missing:
            schema["required"], changed = required + missing, True
    return changed


def _has_default(schema: Any) -> bool:
    """A default of null beside a type that is not nullable only says that the field may be left out."""
    if not isinstance(schema, dict) or "default" not in schema:
        return False
    options = schema["anyOf"] if isinstance(schema.get("anyOf"), list) else [schema]
    types = [option.get("type") for option in options if isinstance(option, dict)]
    is_nullable = any("null" in (kind if isinstance(kind, list) else [kind]) for kind in types)
    return schema["default"] is not None or is_nullable or schema.get("nullable") is True


def _parts(schema: dict[str, Any], root: Any) -> Iterator[tuple[Any, bool]]:
    """The subschemas that apply, each with whether to narrow it narrows `schema`."""
    if isinstance(schema.get("$ref"), str):
        yield subschema_at(root, schema["$ref"]), True
    if isinstance(schema.get("properties"), dict):
        yield from ((part, True) for part in schema["properties"].values())
    for keyword in (*_NARROWING, *_OTHER):
        # The options of a discriminated union stay apart.
        narrows = keyword in _NARROWING or (keyword == "oneOf" and "discriminator" in schema)
        parts = schema.get(keyword)
        yield from ((part, narrows) for part in (parts if isinstance(parts, list) else [parts]))
