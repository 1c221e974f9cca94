"""From a prompt or a conversation to the ids that the model reads."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from maskwright.tools._adapters import (
    FAMILIES,
    UNTAUGHT,
    Conventions,
    Description,
    Format,
    Reasoning,
    chosen_format,
    conversation_for,
    inner_tokenizer,
    instructions,
    leave_reasoning,
    plain,
)

from ._constraints import is_mistral_common, reading_for

Message = Mapping[str, Any]
Prompt = str | Sequence[Message] | Sequence[int]
Options = Mapping[str, Any] | None

_MISTRAL_COMMON = Conventions(shows_tools=True, shows_calls=True)


def has_chat_template(tokenizer: Any) -> bool:
    return bool(getattr(tokenizer, "chat_template", None)) or is_mistral_common(tokenizer)


def think_markers(tokenizer: Any, template_options: Options = None) -> tuple[str, str] | None:
    """The texts around the model's own reasoning block, if its template knows of one."""
    reading = reading_for(tokenizer, template_options)
    return reading.block.think if reading else None


def prompt_ids(
    tokenizer: Any,
    prompt: Prompt,
    tools: Description | None = None,
    template_options: Options = None,
    *,
    reasoning: Reasoning | None = None,
) -> list[int]:
    """The prompt teaches `tools` and their format, and leaves reasoning as they or `reasoning` say."""
    items: list[Any] = (
        [{"role": "user", "content": prompt}] if isinstance(prompt, str) else [*map(plain, prompt)]
    )
    if all(isinstance(item, int) for item in items):
        return items
    if not all(isinstance(item, Mapping) and "role" in item for item in items):
        raise TypeError(
            "a prompt is a string, a list of {'role': ..., 'content': ...} messages or a list of token ids; "
            "for a batch of prompts, use generate_many"
        )
    if not has_chat_template(tokenizer):
        if not isinstance(prompt, str):
            raise ValueError("this tokenizer has no chat template; pass the prompt as a string")
        if tools and tools.chat_tools:
            prompt = f"{instructions(tools.format, tools.chat_tools)}\n\n{prompt}"
        return list(tokenizer.encode(prompt))

    options = {"add_generation_prompt": True, **(template_options or {})}
    think, reasoning = None, reasoning or (tools.reasoning if tools else None)
    # A conversation that has nothing to adapt is spared the reading of the template.
    if reasoning or any(item["role"] in ("assistant", "tool") for item in items):
        format, think = _format_of_prompt(tokenizer, tools, template_options)
        items, listed = conversation_for(format, items, tools.chat_tools if tools else None)
        if listed:
            options["tools"] = listed
        if format._conventions and reasoning in ("open", "off"):
            conventions = format._conventions
            options |= conventions.thinking_on if reasoning == "open" else conventions.thinking_off
    if think and reasoning and options["add_generation_prompt"]:
        text = tokenizer.apply_chat_template(items, tokenize=False, **options)
        if (changed := leave_reasoning(think, reasoning, text)) != text:
            return list(inner_tokenizer(tokenizer).encode(changed, add_special_tokens=False))
    return list(tokenizer.apply_chat_template(items, return_dict=True, **options)["input_ids"])


def _format_of_prompt(
    tokenizer: Any, tools: Description | None, template_options: Options
) -> tuple[Format, tuple[str, str] | None]:
    """The format, with what is known of the template, and the markers of the reasoning block."""
    reading = reading_for(tokenizer, template_options)
    if reading is None:
        format = tools.format if tools else FAMILIES["mistral"]
        if format.call_ids == "short":
            return replace(format, _conventions=_MISTRAL_COMMON), None
        return replace(format, _conventions=UNTAUGHT), None
    if tools is None:  # Only history needs a format then, and only where the template shows no calls.
        return replace(FAMILIES["hermes"], _conventions=reading.conventions), reading.block.think
    # A prompt that opens a block which the format lacks must close it again.
    return chosen_format(reading, tools.format), tools.format.think or reading.block.think
