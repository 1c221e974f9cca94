"""From a prompt or a conversation to the ids that the model reads."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any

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

    if not tools:
        return render(items)
    probe = [{"role": "user", "content": "Hello"}]
    if render(probe, tools=list(tools)) != render(probe):
        return render([_for_template(message) for message in items], tools=list(tools))
    messages = [_as_plain_text(message) for message in items]
    system = messages.pop(0)["content"] + "\n\n" if messages[0]["role"] == "system" else ""
    return render([{"role": "system", "content": system + _describe(tools)}, *messages])


def _describe(tools: Sequence[Mapping[str, Any]]) -> str:
    lines = (json.dumps(tool.get("function", tool), ensure_ascii=False) for tool in tools)
    return _TOOL_INSTRUCTIONS.format(tools="\n".join(lines))


def _for_template(message: Message) -> Message:
    """OpenAI's messages hold arguments as JSON text and may have no content; templates expect neither."""
    if not message.get("tool_calls"):
        return message
    calls = []
    for call in message["tool_calls"]:
        if isinstance(arguments := call.get("function", {}).get("arguments"), str):
            call = {**call, "function": {**call["function"], "arguments": json.loads(arguments or "{}")}}
        calls.append(call)
    return {**message, "content": message.get("content") or "", "tool_calls": calls}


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
