"""Schemas in the forms that callers have them, as the JSON text that the engine reads."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, get_origin

from maskwright import _native as native
from maskwright._native import GrammarError, Limits, dump_json

Whitespace = Literal["natural", "flexible", "standard", "compact"]
KeyOrder = Literal["schema", "any"]


class SchemaOptions(NamedTuple):
    """How a schema is read. The extension takes these by position."""

    whitespace: Whitespace
    key_order: KeyOrder
    closed_objects: bool
    assert_formats: bool
    #: Each a URI and its JSON text.
    documents: tuple[tuple[str, str], ...]
    lenient: bool
    limits: Limits | None
    #: Whether `properties` or `items` without a `type` implies one.
    bare: bool = False
    #: Whether a field that has a default is required.
    all_fields: bool = False
    #: The texts for the quotes that have no source of their own.
    quote_sources: tuple[str, ...] | None = None
    #: Whether a quote with a source of its own keeps to word boundaries, as it does in a bare schema.
    whole_words: bool = False


class JsonSource(NamedTuple):
    """The schema that a JSON grammar was made from."""

    #: The Python type that `text` describes, if there is one.
    type: Any
    text: str
    options: SchemaOptions

    @property
    def documents(self) -> dict[str, str]:
        return dict(self.options.documents)

    def parse(self, text: str) -> Any:
        """The value of a finished output."""
        if self.type is None:
            return json.loads(text)
        from maskwright import _types

        return _types.parse(self.type, text)

    def outline(self) -> dict[str, Any]:
        """The schema as it is understood: unwrapped, mended, and with every `$ref` into its `$defs`."""
        text = self.text
        if self.type is not None:
            plain = plain_schema(self.type, all_fields=self.options.all_fields)
            text = dump_json(plain, self.options.limits)
        outline: dict[str, Any] = json.loads(native.Grammar.outline(text, self.options))
        return outline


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
        try:
            value = value.decode()
        except UnicodeDecodeError as error:
            raise GrammarError(f"{name} is not UTF-8 text: {error.reason} at byte {error.start}") from None
    if isinstance(value, str):
        return value.removeprefix("\ufeff")
    if isinstance(value, (bool, Mapping)):
        return dump_json(value, limits)
    raise TypeError(f"{name} must be a dict, a bool or JSON text, not {type(value).__name__}")


def describe_type(annotation: Any, limits: Limits | None, *, all_fields: bool = False) -> str:
    """A schema of JSON that Pydantic accepts as `annotation`, for the masks."""
    return dump_json(_schema_of(annotation, "Sound", all_fields), limits)


def plain_schema(annotation: Any, *, all_fields: bool = False) -> dict[str, Any]:
    """Nearly Pydantic's own schema for `annotation`, which is shorter and looser, for a model to read."""
    return _schema_of(annotation, "Plain", all_fields)


def _schema_of(annotation: Any, generator: str, all_fields: bool) -> dict[str, Any]:
    try:
        import pydantic
    except ImportError as error:
        raise ImportError("a Python type as a schema needs Pydantic: pip install pydantic") from error
    from maskwright import _types

    # Pydantic makes the generator itself, so a setting has to be in its class.
    configured = type(generator, (getattr(_types, generator),), {"all_fields": all_fields})
    try:
        is_adapter = isinstance(annotation, pydantic.TypeAdapter)
        adapter = annotation if is_adapter else pydantic.TypeAdapter(annotation)
        return adapter.json_schema(schema_generator=configured)
    except (pydantic.PydanticUserError, pydantic.PydanticUndefinedAnnotation) as error:
        cause = error.message.partition("\n")[0]
        raise TypeError(f"Pydantic cannot describe this type as JSON: {cause}") from error


def read_documents(documents: Mapping[str, Any] | None, limits: Limits | None) -> tuple[tuple[str, str], ...]:
    if documents is None:
        return ()
    if not isinstance(documents, Mapping) or not all(isinstance(uri, str) for uri in documents):
        raise TypeError("documents must be a dict from URIs, as strings, to schemas")
    return tuple((uri, json_text(it, f"documents[{uri[:60]!r}]", limits)) for uri, it in documents.items())
