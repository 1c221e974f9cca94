"""`Grammar.tools`: from a request's fields to a grammar that a stream can read."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from maskwright._grammar import Grammar, from_recipe
from maskwright.tools._declarations import CUSTOM_KEY, Tool, read_tools
from maskwright.tools._families import FAMILIES, FORMAT_NAMES
from maskwright.tools._fields import blame, quote
from maskwright.tools._format import Format
from maskwright.tools._harmony import harmony_turn, recipient
from maskwright.tools._marks import Description
from maskwright.tools._request import Request, read_answer, read_choice
from maskwright.tools._turn import Turn


def tools_grammar(
    tools: Iterable[Any] | None,
    *,
    format: str | Format,
    tool_choice: Any,
    parallel_tool_calls: bool | None,
    response_format: Any,
    reasoning: str,
    max_reasoning_tokens: int | None,
    **options: Any,
) -> Grammar:
    if not isinstance(format, (str, Format)):
        raise TypeError(f"format must be a name or a maskwright.tools.Format, not {type(format).__name__}")
    if isinstance(format, str) and format not in FORMAT_NAMES:
        raise ValueError(f"unknown format {quote(format)}; use a Format or one of {', '.join(FORMAT_NAMES)}")
    if reasoning not in ("optional", "open", "off"):
        raise ValueError(f'reasoning must be "optional", "open" or "off", not {quote(reasoning)}')
    if not isinstance(parallel_tool_calls, (bool, type(None))):
        raise TypeError(f"parallel_tool_calls must be True or False, not {quote(parallel_tool_calls)}")
    # A wrong option is an error of its own, even if no tool or reasoning block would use it.
    blame("max_reasoning_tokens", Grammar.text, max_tokens=max_reasoning_tokens)
    if options:
        Grammar.json_schema({"type": "null"}, **options)

    declared = read_tools(tools, options.get("limits"))
    choice = read_choice(tool_choice, declared)
    request = Request(
        tools=declared,
        choice=choice,
        parallel=parallel_tool_calls is not False and not choice.at_most_one,
        answer=read_answer(response_format, options),
        reasoning=reasoning,
        max_reasoning_tokens=max_reasoning_tokens,
        schema_options={**options, "closed_objects": options.get("closed_objects") is not False},
    )
    family = FAMILIES.get(format) if isinstance(format, str) else format
    description = Description(
        names=tuple(tool.name for tool in declared),
        spellings=tuple(tool.name if family else recipient(tool) for tool in declared),
        custom=frozenset(tool.name for tool in declared if tool.is_custom),
        chat_tools=[_chat_tool(tool, family is None) for tool in declared if not tool.built_in],
        padding=family.padding if family else "",
        call_ids=family.call_ids if family else "random",
        delimits_names=not family or bool(family.after_name or family.before_arguments),
    )
    turn = Turn(family, request).grammar() if family else harmony_turn(request)
    turn._recipe.build()
    return from_recipe(turn._recipe, tools=description)


def _chat_tool(tool: Tool, takes_raw_input: bool) -> dict[str, Any]:
    """The tool as chat templates expect it. They know only functions."""
    parameters = tool.parameters
    if parameters is None:
        properties = {} if takes_raw_input else {CUSTOM_KEY: {"type": "string"}}
        parameters = {"type": "object", "properties": properties, "required": list(properties)}
    function = {"name": tool.name, "description": tool.description or "", "parameters": parameters}
    return {"type": "function", "function": function}
