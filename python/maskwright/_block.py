"""`Block`: all of `Grammar` but tool calling, which is built from blocks and so lies above them."""

from __future__ import annotations

import contextlib
import inspect
import os
import pickle
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, NoReturn, SupportsIndex

from maskwright import _native as native
from maskwright._native import Limits
from maskwright._recipe import Recipe
from maskwright._schema import describe_type, is_type, json_text, read_documents

if TYPE_CHECKING:
    from typing_extensions import Self

Whitespace = Literal["flexible", "natural", "standard", "compact"]
KeyOrder = Literal["schema", "any"]


class Block:
    """A `Grammar`, or a part of one that the package made for itself."""

    __slots__ = ("__weakref__", "_recipe", "_schema", "_tools")

    _recipe: Recipe
    # The Python type or JSON text that a JSON grammar stands for, and what `ChatStream` needs to know.
    _schema: Any
    _tools: Any

    def __init__(self, *_: NoReturn) -> None:
        raise TypeError("make a Grammar with a static method, such as Grammar.json_schema or Grammar.regex")

    @classmethod
    def json_schema(
        cls,
        schema: Any,
        *,
        whitespace: Whitespace = "flexible",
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
        typed = is_type(schema)
        text = describe_type(schema, limits) if typed else json_text(schema, "schema", limits)
        closed = typed if closed_objects is None else closed_objects
        options = _pack(whitespace, key_order, closed, assert_formats, documents, lenient, limits)
        grammar = cls._make("json_schema", text, options)
        grammar._schema = schema if typed else text
        return grammar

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
    def lark(cls, text: str, *, longest_match: bool = False, limits: Limits | None = None) -> Self:
        """A grammar in Lark's notation, starting at its rule `start`.

        `longest_match` splits the text as a lexer does, so that a keyword neither runs into a name
        nor serves as one. Without it, a terminal may end wherever its pattern allows.
        """
        return cls._make("lark_longest_match" if longest_match else "lark", _string(text, "text"), limits)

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

        `options` are `json_schema`'s keywords, for the schemas in the tag. Their objects are closed
        whatever `closed_objects` says.
        """
        if hasattr(tag, "model_dump"):
            tag = tag.model_dump(by_alias=True)
        return cls._make(
            "structural_tag", json_text(tag, "tag", options.get("limits")), schema_options(**options)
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
    def warnings(self) -> list[str]:
        """What was read as meant, can never be written or was dropped, each with its location."""
        return self._native.warnings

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
        schema = None
        with contextlib.suppress(Exception):
            schema = pickle.dumps(self._schema)
        return _restore, (type(self), self._recipe, schema, self._tools)

    @property
    def _native(self) -> native.Grammar:
        """What `Masker.compile` reads."""
        return self._recipe.build()

    @property
    def _is_json(self) -> bool:
        return self._recipe.constructor == "json_schema"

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
    def _from_recipe(cls, recipe: Recipe, schema: Any = None, tools: Any = None) -> Self:
        block = object.__new__(cls)
        block._recipe, block._schema, block._tools = recipe, schema, tools
        return block

    def _join(self, constructor: str, other: Block) -> Self:
        """Builds nothing yet, so that a chain of any length becomes one flat list."""
        return self._from_recipe(Recipe(constructor, (), (self._recipe, other._recipe)))


make = Block._make


def _restore(kind: type[Block], recipe: Recipe, schema: bytes | None, tools: object) -> Block:
    grammar = kind._from_recipe(recipe, tools=tools)
    if grammar._is_json:
        # A Python type may be local, or unknown in this process. Then its schema stands in for it.
        grammar._schema = recipe.arguments[0]
        with contextlib.suppress(Exception):
            grammar._schema = pickle.loads(schema or b"")
    return grammar


_DEFAULTS = inspect.getfullargspec(Block.json_schema).kwonlydefaults or {}


def schema_options(**given: Any) -> native._SchemaOptions:
    """`Grammar.json_schema`'s keywords as the extension takes them. Its signature has the defaults."""
    for name in given:
        if name not in _DEFAULTS:
            raise TypeError(f"there is no option {name!r:.60}; the options are {', '.join(_DEFAULTS)}")
    return _pack(**(_DEFAULTS | given))


def _pack(
    whitespace: Whitespace,
    key_order: KeyOrder,
    closed_objects: bool | None,
    assert_formats: bool,
    documents: Mapping[str, Any] | None,
    lenient: bool,
    limits: Limits | None,
) -> native._SchemaOptions:
    closed = False if closed_objects is None else closed_objects
    return whitespace, key_order, closed, assert_formats, read_documents(documents, limits), lenient, limits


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
