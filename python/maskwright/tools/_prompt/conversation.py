"""Makes a prompt agree with the masks: it teaches their format, and leaves reasoning as they expect."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from maskwright.tools._format.format import Conventions, Format, Reasoning
from maskwright.tools._prompt.history import for_template, text_of
from maskwright.tools._prompt.writer import write_calls

Message = Mapping[str, Any]

_INSTRUCTIONS = "You can call these functions:\n{tools}\n\nTo call one, write:\n{example}"
#: For a model without a template, or one whose template knows nothing of the format.
UNTAUGHT = Conventions(shows_tools=False, shows_calls=False, shows_results=False)


def is_shown_whole(format: Format) -> bool:
    """Whether the template itself shows tools, calls and results, so that nothing needs adapting."""
    known = format._conventions
    return known.shows_tools and known.shows_calls and known.shows_results


def conversation_for(
    format: Format, messages: Sequence[Message], tools: Sequence[Mapping[str, Any]] | None
) -> tuple[list[Message], list[Mapping[str, Any]] | None]:
    """The messages and the tools to give to the template. What it does not show is written as text."""
    conventions = format._conventions
    adapted: list[Message] = []
    for index, message in enumerate(messages):
        if message["role"] == "assistant":
            message = for_template(message, format)
        elif message["role"] == "tool" and not conventions.shows_results and not conventions.shows_calls:
            text = f"<tool_response>\n{text_of(message['content'])}\n</tool_response>"
            if index and messages[index - 1]["role"] == "tool":  # Many templates demand that roles alternate.
                text = f"{adapted.pop()['content']}\n{text}"
            message = {"role": "user", "content": text}
        adapted.append(message)
    listed = list(tools) if tools and conventions.shows_tools else None
    if not tools or (listed and conventions.teaches_format):
        return adapted, listed

    role = "system" if conventions.has_system else "user"
    leads = adapted and adapted[0]["role"].replace("developer", "system") == role
    first = text_of(adapted.pop(0)["content"]) if leads else ""
    texts = [first, instructions(format, tools)]
    content = "\n\n".join(filter(None, texts if conventions.has_system else reversed(texts)))
    return [{"role": role, "content": content}, *adapted], listed


def instructions(format: Format, tools: Sequence[Mapping[str, Any]]) -> str:
    lines = (json.dumps(tool.get("function", tool), ensure_ascii=False) for tool in tools)
    example = write_calls(format, [("", "function_name", {"parameter": "value"})])
    return _INSTRUCTIONS.format(tools="\n".join(lines), example=example)


def align_reasoning(format: Format, prompt: str) -> Format:
    """`format` with the reasoning state in which this very prompt ends.

    A template may end its prompt otherwise after a tool's result than after a user's message, and a
    client may have begun the thought.
    """
    if format.think is None:
        return format
    # What a user wrote about the markers does not count, so a thought must stand at the turn's start.
    before, found, thought = prompt.rpartition(format.think[0])
    opener = format._conventions.turn_opener
    is_over = any(text in thought for text in (format.think[1], *format.markers, opener) if text)
    if found and (not thought.strip() or (before.rstrip().endswith(opener) and not is_over)):
        return replace(format, reasoning="open")
    if _empty_block(format.think, prompt):
        return replace(format, reasoning="off")
    return replace(format, reasoning="optional") if format.reasoning == "open" else format


def leave_reasoning(think: tuple[str, str], state: Reasoning, prompt: str) -> str:
    """`prompt`, changed at its end so that the reasoning block is in this state."""
    begin, end = think
    is_open, block = prompt.rstrip().endswith(begin), _empty_block(think, prompt)
    if state == "off":
        return prompt + end if is_open else prompt
    if state == "open":
        return prompt if is_open else prompt.removesuffix(block) + begin
    return prompt.rstrip().removesuffix(begin) if is_open else prompt


def _empty_block(think: tuple[str, str], prompt: str) -> str:
    """The end of a prompt that opens and closes a reasoning block, and otherwise nothing."""
    _, found, rest = prompt.rpartition(think[0])
    return found + rest if found and rest.strip() == think[1] else ""
