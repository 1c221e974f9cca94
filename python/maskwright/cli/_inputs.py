"""From flags and files to a grammar and a text."""

from __future__ import annotations

import json
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

from maskwright import Grammar
from maskwright._native import dump_json
from maskwright._quote import without_quote_warnings

from ._files import read_file, read_source, read_values
from ._schemas import read_schema

_JSON_FLAGS = ("whitespace", "key_order", "closed_objects", "assert_formats", "lenient", "documents")
_TOOL_FLAGS = ("format", "tool_choice", "parallel_tool_calls", "reasoning")
_REQUEST_FIELDS = ("tool_choice", "parallel_tool_calls", "response_format")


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


def build_grammar(arguments: Namespace, *, model_writes: bool = False, has_results: bool = False) -> Grammar:
    """`has_results` says that the conversation ends with a tool's result, so that an answer may follow."""

    def given(names: tuple[str, ...], applies: bool, owners: str) -> dict[str, Any]:
        values = {name: getattr(arguments, name) for name in names if getattr(arguments, name) is not None}
        if values and not applies:
            flag = next(iter(values)).replace("_", "-").replace("documents", "document")
            raise ValueError(f"--{flag} applies only to {owners}")
        return values

    has_tools, has_prompt = arguments.tools is not None, model_writes and "prompt" in arguments
    options = given(_JSON_FLAGS, has_tools or arguments.schema is not None, "--schema and --tools")
    options |= given(_TOOL_FLAGS, has_tools, "--tools")
    options |= given(("longest_match",), arguments.lark is not None, "--lark")
    if "documents" in options:
        pairs = (entry.rpartition("=") for entry in options["documents"])
        options["documents"] = {uri or Path(file).name: read_schema(file, {}) for uri, _, file in pairs}

    kind = next(
        k for k in ("schema", "regex", "choice", "gbnf", "lark", "tools") if vars(arguments)[k] is not None
    )
    value = getattr(arguments, kind)
    is_inline = kind in ("regex", "choice")
    if kind == "schema":
        source = read_schema(value, options.setdefault("documents", {}))
        options.setdefault("whitespace", "natural" if model_writes else "flexible")
    else:
        source = value if is_inline else read_source(value)
    try:
        if kind == "tools":
            grammar = _tools_grammar(read_values(value, source), options, model_writes, has_results)
        else:
            grammar = getattr(Grammar, "json_schema" if kind == "schema" else kind)(source, **options)
    except (ValueError, TypeError) as error:
        message = str(error).replace("lenient=True", "--lenient").replace("documents=", "--document")
        raise ValueError(f"{f'--{kind}' if is_inline else value}: {message}") from None
    for warning in without_quote_warnings(grammar.warnings) if has_prompt else grammar.warnings:
        print(f"warning: {warning}", file=sys.stderr)
    return grammar


def _tools_grammar(
    values: list[Any], flags: dict[str, Any], model_writes: bool, has_results: bool
) -> Grammar:
    # Left free, a small model chats instead of calling, or repeats its call until the budget ends.
    options: dict[str, Any] = {"format": "hermes"}
    if model_writes:
        choice = "auto" if has_results else "required"
        options.update(tool_choice=choice, parallel_tool_calls=False, whitespace="natural")
    # A chat template shows the tools, and can write floats but not decimals.
    content = json.loads(dump_json(values[0] if len(values) == 1 else values, None))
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
