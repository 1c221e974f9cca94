"""Reads what a request asks of one turn: which calls, which answer, how much reasoning."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, get_args

from maskwright._block import Block, make, schema_options
from maskwright._native import GrammarError
from maskwright._schema import SchemaOptions, json_text
from maskwright.tools._format.format import Reasoning
from maskwright.tools._request.declarations import BUILT_IN, OWN_KINDS, Tool, kind_of, qualified, read_tools
from maskwright.tools._request.fields import blame, plain, quote, unwrap


@dataclass(frozen=True)
class Choice:
    """The meaning of `tool_choice`."""

    names: frozenset[str]
    must_call: bool = False
    at_most_one: bool = False


@dataclass(frozen=True)
class Request:
    """All that a format needs to write the grammar of a turn."""

    tools: list[Tool]
    choice: Choice
    parallel: bool
    answer: Block | None
    reasoning: Reasoning | None  # None leaves it to the format.
    max_reasoning_tokens: int | None
    schema_options: SchemaOptions  # For the arguments.
    warnings: list[str]  # About the declarations, apart from their schemas.


def read_request(
    tools: Iterable[Any] | None,
    *,
    tool_choice: Any,
    parallel_tool_calls: bool | None = None,
    response_format: Any = None,
    reasoning: Reasoning | None = None,
    max_reasoning_tokens: int | None = None,
    **options: Any,
) -> Request:
    if reasoning not in (None, *get_args(Reasoning)):
        raise ValueError(f'reasoning must be "optional", "open" or "off", not {quote(reasoning)}')
    if not isinstance(parallel_tool_calls, (bool, type(None))):
        raise TypeError(f"parallel_tool_calls must be True or False, not {quote(parallel_tool_calls)}")
    # A wrong option is an error of its own, even if no tool or reasoning block would use it.
    blame("max_reasoning_tokens", Block.text, max_tokens=max_reasoning_tokens)
    bare = schema_options(True, **options)
    if options:
        Block._from_schema(True, bare)

    declared, warnings = read_tools(tools, bare.limits, bare.lenient)
    choice = read_choice(tool_choice, declared)
    return Request(
        tools=declared,
        choice=choice,
        parallel=parallel_tool_calls is not False and not choice.at_most_one,
        answer=read_answer(response_format, bare),
        reasoning=reasoning,
        max_reasoning_tokens=max_reasoning_tokens,
        # Models learn the order of arguments from templates, and some of those sort them.
        schema_options=bare if "key_order" in options else bare._replace(key_order="any"),
        warnings=warnings,
    )


def read_choice(choice: Any, tools: list[Tool]) -> Choice:
    choice = plain(choice)
    if choice is None or isinstance(choice, str):
        choice = {"type": "auto" if choice is None else choice}
    if not isinstance(choice, Mapping):
        raise TypeError(f"tool_choice must be a string or a dict, not {type(choice).__name__}")
    declared = frozenset(tool.name for tool in tools)
    mode, names = choice.get("type"), declared
    if mode == "none":
        return Choice(frozenset())
    if mode == "allowed_tools":
        fields = unwrap(choice, "allowed_tools")
        mode, subset = fields.get("mode", "auto"), fields.get("tools")
        if mode not in ("auto", "required") or not isinstance(subset, (list, tuple)):
            raise ValueError('allowed_tools needs a mode, "auto" or "required", and a list of tools')
        names = frozenset(name for tool in subset for name in _allowed(plain(tool), declared))
    elif mode not in ("auto", "required", "any"):
        return Choice(frozenset(_named(choice, declared)), must_call=True, at_most_one=True)
    if mode != "auto" and not names:
        raise GrammarError("tool_choice requires a call, but there is no tool to call")
    return Choice(names, mode != "auto", bool(choice.get("disable_parallel_tool_use")))


def _allowed(reference: Any, declared: frozenset[str]) -> list[str]:
    """A list of allowed tools may name a hosted one that this model lacks."""
    kind = kind_of(reference)
    if kind in (*OWN_KINDS, "tool", "built_in"):
        return _named(reference, declared)
    return [tool.name for tool in BUILT_IN.get(kind, ()) if tool.name in declared]


def _named(reference: Any, declared: frozenset[str]) -> list[str]:
    kind = reference.get("type") if isinstance(reference, Mapping) else None
    if kind in ("function", "custom", "tool", "built_in"):
        fields = unwrap(reference, kind)
        names = [qualified(fields.get("namespace"), fields.get("name", ""))]
    elif kind == "namespace":
        inside = qualified(reference.get("name"), "")
        names = [name for name in declared if inside and name.startswith(inside)] or [reference.get("name")]
    elif isinstance(kind, str) and kind in BUILT_IN:
        names = [tool.name for tool in BUILT_IN[kind]]
    else:
        raise ValueError(
            f'tool_choice cannot be {quote(kind or reference)}; use "none", "auto", "required", '
            'or {"type": "function", "function": {"name": ...}}'
        )
    for name in names:
        if not isinstance(name, str) or name not in declared:
            raise GrammarError(f"tool_choice names {quote(name)}, which is not among the tools")
    return names


def read_answer(format: Any, options: SchemaOptions) -> Block | None:
    """The grammar of `response_format`, or None for free text."""
    format = plain(format)
    if format is None:
        return None
    if isinstance(format, Block):
        if format._tools is not None:
            raise ValueError("response_format cannot be a tools grammar; pass its tools in this call")
        return format
    if isinstance(format, (str, bytes)):
        raise TypeError("response_format must be a dict, a Grammar or a Python type, not a string")
    if not isinstance(format, Mapping):
        return blame("response_format", Block._from_schema, format, options)
    kind = format.get("type")
    if kind == "text":
        return None
    if kind == "structural_tag":
        return blame(
            "response_format", make, "structural_tag", json_text(format, "tag", options.limits), options
        )
    if kind == "json_object":
        schema: Any = {"type": "object"}
    elif kind == "json_schema":
        schema = unwrap(format, "json_schema").get("schema")
    else:
        raise ValueError(
            f"response_format cannot have the type {quote(kind)}; use text, json_object, json_schema or "
            "structural_tag, or pass Grammar.json_schema(schema)"
        )
    return blame("response_format", Block._from_schema, True if schema is None else schema, options)
