"""Makes a prompt agree with the masks: it teaches their format, and leaves reasoning as they expect."""

from __future__ import annotations

import json
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from maskwright._native import UnsupportedError, Vocabulary
from maskwright.tools._derive import read
from maskwright.tools._derive.reading import Reading
from maskwright.tools._derive.sources import Source
from maskwright.tools._families import FAMILIES
from maskwright.tools._format import Conventions, Format, Reasoning
from maskwright.tools._history import conventions_of, for_template, text_of
from maskwright.tools._writer import write_calls

Message = Mapping[str, Any]

_INSTRUCTIONS = "You can call these functions:\n{tools}\n\nTo call one, write:\n{example}"
#: For a model without a template, or one whose template knows nothing of the format.
UNTAUGHT = Conventions(shows_tools=False, shows_calls=False, shows_results=False)


def format_for(template: str, vocabulary: Vocabulary, options: Mapping[str, Any] | None) -> Format:
    return own_format(read(Source(template, {}, None), vocabulary, options, "this model"))


def own_format(reading: Reading) -> Format:
    """The template's format or, where it has none, hermes, which the prompt will then teach."""
    if reading.format is not None:
        return reading.format
    if reading.conventions.shows_tools:
        warnings.warn(
            "the chat template lists tools but does not show how the model calls them; "
            "the prompt teaches the hermes format instead, unless you give a format",
            stacklevel=2,
        )
    return reading.with_reasoning(_taught(FAMILIES["hermes"], reading))


def chosen_format(reading: Reading, format: Format) -> Format:
    """A format that the caller chose, with what is known of the template."""
    conventions = reading.conventions
    try:
        own = reading.format
    except UnsupportedError:
        own = None
    if own == format or reading.agrees_with(format):
        return replace(format, _conventions=conventions)
    if own is None and not conventions.shows_calls:
        return replace(format, _conventions=replace(conventions, teaches_format=False))
    name = f"the {format._name} format" if format._name else "this format"
    advice = "; leave the format out to use that" if own else ""
    warnings.warn(
        f"{name} contradicts the chat template, so the prompt teaches it and not the model's own{advice}",
        stacklevel=2,
    )
    return _taught(format, reading)


def _taught(format: Format, reading: Reading) -> Format:
    # Without the calls, a template may refuse their results.
    conventions = replace(reading.conventions, shows_tools=False, shows_calls=False, shows_results=False)
    return replace(format, _conventions=conventions)


def conversation_for(
    format: Format, messages: Sequence[Message], tools: Sequence[Mapping[str, Any]] | None
) -> tuple[list[Message], list[Mapping[str, Any]] | None]:
    """The messages and the tools to give to the template. What it does not show is written as text."""
    conventions = conventions_of(format)
    adapted: list[Message] = []
    for index, message in enumerate(messages):
        if message["role"] == "assistant":
            message = for_template(message, format, conventions)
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

    A template may end its prompt otherwise after a tool's result than after a user's message.
    """
    if format.think is None:
        return format
    if prompt.rstrip().endswith(format.think[0]):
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
