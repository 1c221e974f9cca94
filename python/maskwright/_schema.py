"""Schemas in the forms that callers have them, as the JSON text that the engine reads."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from typing import Any, get_origin

from maskwright._native import GrammarError, Limits, dump_json


def is_type(schema: object) -> bool:
    """Whether this is for Pydantic to describe: a class, a typing construct or a `TypeAdapter`."""
    if isinstance(schema, (str, dict)):
        return False
    maker = type(schema).__module__.partition(".")[0]
    return (
        isinstance(schema, type)
        or get_origin(schema) is not None
        or maker in ("typing", "typing_extensions", "pydantic")
    )


def json_text(value: object, name: str, limits: Limits | None) -> str:
    """The argument `name`, which is JSON text already or a value to write as such."""
    if isinstance(value, (bytes, bytearray)):
        encoding = json.detect_encoding(value)
        try:
            value = value.decode(encoding)
        except UnicodeDecodeError as error:
            fault = f"{error.reason} at byte {error.start}"
            raise GrammarError(f"{name} is not {encoding.upper()} text: {fault}") from None
    if isinstance(value, str):
        return value.removeprefix("\ufeff")
    if isinstance(value, (bool, Mapping)):
        return dump_json(value, limits)
    raise TypeError(f"{name} must be a dict, a bool or JSON text, not {type(value).__name__}")


def describe_type(annotation: Any, limits: Limits | None) -> str:
    """The schema of the JSON that Pydantic would read as `annotation`."""
    try:
        import pydantic
    except ImportError as error:
        raise ImportError("a Python type as a schema needs Pydantic: pip install pydantic") from error

    try:
        is_adapter = isinstance(annotation, pydantic.TypeAdapter)
        schema = (annotation if is_adapter else pydantic.TypeAdapter(annotation)).json_schema()
    except (pydantic.PydanticUserError, pydantic.PydanticUndefinedAnnotation) as error:
        cause = error.message.partition("\n")[0]
        raise TypeError(f"Pydantic cannot describe this type as JSON: {cause}") from error
    return dump_json(_without_infinite_defaults(schema), limits)


def _without_infinite_defaults(schema: Any) -> Any:
    """`limit: float = inf` is a fine field, but its default, a mere annotation, is not JSON."""
    if isinstance(schema, list):
        return [_without_infinite_defaults(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    return {
        key: _without_infinite_defaults(value)
        for key, value in schema.items()
        if not (key == "default" and isinstance(value, float) and not math.isfinite(value))
    }


def read_documents(documents: Mapping[str, Any] | None, limits: Limits | None) -> list[tuple[str, str]]:
    if documents is None:
        return []
    if not isinstance(documents, Mapping) or not all(isinstance(uri, str) for uri in documents):
        raise TypeError("documents must be a dict from URIs, as strings, to schemas")
    return [(uri, json_text(schema, f"documents[{uri[:60]!r}]", limits)) for uri, schema in documents.items()]
