"""From flags and files to a grammar and a text."""

from __future__ import annotations

import json
import re
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

from maskwright import Grammar

_FENCE = re.compile(r"(\s*)```[\w -]*(\n.*\n)```\s*", re.DOTALL)
_JSON_FLAGS = ("whitespace", "key_order", "closed_objects", "assert_formats", "lenient", "documents")
_TOOL_FLAGS = ("format", "tool_choice", "parallel_tool_calls", "reasoning")
_REQUEST_FIELDS = ("tool_choice", "parallel_tool_calls", "response_format")


def read_file(name: str) -> str:
    """The text of a file, or of stdin for `-`, in any Unicode encoding."""
    try:
        data = sys.stdin.buffer.read() if name == "-" else Path(name).expanduser().read_bytes()
    except OSError as error:
        hint = "; this flag takes a file's name, or - for stdin" if "{" in name or "::=" in name else ""
        raise ValueError(f"cannot read {name:.80}: {error.strerror}{hint}") from None
    encoding = json.detect_encoding(data)
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(error.encoding, "replace").count("\n") + 1
        raise ValueError(
            f"{name}: line {line}: byte 0x{error.object[error.start]:02X} is not valid "
            f"{error.encoding.upper()}; save the file as UTF-8"
        ) from None


def _read_source(name: str) -> str:
    """A schema or grammar file, perhaps still in the Markdown fence that it was copied with."""
    source = read_file(name).replace("\r\n", "\n").replace("\r", "\n")
    fenced = _FENCE.fullmatch(source)
    # The line breaks stay, so that errors give the file's own line numbers.
    return fenced[1] + fenced[2] if fenced else source


def read_text(arguments: Namespace, grammar: Grammar) -> str | None:
    """The text to judge, if one was given."""
    if arguments.text_file is None:
        text: str | None = arguments.text
        return text
    saved = read_file(arguments.text_file)
    # Editors end a file with a line break, and Windows changes all of them.
    plain = saved.replace("\r\n", "\n")
    spellings = (saved, plain, saved.removesuffix("\n").removesuffix("\r"))
    return next(filter(grammar.accepts, spellings), plain.removesuffix("\n"))


def build_grammar(arguments: Namespace, *, model_writes: bool = False) -> Grammar:
    def given(names: tuple[str, ...], applies: bool, owners: str) -> dict[str, Any]:
        values = {name: getattr(arguments, name) for name in names if getattr(arguments, name) is not None}
        if values and not applies:
            flag = next(iter(values)).replace("_", "-").replace("documents", "document")
            raise ValueError(f"--{flag} applies only to {owners}")
        return values

    has_tools = arguments.tools is not None
    options = given(_JSON_FLAGS, has_tools or arguments.schema is not None, "--schema and --tools")
    options |= given(_TOOL_FLAGS, has_tools, "--tools")
    options |= given(("longest_match",), arguments.lark is not None, "--lark")
    if "documents" in options:
        pairs = (entry.rpartition("=") for entry in options["documents"])
        options["documents"] = {uri or Path(file).name: _read_source(file) for uri, _, file in pairs}

    kind = next(
        k for k in ("schema", "regex", "choice", "gbnf", "lark", "tools") if vars(arguments)[k] is not None
    )
    value = getattr(arguments, kind)
    is_inline = kind in ("regex", "choice")
    source = value if is_inline else _read_source(value)
    try:
        if kind == "tools":
            grammar = _tools_grammar(source, options, model_writes)
        else:
            grammar = getattr(Grammar, "json_schema" if kind == "schema" else kind)(source, **options)
    except (ValueError, TypeError) as error:
        message = str(error).replace("lenient=True", "--lenient").replace("documents=", "--document")
        raise ValueError(f"{f'--{kind}' if is_inline else value}: {message}") from None
    for warning in grammar.warnings:
        print(f"warning: {warning}", file=sys.stderr)
    return grammar


def _tools_grammar(source: str, flags: dict[str, Any], model_writes: bool) -> Grammar:
    # Left free, a small model chats instead of calling, or repeats its call until the budget ends.
    options: dict[str, Any] = {"format": "hermes"}
    if model_writes:
        options.update(tool_choice="required", parallel_tool_calls=False)
    values = _json_values(source)
    content = values[0] if len(values) == 1 else values
    if isinstance(content, dict):
        # MCP's `tools/list` reply keeps the list in `result`.
        request = content["result"] if isinstance(content.get("result"), dict) else content
        options.update({name: request[name] for name in _REQUEST_FIELDS if request.get(name) is not None})
        content = request.get("tools", request.get("functions", [content]))
    if not isinstance(content, list) or not content:
        raise ValueError('expected a list of tools, one tool, or a request with a "tools" list')
    if flags.get("tool_choice", "auto") not in ("auto", "required", "none"):
        flags["tool_choice"] = {"type": "function", "function": {"name": flags["tool_choice"]}}
    return Grammar.tools(content, **(options | flags))


def _json_values(source: str) -> list[Any]:
    """One value, or several in a row as in JSON Lines."""
    values, end = [], 0
    try:
        while rest := source[end:].lstrip():
            value, end = json.JSONDecoder().raw_decode(source, len(source) - len(rest))
            values.append(value)
    except json.JSONDecodeError as error:
        before, after, cause = source[: error.pos].rstrip(), source[error.pos :], error.msg
        if after.startswith(("//", "/*", "#")):
            cause = "JSON has no comments"
        elif before.endswith(",") and after.startswith(("]", "}")):
            cause = "trailing comma"
        raise ValueError(f"line {error.lineno}, column {error.colno}: not valid JSON: {cause}") from None
    except RecursionError:
        raise ValueError("the JSON is nested too deeply") from None
    return values
