"""`Grammar`: the constructors, and the recipes by which grammars are pickled."""

from __future__ import annotations

import contextlib
import pickle
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, NoReturn, SupportsIndex, final

from maskwright import _native as native
from maskwright._native import Limits
from maskwright._schema import describe_type, is_type, json_text, read_documents

if TYPE_CHECKING:
    from maskwright.tools import Format

Whitespace = Literal["flexible", "standard", "compact"]
KeyOrder = Literal["schema", "any"]
# A recipe in a pickle, where operands are the places of earlier steps.
_Step = tuple[str, tuple[Any, ...], list[int] | None]


@final
class Grammar:
    """A set of outputs, independent of any vocabulary. Immutable and picklable.

    Make one with a static method, and combine them with `a + b` (one after the other) and `a | b`.
    """

    __slots__ = ("__weakref__", "_arguments", "_built", "_constructor", "_operands", "_schema", "_tools")

    # The recipe: a native constructor's name, its arguments, and the grammars that it takes last.
    _constructor: str
    _arguments: tuple[Any, ...]
    _operands: Sequence[Grammar] | None
    _built: native.Grammar | None
    # The Python type or JSON text that a JSON grammar stands for, and what `ChatStream` needs to know.
    _schema: Any
    _tools: Any

    def __init__(self, *_: NoReturn) -> None:
        raise TypeError("make a Grammar with a static method, such as Grammar.json_schema or Grammar.regex")

    @staticmethod
    def json_schema(
        schema: Any,
        *,
        whitespace: Whitespace = "flexible",
        key_order: KeyOrder = "schema",
        closed_objects: bool | None = None,
        assert_formats: bool = True,
        documents: Mapping[str, Any] | None = None,
        lenient: bool = False,
        limits: Limits | None = None,
    ) -> Grammar:
        """JSON that satisfies `schema`: a dict, a bool, JSON text, or a type that Pydantic understands.

        `closed_objects` forbids undeclared keys where a schema is silent on them; the default is
        to do so for Python types only. `documents` maps URIs to the schemas that `$ref` may name.
        `lenient` drops what cannot be enforced, instead of raising, and lists it in `warnings`.
        """
        typed = is_type(schema)
        text = describe_type(schema, limits) if typed else json_text(schema, "schema", limits)
        closed = typed if closed_objects is None else closed_objects
        options = _options(whitespace, key_order, closed, assert_formats, documents, lenient, limits)
        grammar = _make("json_schema", text, options)
        grammar._schema = schema if typed else text
        return grammar

    @staticmethod
    def json_object() -> Grammar:
        """Any JSON object."""
        return Grammar.json_schema('{"type": "object"}')

    @staticmethod
    def regex(pattern: str, *, limits: Limits | None = None) -> Grammar:
        r"""The texts that match `pattern` as a whole. Python's syntax; `\d` is ASCII and `\w` Unicode."""
        return _make("regex", _string(pattern, "pattern"), limits)

    @staticmethod
    def choice(strings: Iterable[str]) -> Grammar:
        """Any one of `strings`."""
        return _make("choice", _strings(strings, "strings"))

    @staticmethod
    def gbnf(text: str, *, limits: Limits | None = None) -> Grammar:
        """A grammar in GBNF, starting at its rule `root`."""
        return _make("gbnf", _string(text, "text"), limits)

    @staticmethod
    def lark(text: str, *, limits: Limits | None = None) -> Grammar:
        """A grammar in Lark's notation, starting at its rule `start`."""
        return _make("lark", _string(text, "text"), limits)

    @staticmethod
    def literal(text: str) -> Grammar:
        """Exactly `text`, in ordinary tokens."""
        return _make("literal", _string(text, "text"))

    @staticmethod
    def token(name_or_id: str | int) -> Grammar:
        """One whole token, usually a special one such as `"</think>"`."""
        if isinstance(name_or_id, str):
            return _make("token", name_or_id)
        if not isinstance(name_or_id, SupportsIndex):
            raise TypeError(f"a token is named by a str or an int, not {type(name_or_id).__name__}")
        return _make("token_id", name_or_id.__index__())

    @staticmethod
    def text(*, excluding: Iterable[str] = (), max_tokens: int | None = None) -> Grammar:
        """Free text that contains none of `excluding`, in at most `max_tokens` tokens."""
        return _make("text", _strings(excluding, "excluding"), max_tokens)

    @staticmethod
    def structural_tag(tag: Any, **options: Any) -> Grammar:
        """A structural tag as vLLM and SGLang send it: a dict, JSON text or a Pydantic object.

        `options` are `json_schema`'s keywords, for the schemas in the tag.
        """
        if hasattr(tag, "model_dump"):
            tag = tag.model_dump(by_alias=True)
        return _make("structural_tag", json_text(tag, "tag", options.get("limits")), _options(**options))

    @staticmethod
    def tools(
        tools: Iterable[Any],
        *,
        format: str | Format,
        tool_choice: Any = "auto",
        parallel_tool_calls: bool = True,
        response_format: Any = None,
        reasoning: Literal["optional", "open", "off"] = "optional",
        max_reasoning_tokens: int | None = None,
        **options: Any,
    ) -> Grammar:
        """One assistant turn in a model's tool-call `format`, from the fields of an OpenAI request.

        `reasoning` says whether the model may open a reasoning block, the prompt already did, or
        there is none. `options` are `json_schema`'s keywords, for the schemas in the request.
        """
        from maskwright.tools._build import tools_grammar

        return tools_grammar(
            tools,
            format=format,
            tool_choice=tool_choice,
            parallel_tool_calls=parallel_tool_calls,
            response_format=response_format,
            reasoning=reasoning,
            max_reasoning_tokens=max_reasoning_tokens,
            **options,
        )

    def repeat(self, min: int = 0, max: int | None = None) -> Grammar:
        """This grammar, `min` to `max` times."""
        return _make("repeat", min, max, operands=[self])

    def optional(self) -> Grammar:
        """This grammar, or nothing."""
        return self.repeat(0, 1)

    # The operators build nothing yet, so that a chain of any length becomes one flat list.
    def __add__(self, other: Grammar) -> Grammar:
        return _recipe("sequence", (), (self, other)) if isinstance(other, Grammar) else NotImplemented

    def __or__(self, other: Grammar) -> Grammar:
        return _recipe("any_of", (), (self, other)) if isinstance(other, Grammar) else NotImplemented

    def accepts(self, text: str | bytes) -> bool:
        """Whether `text` is a whole output. A token that the grammar names matches its spelling."""
        return self._native.accepts(text)

    @property
    def warnings(self) -> list[str]:
        """What `lenient=True` dropped, each with its location."""
        return self._native.warnings

    def __str__(self) -> str:
        """The rules, for people to read."""
        return str(self._native)

    def __repr__(self) -> str:
        return f"<Grammar {'tools' if self._tools else self._constructor}>"

    def __copy__(self) -> Grammar:
        return self

    def __deepcopy__(self, memo: object) -> Grammar:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        # A flat list, because pickle would recurse once for each level of a nested one.
        places: dict[int, int] = {}
        steps: list[_Step] = []
        for part, operands in _bottom_up(self, lambda part: part._operands):
            places[id(part)] = len(steps)
            indices = None if operands is None else [places[id(operand)] for operand in operands]
            steps.append((part._constructor, part._arguments, indices))
        schema = None
        with contextlib.suppress(Exception):
            schema = pickle.dumps(self._schema)
        return _restore, (steps, schema, self._tools)

    @property
    def _native(self) -> native.Grammar:
        if self._built is None:
            for part, operands in _bottom_up(self, _operands_to_build):
                if part._built is None:
                    part._built = _construct(part._constructor, part._arguments, operands)
        assert self._built is not None
        return self._built

    @property
    def _is_json(self) -> bool:
        return self._constructor == "json_schema"

    def _with_tools(self, description: object) -> Grammar:
        grammar = _recipe(self._constructor, self._arguments, self._operands)
        grammar._built, grammar._tools = self._native, description
        return grammar

    def _mismatch(self, text: str | bytes) -> tuple[int, bytes, bool] | None:
        """The first bad byte's offset, the bytes that could be there, and whether the text could end."""
        return self._native.mismatch(text)

    def _json_escaped(self) -> Grammar:
        return _make("json_escaped", operands=[self])

    @staticmethod
    def _mark(label: int) -> Grammar:
        return _make("mark", int(label))

    @staticmethod
    def _if_token(name: str, present: Grammar, absent: Grammar) -> Grammar:
        return _make("if_token", name, operands=[present, absent])

    @staticmethod
    def _sequence(parts: Iterable[Grammar]) -> Grammar:
        return _make("sequence", operands=list(parts))

    @staticmethod
    def _any_of(options: Iterable[Grammar]) -> Grammar:
        return _make("any_of", operands=list(options))

    @staticmethod
    def _text_unless(opening: str, excluding: Iterable[str]) -> Grammar:
        return _make("text_unless", opening, list(excluding))

    @staticmethod
    def _parameters(
        schema: Any, frames: Iterable[Grammar], excluding: Iterable[str], python_scalars: bool, **options: Any
    ) -> Grammar:
        limits = options.get("limits")
        text = describe_type(schema, limits) if is_type(schema) else json_text(schema, "schema", limits)
        arguments = (text, _options(**options), list(excluding), python_scalars)
        return _make("parameters", *arguments, operands=list(frames))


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


def _options(
    whitespace: Whitespace = "flexible",
    key_order: KeyOrder = "schema",
    closed_objects: bool | None = None,
    assert_formats: bool = True,
    documents: Mapping[str, Any] | None = None,
    lenient: bool = False,
    limits: Limits | None = None,
) -> native._SchemaOptions:
    closed = False if closed_objects is None else closed_objects
    return whitespace, key_order, closed, assert_formats, read_documents(documents, limits), lenient, limits


def _recipe(constructor: str, arguments: tuple[Any, ...], operands: Sequence[Grammar] | None) -> Grammar:
    grammar = object.__new__(Grammar)
    grammar._constructor, grammar._arguments, grammar._operands = constructor, arguments, operands
    grammar._built = grammar._schema = grammar._tools = None
    return grammar


def _construct(name: str, arguments: tuple[Any, ...], operands: Sequence[Grammar] | None) -> native.Grammar:
    constructor: Callable[..., native.Grammar] = getattr(native.Grammar, name)
    if operands is None:
        return constructor(*arguments)
    return constructor(*arguments, [operand._native for operand in operands])


def _make(constructor: str, *arguments: Any, operands: Sequence[Grammar] | None = None) -> Grammar:
    grammar = _recipe(constructor, arguments, operands)
    grammar._built = _construct(constructor, arguments, operands)
    return grammar


def _operands_to_build(grammar: Grammar) -> Sequence[Grammar] | None:
    """The operands of a grammar that is not built yet, with a chain of one operator made flat."""
    if grammar._built is not None or grammar._operands is None:
        return None
    if grammar._constructor not in ("sequence", "any_of"):
        return grammar._operands
    flat, opened, waiting = [], set(), [grammar]
    while waiting:
        part = waiting.pop()
        # A part is opened once, or `g = g + g` in a loop would make an exponential list.
        is_link = part._constructor == grammar._constructor and part._built is None
        if part is grammar or (is_link and id(part) not in opened):
            opened.add(id(part))
            waiting.extend(reversed(part._operands or ()))
        else:
            flat.append(part)
    return flat


def _bottom_up(
    root: Grammar, operands_of: Callable[[Grammar], Sequence[Grammar] | None]
) -> Iterator[tuple[Grammar, Sequence[Grammar] | None]]:
    """Each part of `root` once, after its operands and together with them."""
    found: dict[int, Sequence[Grammar] | None] = {}
    waiting = [(root, False)]
    while waiting:
        part, is_ready = waiting.pop()
        if is_ready:
            yield part, found[id(part)]
        elif id(part) not in found:
            operands = found[id(part)] = operands_of(part)
            waiting.append((part, True))
            waiting.extend((operand, False) for operand in reversed(operands or ()))


def _restore(steps: list[_Step], schema: bytes | None, tools: object) -> Grammar:
    parts: list[Grammar] = []
    for constructor, arguments, indices in steps:
        parts.append(
            _recipe(constructor, arguments, None if indices is None else [parts[i] for i in indices])
        )
    grammar = parts[-1]
    grammar._tools = tools
    if grammar._is_json:
        # A Python type may be local, or unknown in this process. Then its schema stands in for it.
        grammar._schema = grammar._arguments[0]
        with contextlib.suppress(Exception):
            grammar._schema = pickle.loads(schema or b"")
    return grammar
