"""`Grammar.tools`: from a request's fields to a grammar that a stream can read."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from maskwright._block import Block
from maskwright._native import GrammarError
from maskwright._recipe import Recipe
from maskwright.tools._declarations import CUSTOM_KEY, Tool
from maskwright.tools._families import FAMILIES, FORMAT_NAMES
from maskwright.tools._fields import quote, warned
from maskwright.tools._format import Format, parts_of
from maskwright.tools._harmony import harmony_turn, recipient
from maskwright.tools._marks import Description
from maskwright.tools._request import Request
from maskwright.tools._turn import Turn

_NO_FORMAT = (
    "these tools have no format yet: generate() reads one off the model's chat template; "
    "elsewhere, give Grammar.tools format=maskwright.tools.Format.from_tokenizer(tokenizer)"
)


def turn_block(request: Request, format: str | Format | None) -> Block:
    """Without a format, the grammar only holds the request, and raises when it is used."""
    if format is None:
        return Block._from_recipe(Recipe("refuse", (_NO_FORMAT,), None), tools=request)
    format = read_format(format)
    _check_names(request.tools, format)
    reasoning = request.reasoning or format.reasoning or ("optional" if format.think else "off")
    is_harmony = format._name == "harmony"
    description = Description(
        names=tuple(tool.name for tool in request.tools),
        spellings=tuple(recipient(tool) if is_harmony else tool.name for tool in request.tools),
        custom=frozenset(tool.name for tool in request.tools if tool.is_custom),
        chat_tools=[_chat_tool(tool, is_harmony) for tool in request.tools if not tool.built_in],
        format=format,
        reasoning=reasoning,
        request=request,
    )
    settled = replace(request, reasoning=reasoning)
    turn = harmony_turn(settled) if is_harmony else Turn(format, settled).grammar()
    turn = warned(turn, request.warnings)
    turn._recipe.build()
    return Block._from_recipe(turn._recipe, tools=description)


def read_format(format: str | Format) -> Format:
    if isinstance(format, Format):
        return format
    if not isinstance(format, str):
        raise TypeError(f"format must be a name or a maskwright.tools.Format, not {type(format).__name__}")
    if format not in FAMILIES:
        raise ValueError(f"unknown format {quote(format)}; use a Format or one of {', '.join(FORMAT_NAMES)}")
    return FAMILIES[format]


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
