"""From messages to token ids, in which only the template writes control tokens."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from maskwright.tools._adapters import (
    Description,
    Reasoning,
    conversation_for,
    instructions,
    leave_reasoning,
)

from .._cuts import CUT, encode_cut, with_cuts
from .._host import Message
from .._template import Template
from ._messages import paragraphs

# A longer text is counted a slice at a time first, since a tokenizer needs over 100 bytes a character.
_SLICE = 1 << 16


def prompt_tokens(
    template: Template,
    messages: Sequence[Message],
    tools: Description | None = None,
    reasoning: Reasoning | None = None,
    context_length: int | None = None,
) -> list[int]:
    """The prompt teaches `tools` and their format, and leaves reasoning as they or `reasoning` say."""
    names, tokenizer = template.control_names, template.tokenizer
    chat_tools = with_cuts(tools.chat_tools, names) if tools else None
    if not tokenizer.has_template:
        taught = instructions(tools.format, chat_tools) if tools and chat_tools else ""
        text = paragraphs(taught, *(with_cuts(message["content"], names) for message in messages))
        return [*tokenizer.ends[0], *_encode(template, text, context_length), *tokenizer.ends[1]]

    # The options that replace a part of the template are the caller's way to write control tokens.
    options = {
        name: value if name.endswith(("_token", "_template")) else with_cuts(value, names)
        for name, value in template.options.items()
    }
    messages = [_message_with_cuts(message, template) for message in messages]
    think, reasoning = None, reasoning or (tools.reasoning if tools else None)
    # A conversation that has nothing to adapt is spared the reading of the template.
    if reasoning or any(message["role"] in ("assistant", "tool") for message in messages):
        format = template.with_conventions(tools.format if tools else None)
        messages, listed = conversation_for(format, messages, chat_tools)
        if listed:
            options["tools"] = listed
        if format._conventions and reasoning in ("open", "off"):
            conventions = format._conventions
            options |= conventions.thinking_on if reasoning == "open" else conventions.thinking_off
        # A prompt that opens a block which the format lacks must close it again.
        think = template.reading and ((tools and tools.format.think) or template.think_markers)
    rendered = template.render(messages, options, template.wants_parts)
    if not isinstance(rendered, str):
        return rendered
    if think and reasoning and options.get("add_generation_prompt", True):
        rendered = leave_reasoning(think, reasoning, rendered)
    return _encode(template, rendered, context_length)


def _message_with_cuts(message: Message, template: Template) -> Message:
    cut: dict[str, Any] = with_cuts(message, template.control_names)
    if message["role"] == "assistant" and CUT in cut["content"]:
        # Templates look for a reasoning block in an earlier answer, to leave it out.
        for marker in template.think_markers or ():
            if marker.strip().startswith(("<think", "</think")):
                cut["content"] = cut["content"].replace(
                    with_cuts(marker.strip(), template.control_names), marker.strip()
                )
    return cut


def _encode(template: Template, text: str, context_length: int | None) -> list[int]:
    names, tokenizer = template.control_names, template.tokenizer
    if context_length is not None and len(text) > max(_SLICE, 4 * context_length):
        count = 0
        for end in range(_SLICE, len(text), _SLICE):
            count += len(tokenizer.encode(text[end - _SLICE : end].replace(CUT, "")))
            if count > 1.1 * context_length:
                raise too_long(f"about {count * len(text) // end:,}", context_length)
    return encode_cut(text, names, tokenizer.encode, tokenizer.masker.vocabulary._encode)


def too_long(length: str, context_length: int, more: str = "") -> ValueError:
    return ValueError(
        f"the prompt has {length} tokens, and the model's context holds {context_length:,}{more}"
    )
