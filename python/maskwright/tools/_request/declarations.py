"""Reads a tool's declaration, whichever API it was written for."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from maskwright._block import Block
from maskwright._native import GrammarError, LimitError, Limits, UnsupportedError, dump_json
from maskwright._schema import describe_type, plain_schema
from maskwright.tools._request.fields import blame, plain, quote, unwrap
from maskwright.tools._request.functions import Function, read_function

#: Outside Harmony, a custom tool is written as a function with this one string parameter.
CUSTOM_KEY = "input"

_LONGEST_NAME = 128
_NO_ARGUMENTS = {"type": "object", "properties": {}, "additionalProperties": False}


@dataclass
class Tool:
    """A function, with a schema for its arguments, or a custom tool, whose input is text."""

    name: str
    description: str | None = None
    parameters: dict[str, Any] | None = None
    grammar: Block | None = None
    #: Whether Harmony calls it by its bare name, and not as one of the `functions`.
    built_in: bool = False
    #: What part of its declaration was passed over, and why.
    warning: str | None = None
    #: For the prompt, where `parameters` spells a Python type out for the masks.
    shown_parameters: dict[str, Any] | None = None

    @property
    def is_custom(self) -> bool:
        return self.parameters is None


def _browser(action: str, required: list[str], **types: str | list[str]) -> Tool:
    properties = {key: {"type": kind} for key, kind in types.items()}
    schema = {**_NO_ARGUMENTS, "properties": properties, "required": required}
    return Tool(f"browser.{action}", parameters=schema, built_in=True)


_BROWSER = [
    _browser("search", ["query"], query="string", topn="integer", source="string"),
    _browser(
        "open",
        [],
        id=["integer", "string"],
        cursor="integer",
        loc="integer",
        num_lines="integer",
        view_source="boolean",
        source="string",
    ),
    _browser("find", ["pattern"], pattern="string", cursor="integer"),
]
_PYTHON = [Tool("python", built_in=True)]

#: The types of tool that a client runs. Any other is hosted by a provider, or built into a model.
OWN_KINDS = ("function", "custom", "namespace")
BUILT_IN = {
    "browser": _BROWSER,
    "web_search": _BROWSER,
    "web_search_preview": _BROWSER,
    "python": _PYTHON,
    "code_interpreter": _PYTHON,
}


def read_tools(
    declarations: Iterable[Any] | None, limits: Limits | None, lenient: bool
) -> tuple[list[Tool], list[str]]:
    """The tools, and the warnings. With `lenient`, a declaration that makes no tool is left out."""
    if isinstance(declarations, (str, bytes, Mapping)) or not isinstance(declarations or (), Iterable):
        raise TypeError("tools must be a list; put a single tool in one")
    tools: dict[str, Tool] = {}
    warnings = []
    for index, declaration in enumerate(declarations or ()):
        try:
            for tool in _read(declaration, index, limits, lenient):
                _check_name(tool.name, index, tools)
                tools[tool.name] = tool
                warnings += [tool.warning] if tool.warning else []
        except GrammarError as error:
            if not lenient or isinstance(error, LimitError):
                raise
            warnings.append(f"{error}; tools[{index}] is left out")
    return list(tools.values()), warnings


def _check_name(name: Any, index: int, taken: Container[str]) -> None:
    if not isinstance(name, str) or not _is_name(name):
        raise GrammarError(
            f"tools[{index}]: {quote(name)} is not a tool name; "
            f"use 1 to {_LONGEST_NAME} printable characters, with no space at either end"
        )
    if name in taken:
        raise GrammarError(f"tool {quote(name)} is declared twice; rename or remove one")


def _is_name(text: str) -> bool:
    return 0 < len(text) <= _LONGEST_NAME and text.isprintable() and text == text.strip()


def kind_of(declaration: Any) -> str:
    return str(declaration.get("type") or "function") if isinstance(declaration, Mapping) else "function"


def qualified(namespace: Any, name: Any) -> Any:
    """The name under which a namespace's tool is called. vLLM joins the two in the same way."""
    return f"{namespace}__{name}" if namespace and isinstance(name, str) else name


def _read(declaration: Any, index: int, limits: Limits | None, lenient: bool) -> list[Tool]:
    if callable(declaration):
        try:
            function = read_function(declaration)
        except (TypeError, ValueError) as error:
            raise GrammarError(f"tools[{index}]: its signature cannot be read: {error}") from error
        return [_function_tool(function, limits)]
    declaration = plain(declaration)
    if not isinstance(declaration, Mapping):
        raise TypeError(
            f"tools[{index}] must be a dict, a function or a class, not {type(declaration).__name__}"
        )

    kind = kind_of(declaration)
    if kind in BUILT_IN:
        return BUILT_IN[kind]
    if kind == "built_in":
        name, given = declaration.get("name", ""), declaration.get("parameters")
        parameters = None if given is None else _object_schema(name, given, limits)
        return [Tool(name, parameters=parameters, built_in=True)]
    if kind == "namespace":
        return _read_namespace(declaration, index, limits, lenient)
    if kind not in OWN_KINDS:
        raise UnsupportedError(
            f"tools[{index}]: the type {quote(kind)} is not supported; "
            f"use function, custom, namespace or one of {', '.join(BUILT_IN)}"
        )
    fields = unwrap(declaration, kind)
    name, about = fields.get("name", ""), fields.get("description")
    schemas: list[Any] = [fields.get(key) for key in ("parameters", "input_schema", "inputSchema")]
    given = next((schema for schema in schemas if schema is not None), None)
    try:
        if given is None and kind == "custom":
            return [Tool(name, about, grammar=_input_grammar(name, fields.get("format"), limits))]
        parameters = _object_schema(name, _NO_ARGUMENTS if given is None else given, limits)
        warning = _misplaced(fields, has_schema=given is not None)
        shown = _shown_schema(given, limits) if isinstance(given, type) else None
        return [Tool(name, about, parameters, warning=warning, shown_parameters=shown)]
    except GrammarError as error:
        if not lenient or isinstance(error, LimitError):
            raise
        anything = None if given is None else {"type": "object"}
        return [Tool(name, about, anything, warning=f"{error}; any input is allowed")]


def _function_tool(function: Function, limits: Limits | None) -> Tool:
    name, about, source, bound = function
    schema = _python_schema(name, source, limits)
    about, shown = schema.pop("description", about), _shown_schema(source, limits)
    shown.pop("description", None)
    if bound and schema.get("additionalProperties") is not False:  # `**keywords` would take them again.
        schema["properties"] = {**schema.get("properties", {}), **dict.fromkeys(sorted(bound), False)}
    return Tool(name, about, _object_schema(name, schema, limits), shown_parameters=shown)


def _misplaced(fields: Mapping[str, Any], has_schema: bool) -> str | None:
    """A warning of a part of the parameters' schema that stands where nothing reads it."""
    for key, value in fields.items():
        if key in ("properties", "required") and isinstance(value, (Mapping, list)) and value:
            remedy = 'move it into "parameters"'
        elif (
            not has_schema and key != "outputSchema" and isinstance(value, Mapping) and "properties" in value
        ):
            remedy = 'did you mean "parameters"?'
        else:
            continue
        return f"tool {quote(fields.get('name'))}: {quote(key)} is ignored; {remedy}"
    return None


def _read_namespace(
    declaration: Mapping[str, Any], index: int, limits: Limits | None, lenient: bool
) -> list[Tool]:
    name, members = declaration.get("name"), declaration.get("tools")
    if not isinstance(name, str) or not name or not isinstance(members, (list, tuple)):
        raise GrammarError(f"tools[{index}]: a namespace needs a name and a list of tools")
    tools = [tool for member in members for tool in _read(member, index, limits, lenient)]
    return [tool if tool.built_in else replace(tool, name=qualified(name, tool.name)) for tool in tools]


def _python_schema(name: str, source: Any, limits: Limits | None) -> dict[str, Any]:
    try:
        schema: dict[str, Any] = json.loads(describe_type(source, limits))
    except (TypeError, NameError) as error:
        raise GrammarError(f"tool {quote(name)}: {error}") from error
    return schema


def _shown_schema(source: Any, limits: Limits | None) -> dict[str, Any]:
    return {**json.loads(dump_json(plain_schema(source), limits)), "type": "object"}


def _object_schema(name: str, schema: Any, limits: Limits | None) -> dict[str, Any]:
    if isinstance(schema, type):
        schema = _python_schema(name, schema, limits)
    elif isinstance(schema, str):  # Some SDKs and databases keep a schema as JSON text.
        with contextlib.suppress(ValueError, RecursionError):
            schema = json.loads(schema)
    if schema is True or schema == []:  # PHP writes an empty object as a list.
        schema = {}
    if isinstance(schema, Mapping):
        kind = schema.get("type") or "object"
        if kind == "object":
            return {**schema, "type": "object"}
        try:
            values = Block.json_schema({"type": kind})
        except (TypeError, ValueError):
            return dict(schema)  # The schema's reader says what is wrong with it.
        if values.accepts("{}"):
            # It also says how a slip such as "dict" was understood.
            is_slip = isinstance(kind, str) and not values.accepts("null")
            return {**schema, "type": kind if is_slip else "object"}
    raise GrammarError(
        f"tool {quote(name)}: its parameters must be the schema of an object, since arguments go by name"
    )


def _input_grammar(name: str, format: Any, limits: Limits | None) -> Block | None:
    if format is None or isinstance(format, Block):
        return format
    if isinstance(format, Mapping):
        fields = unwrap(format, "grammar")
        syntax = fields.get("syntax")
        if format.get("type") == "text":
            return None
        if format.get("type") == "grammar" and syntax in ("lark", "regex"):
            read = Block.lark if syntax == "lark" else Block.regex
            return blame(f"tool {quote(name)}", read, fields.get("definition"), limits=limits)
    raise GrammarError(f"tool {quote(name)}: its format must be text, or a grammar in lark or regex syntax")
