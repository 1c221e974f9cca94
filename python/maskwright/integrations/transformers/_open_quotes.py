"""Quotes that have no source of their own, and so get the text of each prompt."""

from __future__ import annotations

import json
import re
from dataclasses import replace

from maskwright import Grammar
from maskwright._grammar import tools_grammar
from maskwright._native import dump_json
from maskwright._schema import with_schema_text
from maskwright.tools._adapters import Tool

# No JSON string holds this, since its quotes would be escaped there.
_OPEN_QUOTE = re.compile(r'(?<!\\)"x-quote"\s*:\s*true')


def has_open_quotes(grammar: Grammar) -> bool:
    if grammar._tools:
        request = grammar._tools.request
        return any(map(_tool_quotes, request.tools)) or bool(
            request.answer and has_open_quotes(request.answer)
        )
    return grammar._is_json and _OPEN_QUOTE.search(grammar._recipe.arguments[0]) is not None


def with_source(grammar: Grammar, source: str) -> Grammar:
    if not has_open_quotes(grammar):
        return grammar

    def filled(schema: str) -> str:
        return _OPEN_QUOTE.sub(lambda _: f'"x-quote": {json.dumps(source)}', schema)

    if not grammar._tools:
        return with_schema_text(grammar, filled(grammar._recipe.arguments[0]))
    request = grammar._tools.request
    tools = [
        replace(tool, parameters=json.loads(filled(dump_json(tool.parameters, None))))
        if _tool_quotes(tool)
        else tool
        for tool in request.tools
    ]
    answer = request.answer and with_source(request.answer, source)
    return tools_grammar(replace(request, tools=tools, answer=answer), grammar._tools.format)


def _tool_quotes(tool: Tool) -> bool:
    return _OPEN_QUOTE.search(json.dumps(tool.parameters, default=str)) is not None
