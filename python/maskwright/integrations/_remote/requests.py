"""A grammar in the terms of OpenAI's API: a `response_format`, or tools."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

from maskwright import _native as native
from maskwright._block import Block
from maskwright._recipe import Recipe, _to_steps
from maskwright._schema import JsonSource, SchemaOptions
from maskwright.generation._options import Options
from maskwright.tools._adapters import Description

Json = dict[str, Any]


def check_options(options: Options) -> None:
    if options.think:
        raise ValueError("think needs maskwright's own loop: use transformers, llama.cpp or mlx-lm")


def portable(grammar: Block) -> Block:
    """For our masks, a type spells dates and decimals out in patterns that other engines cannot read.

    This is its plain schema instead. What that lets through, the type refuses when the answer is parsed.
    """
    source = grammar._json
    if source is None or source.type is None:
        return grammar
    options = source.options._replace(lenient=True)
    return Block._from_json(JsonSource(None, json.dumps(source.outline()), options))


def response_format(grammar: Block, sources: Sequence[str]) -> Json:
    """A JSON Schema, which every server knows, or else a structural tag, which vLLM and SGLang do."""
    recipe = grammar._recipe
    if grammar._json:
        schema = _schema(grammar._json.text, grammar._json.options, sources)
        return {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}
    if recipe.constructor == "structural_tag":
        return dict(_with_quotes(recipe.arguments[0], sources))
    return {"type": "structural_tag", "format": _tag_format(recipe, sources)}


def tool_fields(tools: Description, sources: Sequence[str], *, is_portable: bool = False) -> Json:
    """Only the tools that may be called are declared, since few servers know `allowed_tools`."""
    request, declared = tools.request, []
    allowed = {tool.name: tool for tool in request.tools if tool.name in request.choice.names}
    for shown in tools.chat_tools:
        kind = shown["type"]
        if tool := allowed.get(shown[kind]["name"]):
            schema = (is_portable and tool.shown_parameters) or tool.parameters
            exact = {"parameters": _with_quotes(json.dumps(schema), sources)}
            declared.append(shown if tool.is_custom else {**shown, kind: shown[kind] | exact})
    if len(declared) != len(allowed):
        raise ValueError("a built-in tool cannot be sent to this back end")
    choice = "required" if request.choice.must_call else "auto" if declared else "none"
    return {"tools": declared, "tool_choice": choice, "parallel_tool_calls": request.parallel}


def _schema(text: str, options: SchemaOptions, sources: Sequence[str]) -> Any:
    """The outline is one document in the newest draft's spelling, and requires all that `all_fields` does."""
    return _with_quotes(native.Grammar.outline(text, options), sources)


def _with_quotes(text: str, sources: Sequence[str]) -> Any:
    """The value of a JSON text, in which each quote names its source."""

    def filled(schema: Json) -> Json:
        if schema.get("x-quote") is not True:
            return schema
        cases = [{**schema, "x-quote": source} for source in sources or [""]]
        return cases[0] if len(cases) == 1 else {"anyOf": cases}

    return json.loads(text, object_hook=filled)


def _tag_format(recipe: Recipe, sources: Sequence[str]) -> Json:
    formats: list[Json] = []
    for constructor, arguments, operands in _to_steps(recipe):
        parts = [formats[place] for place in operands or ()]
        formats.append(_one_format(constructor, arguments, parts, sources))
    return formats[-1]


def _one_format(constructor: str, arguments: Any, parts: list[Json], sources: Sequence[str]) -> Json:
    match constructor:
        case "json_schema":
            return {"type": "json_schema", "json_schema": _schema(arguments[0], arguments[1], sources)}
        case "regex":
            return {"type": "regex", "pattern": arguments[0]}
        case "literal":
            return {"type": "const_string", "value": arguments[0]}
        case "choice":
            return {"type": "or", "elements": [{"type": "const_string", "value": it} for it in arguments[0]]}
        case "gbnf":
            return {"type": "grammar", "grammar": arguments[0]}
        case "lark":
            return {"type": "grammar", "grammar": arguments[0], "syntax": "lark"}
        case "token" | "token_id":
            return {"type": "token", "token": arguments[0]}
        case "text":
            limit = {} if arguments[1] is None else {"max_tokens": arguments[1]}
            return {"type": "any_text", "excludes": arguments[0], **limit}
        case "sequence" | "any_of":
            # Servers limit nesting, and `a + b + c` nests once for each operator.
            kind = "sequence" if constructor == "sequence" else "or"
            flat = [it for part in parts for it in (part["elements"] if part["type"] == kind else [part])]
            return {"type": kind, "elements": flat}
        case "repeat":
            most = -1 if arguments[1] is None else arguments[1]
            return {"type": "repeat", "min": arguments[0], "max": most, "content": parts[0]}
        case "structural_tag" if "format" in (tag := _with_quotes(arguments[0], sources)):
            return dict(tag["format"])
    raise ValueError("a turn with tools, or a tag in the legacy form, cannot be sent as a part of a grammar")
