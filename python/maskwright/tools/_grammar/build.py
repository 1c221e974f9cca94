"""`Grammar.tools`: from a request's fields to a grammar that a stream can read."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from maskwright._block import Block
from maskwright._native import GrammarError, UnsupportedError, Vocabulary
from maskwright._recipe import Recipe
from maskwright.tools._format.families import read_format
from maskwright.tools._format.format import Format, Harmony, parts_of
from maskwright.tools._grammar.harmony import harmony_turn, recipient
from maskwright.tools._grammar.marks import Description
from maskwright.tools._grammar.turn import Turn
from maskwright.tools._request.declarations import CUSTOM_KEY, Tool
from maskwright.tools._request.fields import quote, warned
from maskwright.tools._request.request import Request

_NO_FORMAT = (
    "these tools have no format yet: generate() reads one off the model's chat template; "
    "elsewhere, give Grammar.tools format=maskwright.tools.Format.from_tokenizer(tokenizer)"
)


def turn_block(request: Request, format: str | Format | None) -> Block:
    """Without a format, the grammar only holds the request, and raises when it is used."""
    if format is None:
        return Block._from_recipe(Recipe("refuse", (_NO_FORMAT,), None), tools=request)
    format = read_format(format)
    given, is_harmony = request, isinstance(format, Harmony)
    request = request if is_harmony else _without_built_in(request)
    _check_names(request.tools, format)
    reasoning = request.reasoning or format.reasoning or ("optional" if format.think else "off")
    description = Description(
        names=tuple(tool.name for tool in request.tools),
        spellings=tuple(recipient(tool) if is_harmony else tool.name for tool in request.tools),
        custom=frozenset(tool.name for tool in request.tools if tool.is_custom),
        chat_tools=[_chat_tool(tool, is_harmony) for tool in request.tools if not tool.built_in],
        format=format,
        reasoning=reasoning,
        request=given,
    )
    settled = replace(request, reasoning=reasoning)
    turn = harmony_turn(settled) if is_harmony else Turn(format, settled).grammar()
    turn = warned(turn, request.warnings)
    turn._recipe.build()
    return Block._from_recipe(turn._recipe, tools=description)


def has_parts(format: Format, vocabulary: Vocabulary) -> bool:
    """Whether even a turn without calls is more than its answer, so that only a stream can read it."""
    if isinstance(format, Harmony) or any(map(str.strip, format.answer or ())):
        return True
    if format.think is None or format.reasoning == "off":
        return False
    return format.reasoning is not None or vocabulary._find(format.think[0]) is not None


def _without_built_in(request: Request) -> Request:
    """For a format that has no built-in tools. They are an error, unless the request is lenient."""
    built_in = [tool.name for tool in request.tools if tool.built_in]
    faults = [f"tool {quote(name)} is built into the harmony format only" for name in built_in]
    choice = replace(request.choice, names=request.choice.names.difference(built_in))
    if faults and (not request.schema_options.lenient or (choice.must_call and not choice.names)):
        raise UnsupportedError(f"{faults[0]}; declare a function")
    tools = [tool for tool in request.tools if not tool.built_in]
    warnings = [*request.warnings, *(f"{fault}; it is left out" for fault in faults)]
    return replace(request, tools=tools, choice=choice, warnings=warnings)


def _check_names(tools: list[Tool], format: Format) -> None:
    """A name cannot hold what would end it early for anyone else who reads the format."""
    following = [*parts_of(format.after_name), *parts_of(format.before_arguments)]
    after = next((part for part in following if part != ""), "{" if format.parameters is None else "")
    # After a name that a `Grammar` ends, the worst is assumed: that it stands in a JSON string.
    end = after[:1] if isinstance(after, str) else '"'
    if isinstance(after, str) and after.startswith(tuple(format.markers)):
        end = ""  # Only the whole marker ends the name.
    reserved = [*format.markers, *{'"': '"\\', ":": ""}.get(end, end)]
    for tool in tools:
        for text in reserved:
            if text in tool.name:
                raise GrammarError(
                    f"{quote(tool.name)} is not a tool name in this format, where {quote(text)} would end it"
                )


def _chat_tool(tool: Tool, takes_raw_input: bool) -> dict[str, Any]:
    """The tool as chat templates expect it. They know only functions."""
    parameters = tool.shown_parameters or tool.parameters
    if parameters is None:
        properties = {} if takes_raw_input else {CUSTOM_KEY: {"type": "string"}}
        parameters = {"type": "object", "properties": properties, "required": list(properties)}
    function = {"name": tool.name, "description": tool.description or "", "parameters": parameters}
    return {"type": "function", "function": function}
