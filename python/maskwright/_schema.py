"""Schemas in the forms that callers have them, as the JSON text that the engine reads."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, get_origin
from urllib.parse import unquote

from maskwright import _native as native
from maskwright._native import GrammarError, Limits, dump_json

if TYPE_CHECKING:
    from maskwright._grammar import Grammar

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


def describe_type(annotation: Any, limits: Limits | None, *, all_fields: bool = False) -> str:
    """A schema of JSON that Pydantic accepts as `annotation`, for the masks."""
    return dump_json(_schema_of(annotation, "Sound", all_fields), limits)


def plain_schema(annotation: Any, *, all_fields: bool = False) -> dict[str, Any]:
    """Nearly Pydantic's own schema for `annotation`, which is shorter and looser, for a model to read."""
    return _schema_of(annotation, "Plain", all_fields)


def pydantics_schema(annotation: Any) -> dict[str, Any]:
    """The schema as Pydantic writes it, which no release of this package changes."""
    return _schema_of(annotation, "GenerateJsonSchema", False)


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


def subschema_at(root: Any, reference: str) -> Any:
    """What a `$ref` of the form `#/...` names in `root`, or None."""
    found = root if reference == "#" or reference.startswith("#/") else None
    for part in unquote(reference).split("/")[1:]:
        members = {str(index): item for index, item in enumerate(found)} if isinstance(found, list) else found
        found = members.get(part.replace("~1", "/").replace("~0", "~")) if isinstance(members, dict) else None
    return found


def with_schema_text(grammar: Grammar, text: str) -> Grammar:
    """A JSON grammar with the options and the result type of `grammar`, for a narrower schema."""
    assert grammar._json is not None
    return grammar._from_json(grammar._json._replace(text=text))


def read_documents(documents: Mapping[str, Any] | None, limits: Limits | None) -> tuple[tuple[str, str], ...]:
    if documents is None:
        return ()
    if not isinstance(documents, Mapping) or not all(isinstance(uri, str) for uri in documents):
        raise TypeError("documents must be a dict from URIs, as strings, to schemas")
    return tuple((uri, json_text(it, f"documents[{uri[:60]!r}]", limits)) for uri, it in documents.items())
