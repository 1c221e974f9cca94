"""From messages to token ids, in which only the template writes control tokens.

A tokenizer finds the names of control tokens wherever they stand, so `<|im_end|>` in a document would end
the user's turn. Before the template runs, a cut is put inside each such name in what it is given. The
rendered text is then encoded a piece at a time, and no piece holds a whole name.
"""

from __future__ import annotations

import json
import re
import secrets
from collections.abc import Mapping, Sequence
from typing import Any

from maskwright.tools._adapters import (
    Description,
    Reasoning,
    conversation_for,
    instructions,
    leave_reasoning,
    plain,
)

from .._host import Message
from .._template import Template
from ._messages import paragraphs

# Letters and digits, which no filter of a template changes or escapes.
_CUT = "cut" + secrets.token_hex(12)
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
    chat_tools = _with_cuts(tools.chat_tools, names) if tools else None
    if not tokenizer.has_template:
        taught = instructions(tools.format, chat_tools) if tools and chat_tools else ""
        text = paragraphs(taught, *(_with_cuts(message["content"], names) for message in messages))
        return [*tokenizer.ends[0], *_encode(template, text, context_length), *tokenizer.ends[1]]

    # The options that replace a part of the template are the caller's way to write control tokens.
    options = {
        name: value if name.endswith(("_token", "_template")) else _with_cuts(value, names)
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
    cut: dict[str, Any] = _with_cuts(message, template.control_names)
    if message["role"] == "assistant" and _CUT in cut["content"]:
        # Templates look for a reasoning block in an earlier answer, to leave it out.
        for marker in template.think_markers or ():
            if marker.strip().startswith(("<think", "</think")):
                cut["content"] = cut["content"].replace(
                    _with_cuts(marker.strip(), template.control_names), marker.strip()
                )
    return cut


def _with_cuts(value: Any, names: re.Pattern[str], key: Any = None) -> Any:
    value = plain(value)
    if isinstance(value, Mapping):
        return {_with_cuts(key, names): _with_cuts(item, names, key) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_with_cuts(item, names) for item in value]
    if not isinstance(value, str):
        return value
    if key == "arguments":
        # This JSON is decoded for the template, and may spell a name with escapes.
        value = re.sub(r"\\\\|\\/|\\u(?!00[01]|0022|005[cC]|[dD][89a-fA-F])[0-9a-fA-F]{4}", _unescaped, value)
    pieces, start = [], 0
    while found := names.search(value, start):
        pieces.append(value[start : found.start() + 1])
        start = found.start() + 1
    return _CUT.join([*pieces, value[start:]])


def _unescaped(escape: re.Match[str]) -> str:
    return escape[0] if escape[0] == "\\\\" else str(json.loads(f'"{escape[0]}"'))


def _encode(template: Template, text: str, context_length: int | None) -> list[int]:
    tokenizer = template.tokenizer
    if context_length is not None and len(text) > max(_SLICE, 4 * context_length):
        count = 0
        for end in range(_SLICE, len(text), _SLICE):
            count += len(tokenizer.encode(text[end - _SLICE : end].replace(_CUT, "")))
            if count > 1.1 * context_length:
                raise too_long(f"about {count * len(text) // end:,}", context_length)
    first, *others = text.split(_CUT)
    ids = tokenizer.encode(first)
    for piece in others:
        # `encode` may put a space before a text that does not start with a control token.
        control = template.control_names.search(piece)
        end = control.start() if control else len(piece)
        ids += tokenizer.masker.vocabulary._encode(piece[:end])
        ids += tokenizer.encode(piece[end:]) if control else ()
    return ids


def too_long(length: str, context_length: int, more: str = "") -> ValueError:
    return ValueError(
        f"the prompt has {length} tokens, and the model's context holds {context_length:,}{more}"
    )
