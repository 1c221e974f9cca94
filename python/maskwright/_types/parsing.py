"""Finished outputs as instances of their types.

Pydantic reads a JSON number as a double before it makes a `Decimal` of it, which turns `12.50` into
`12.5` and rounds after 17 digits. It reads a string exactly, so such numbers are put in quotes first.
"""

from __future__ import annotations

import functools
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

Json = dict[str, Any]


def parse(annotation: Any, text: str) -> Any:
    """The instance that `text` stands for. `annotation` is a type or a `TypeAdapter`."""
    adapter, schema = _prepared(_Annotation(id(annotation), annotation))
    if schema is not None:
        try:
            value = json.loads(text, parse_float=_Numeral)
        except (ValueError, RecursionError):
            return adapter.validate_json(text)  # Pydantic's error names the place.
        text = _written(value, [schema], schema.get("$defs", {}))
    return adapter.validate_json(text)


@dataclass(frozen=True)
class _Annotation:
    """Compared by identity, since `int | str` equals `str | int` and some types have no hash."""

    identity: int
    value: Any = field(compare=False)


class _Numeral(str):
    """A number with a point or an exponent, as it was written."""


class _MarkingDecimals(GenerateJsonSchema):
    def decimal_schema(self, schema: Any) -> Json:
        return {"type": "decimal"}

    def default_schema(self, schema: Any) -> Json:
        return self.generate_inner(schema["schema"])

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> Json:
        return {}


@functools.lru_cache(64)
def _prepared(annotation: _Annotation) -> tuple[TypeAdapter[Any], Json | None]:
    """The type's validator, and a schema that shows where its decimals are, if it has any."""
    kind = annotation.value
    adapter = kind if isinstance(kind, TypeAdapter) else TypeAdapter(kind)
    schema = adapter.json_schema(schema_generator=_MarkingDecimals)
    return adapter, schema if "'decimal'" in repr(schema) else None


def _written(value: Any, schemas: list[Any], definitions: Json) -> str:
    """`value` as JSON text. One of `schemas` describes it."""
    if not isinstance(value, (dict, list, _Numeral)):
        return json.dumps(value)
    options = [option for schema in schemas for option in _options(schema, definitions)]
    if isinstance(value, _Numeral):
        return f'"{value}"' if _is_decimal(options) else value
    if isinstance(value, list):
        options = [it for it in options if it.get("type", "array") == "array"]
        items = (_written(it, [_item(o, at) for o in options], definitions) for at, it in enumerate(value))
        return f"[{','.join(items)}]"
    options = [it for it in options if _may_describe(it, value)]
    members = (
        f"{json.dumps(key)}:{_written(it, [_member(o, key) for o in options], definitions)}"
        for key, it in value.items()
    )
    return f"{{{','.join(members)}}}"


def _options(schema: Any, definitions: Json) -> Iterator[Json]:
    """The branches of a schema, in the order in which Pydantic tries them."""
    if not isinstance(schema, dict):
        yield from [{}] if schema else []
    elif "$ref" in schema:
        yield from _options(definitions.get(schema["$ref"].rpartition("/")[2], True), definitions)
    elif branches := schema.get("anyOf") or schema.get("oneOf"):
        for branch in branches:
            yield from _options(branch, definitions)
    else:
        yield schema


def _is_decimal(options: list[Json]) -> bool:
    """Whether Pydantic makes a `Decimal` of a number here, and of the same number in quotes."""
    kinds = [it.get("type", "number") for it in options if "const" not in it and "enum" not in it]
    return "decimal" in kinds and "number" not in kinds and "string" not in kinds[: kinds.index("decimal")]


def _may_describe(schema: Json, value: Json) -> bool:
    """Tells the models of a union apart, by their keys and their tags."""
    if schema.get("type", "object") != "object" or not value.keys() >= set(schema.get("required", ())):
        return False
    for key, it in value.items():
        member = _member(schema, key)
        if member is False:
            return False
        is_tag = isinstance(member, dict) and not isinstance(it, _Numeral)
        if is_tag and it not in member.get("enum", [member.get("const", it)]):
            return False
    return True


def _item(schema: Json, index: int) -> Any:
    first = schema.get("prefixItems", ())
    return first[index] if index < len(first) else schema.get("items", True)


def _member(schema: Json, key: str) -> Any:
    # A dict whose keys have a pattern lists its values' schema under that.
    others = next(iter(schema.get("patternProperties", {}).values()), "properties" not in schema)
    return schema.get("properties", {}).get(key, schema.get("additionalProperties", others))
