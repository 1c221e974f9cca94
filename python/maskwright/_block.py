"""`Block`: all of `Grammar` but tool calling, which is built from blocks and so lies above them."""

from __future__ import annotations

import inspect
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, SupportsIndex

from maskwright import _native as native
from maskwright._native import Limits
from maskwright._recipe import Recipe
from maskwright._schema import (
    JsonSource,
    KeyOrder,
    SchemaOptions,
    Whitespace,
    describe_type,
    is_type,
    json_text,
    read_documents,
)

if TYPE_CHECKING:
    from typing_extensions import Self

    from maskwright.tools._adapters import Description, Request


class GrammarWarning(str):
    """A warning's text, for people. Programs read `code`."""

    code: str


class Block:
    """A `Grammar`, or a part of one that the package made for itself."""

    __slots__ = ("__weakref__", "_json", "_recipe", "_tools")

    _recipe: Recipe
    #: Set if the grammar is one JSON schema.
    _json: JsonSource | None
    #: Set if it is a turn with tools: what `ChatStream` needs, or just the request until there is a format.
    _tools: Description | Request | None

    def __init__(self, *_: NoReturn) -> None:
        raise TypeError("make a Grammar with a static method, such as Grammar.json_schema or Grammar.regex")

    @classmethod
    def json_schema(
        cls,
        schema: Any,
        *,
        whitespace: Whitespace = "natural",
        key_order: KeyOrder = "schema",
        closed_objects: bool | None = None,
        assert_formats: bool = True,
        documents: Mapping[str, Any] | None = None,
        lenient: bool = False,
        limits: Limits | None = None,
    ) -> Self:
        """JSON that satisfies `schema`: a dict, a bool, JSON text, or a type that Pydantic understands.

        `closed_objects` forbids undeclared keys where a schema is silent on them; the default is
        to do so for Python types only. `documents` maps URIs to the schemas that `$ref` may name.
        `lenient` drops what cannot be enforced, instead of raising, and lists it in `warnings`.
        """
        closed = is_type(schema) if closed_objects is None else closed_objects
        named = read_documents(documents, limits)
        options = SchemaOptions(whitespace, key_order, closed, assert_formats, named, lenient, limits)
        return cls._from_schema(schema, options)

    @classmethod
    def json_object(cls) -> Self:
        """Any JSON object."""
        return cls.json_schema('{"type": "object"}')

    @classmethod
    def regex(cls, pattern: str, *, limits: Limits | None = None) -> Self:
        r"""The texts that match `pattern` as a whole. Python's syntax; `\d` is ASCII and `\w` Unicode."""
        return cls._make("regex", _string(pattern, "pattern"), limits)

    @classmethod
    def choice(cls, strings: Iterable[str]) -> Self:
        """Any one of `strings`."""
        return cls._make("choice", _strings(strings, "strings"))

    @classmethod
    def gbnf(cls, text: str, *, limits: Limits | None = None) -> Self:
        """A grammar in GBNF, starting at its rule `root`."""
        return cls._make("gbnf", _string(text, "text"), limits)

    @classmethod
    def lark(cls, text: str, *, longest_match: bool = True, limits: Limits | None = None) -> Self:
        """A grammar in Lark's notation, starting at its rule `start`.

        `longest_match` splits the text as a lexer does, so that a keyword neither runs into a name
        nor serves as one. Without it, a terminal may end wherever its pattern allows.
        """
        setting = "" if longest_match else "\n%longest_match false"
        return cls._make("lark", _string(text, "text") + setting, limits)

    @classmethod
    def literal(cls, text: str) -> Self:
        """Exactly `text`, in ordinary tokens."""
        return cls._make("literal", _string(text, "text"))

    @classmethod
    def token(cls, name_or_id: str | int) -> Self:
        """One whole token, usually a special one such as `"</think>"`."""
        if isinstance(name_or_id, str):
            return cls._make("token", name_or_id)
        if not isinstance(name_or_id, SupportsIndex):
            raise TypeError(f"a token is named by a str or an int, not {type(name_or_id).__name__}")
        return cls._make("token_id", name_or_id.__index__())

    @classmethod
    def text(cls, *, excluding: Iterable[str] = (), max_tokens: int | None = None) -> Self:
        """Free text that contains none of `excluding`, in at most `max_tokens` tokens."""
        return cls._make("text", _strings(excluding, "excluding"), max_tokens)

    @classmethod
    def structural_tag(cls, tag: Any, **options: Any) -> Self:
        """A structural tag as vLLM and SGLang send it: a dict, JSON text or a Pydantic object.

        `options` are `json_schema`'s keywords, for the schemas in the tag. As in a server, their
        objects are closed unless `closed_objects` is False.
        """
        if hasattr(tag, "model_dump"):
            tag = tag.model_dump(by_alias=True)
        return cls._make(
            "structural_tag", json_text(tag, "tag", options.get("limits")), schema_options(True, **options)
        )

    def repeat(self, min: int = 0, max: int | None = None) -> Self:
        """This grammar, `min` to `max` times."""
        return self._make("repeat", min, max, operands=[self])

    def optional(self) -> Self:
        """This grammar, or nothing."""
        return self.repeat(0, 1)

    def __add__(self, other: Block) -> Self:
        return self._join("sequence", other) if isinstance(other, Block) else NotImplemented

    def __or__(self, other: Block) -> Self:
        return self._join("any_of", other) if isinstance(other, Block) else NotImplemented

    def accepts(self, text: str | bytes) -> bool:
        """Whether `text` is a whole output. A token that the grammar names matches its spelling."""
        return self._native.accepts(text)

    def sample(self, *, seed: int | None = None) -> str:
        """A short, readable output, drawn at random with no model. A `seed` makes it repeatable."""
        if seed is not None and not isinstance(seed, SupportsIndex):
            raise TypeError(f"seed must be an int, not {type(seed).__name__}")
        return self._native.sample(
            int.from_bytes(os.urandom(8), "big") if seed is None else seed.__index__() % 2**64
        )

    @property
    def warnings(self) -> list[GrammarWarning]:
        """What was read as meant, can never be written or was dropped: strings that have a `code`."""
        warnings = []
        for text, code in self._native.warnings:
            warnings.append(GrammarWarning(text))
            warnings[-1].code = code
        return warnings

    def __str__(self) -> str:
        """The rules, for people to read."""
        return str(self._native)

    def __repr__(self) -> str:
        return f"<Grammar {'tools' if self._tools else self._recipe.constructor}>"

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return self._from_recipe, (self._recipe, self._json, self._tools)

    @property
    def _native(self) -> native.Grammar:
        """What `Masker.compile` reads."""
        return self._recipe.build()

    @property
    def _has_open_quotes(self) -> bool:
        """Whether a quote still lacks its source, in which case the grammar does not compile."""
        return self._native.has_open_quotes

    def _with_quote_sources(self, texts: Sequence[str]) -> Self:
        """The same grammar, in which each quote that has no source is a span of one of `texts`."""
        if not self._has_open_quotes:
            return self
        sources = tuple(_strings(texts, "texts"))

        def filled(argument: Any) -> Any:
            is_options = isinstance(argument, SchemaOptions) and argument.quote_sources is None
            return argument._replace(quote_sources=sources) if is_options else argument

        json = self._json and self._json._replace(options=filled(self._json.options))
        return self._from_recipe(self._recipe.with_arguments(filled), json, self._tools)

    def _with_all_fields(self) -> Self:
        """The same grammar, in which every field that has a default is required, if a value can be so."""
        if self._json is None:
            return self
        annotation, text, options = self._json
        if annotation is not None:
            # The schema does not show a default that a factory makes.
            text = describe_type(annotation, options.limits, all_fields=True)
        try:
            return self._from_json(JsonSource(annotation, text, options._replace(all_fields=True)))
        except native.GrammarError:
            return self

    def _mismatch(self, text: str | bytes) -> tuple[int, bytes, bool] | None:
        """The first bad byte's offset, the bytes that could be there, and whether the text could end."""
        return self._native.mismatch(text)

    @classmethod
    def _make(cls, constructor: str, *arguments: Any, operands: Sequence[Block] | None = None) -> Self:
        """Calls the native constructor of that name, at once, so that a bad argument raises here."""
        recipes = None if operands is None else [part._recipe for part in operands]
        recipe = Recipe(constructor, arguments, recipes)
        recipe.construct(recipes)
        return cls._from_recipe(recipe)

    @classmethod
    def _from_schema(cls, schema: Any, options: SchemaOptions) -> Self:
        if is_type(schema):
            text = describe_type(schema, options.limits)
            return cls._from_json(JsonSource(schema, text, options._replace(whole_words=True)))
        return cls._from_json(JsonSource(None, json_text(schema, "schema", options.limits), options))

    @classmethod
    def _from_json(cls, source: JsonSource) -> Self:
        recipe = Recipe("json_schema", (source.text, source.options), None)
        recipe.construct(None)
        return cls._from_recipe(recipe, source)

    @classmethod
    def _from_recipe(
        cls, recipe: Recipe, json: JsonSource | None = None, tools: Description | Request | None = None
    ) -> Self:
        block = object.__new__(cls)
        block._recipe, block._json, block._tools = recipe, json, tools
        return block

    def _join(self, constructor: str, other: Block) -> Self:
        """Builds nothing yet, so that a chain of any length becomes one flat list."""
        return self._from_recipe(Recipe(constructor, (), (self._recipe, other._recipe)))


make = Block._make


_DEFAULTS = inspect.getfullargspec(Block.json_schema).kwonlydefaults or {}


def schema_options(bare: bool = False, /, **given: Any) -> SchemaOptions:
    """`Grammar.json_schema`'s keywords as the extension takes them. Its signature has the defaults."""
    for name in given:
        if name not in _DEFAULTS:
            raise TypeError(f"there is no option {name!r:.60}; the options are {', '.join(_DEFAULTS)}")
    options = _DEFAULTS | given
    options["documents"] = read_documents(options["documents"], options["limits"])
    if options["closed_objects"] is None:
        options["closed_objects"] = bare
    return SchemaOptions(**options, bare=bare)


def _string(value: object, name: str) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{name} must be a str, not {type(value).__name__}")
    # The plain value, since a subclass such as a local enum may not pickle.
    return str.__str__(value)


def _strings(values: Iterable[str], name: str) -> list[str]:
    if isinstance(values, (str, bytes)) or not isinstance(values, Iterable):
        raise TypeError(f"{name} must be a list of strings, not {type(values).__name__}")
    each = f"each of {name}"
    return [value if type(value) is str else _string(value, each) for value in values]
