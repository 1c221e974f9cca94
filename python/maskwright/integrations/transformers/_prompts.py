"""From a prompt or a conversation to the ids that the model reads."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any

from maskwright.tools._declarations import CUSTOM_KEY

Message = Mapping[str, Any]
Prompt = str | Sequence[Message] | Sequence[int]

_TOOL_INSTRUCTIONS = """\
You can call these functions:
{tools}

To call one, write:
<tool_call>
{{"name": "function_name", "arguments": {{"parameter": "value"}}}}
</tool_call>"""


def has_chat_template(tokenizer: Any) -> bool:
    # The mistral-common backend has no template text: it encodes conversations in code.
    return bool(getattr(tokenizer, "chat_template", None)) or "MistralCommon" in type(tokenizer).__name__


def prompt_ids(
    tokenizer: Any,
    prompt: Prompt,
    tools: Sequence[Mapping[str, Any]] = (),
    template_options: Mapping[str, Any] | None = None,
) -> list[int]:
    items: list[Any] = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else list(prompt)
    if all(isinstance(item, int) for item in items):
        return items
    if not all(isinstance(item, Mapping) and "role" in item for item in items):
        raise TypeError(
            "a prompt is a string, a list of {'role': ..., 'content': ...} messages or a list of token ids; "
            "for a batch of prompts, use GrammarLogitsProcessor"
        )
    if not has_chat_template(tokenizer):
        if not isinstance(prompt, str):
            raise ValueError("this tokenizer has no chat template; pass the prompt as a string")
        return list(tokenizer.encode(f"{_describe(tools)}\n\n{prompt}" if tools else prompt))

    def render(messages: Sequence[Message], **options: Any) -> list[int]:
        options = {"add_generation_prompt": True, **options, **(template_options or {})}
        return list(tokenizer.apply_chat_template(messages, return_dict=True, **options)["input_ids"])

    def render_history(**options: Any) -> list[int]:
        try:
            return render([_for_template(message) for message in items], **options)
        except TypeError:  # Most templates take arguments as a dict, but DeepSeek's joins them as text.
            return render([_for_template(message, as_text=True) for message in items], **options)

    if not tools:
        return render_history()
    probe = [{"role": "user", "content": "Hello"}]
    if render(probe, tools=list(tools)) != render(probe):
        return render_history(tools=list(tools))
    messages = [_as_plain_text(message) for message in items]
    system = messages.pop(0)["content"] + "\n\n" if messages[0]["role"] == "system" else ""
    return render([{"role": "system", "content": system + _describe(tools)}, *messages])


def _describe(tools: Sequence[Mapping[str, Any]]) -> str:
    lines = (json.dumps(tool.get("function", tool), ensure_ascii=False) for tool in tools)
    return _TOOL_INSTRUCTIONS.format(tools="\n".join(lines))


def _for_template(message: Message, *, as_text: bool = False) -> Message:
    """An assistant's message in OpenAI's shape, as templates expect it.

    They need content, know only functions, and take even an empty `tool_calls` for a call.
    """
    if message["role"] != "assistant":
        return message
    adapted = {**message, "content": message.get("content") or ""}
    if calls := adapted.pop("tool_calls", None):
        adapted["tool_calls"] = [_call_for_template(call, as_text) for call in calls]
    return adapted


def _call_for_template(call: Mapping[str, Any], as_text: bool) -> Mapping[str, Any]:
    if custom := call.get("custom"):
        function = {"name": custom["name"], "arguments": {CUSTOM_KEY: custom["input"]}}
    elif not (function := call.get("function", {})):
        return call
    arguments = function.get("arguments") or {}
    if isinstance(arguments, str):
        arguments = json.loads(arguments)
    if as_text:
        arguments = json.dumps(arguments, ensure_ascii=False)
    others = {key: value for key, value in call.items() if key != "custom"}
    return {**others, "type": "function", "function": {**function, "arguments": arguments}}


def _as_plain_text(message: Message) -> Message:
    """Writes calls and their results out for a template that knows nothing of tools."""
    if message["role"] == "tool":
        return {"role": "user", "content": f"<tool_response>\n{message['content']}\n</tool_response>"}
    parts = [message.get("content") or ""]
    for call in _for_template(message).get("tool_calls") or ():
        parts.append(
            f"<tool_call>\n{json.dumps(call.get('function', call), ensure_ascii=False)}\n</tool_call>"
        )
    return {"role": message["role"], "content": "\n".join(filter(None, parts))}
