"""Turns a finished message into what a chat template, or OpenAI's API, takes back."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from maskwright.tools._format.families import read_format
from maskwright.tools._format.format import Format
from maskwright.tools._prompt.writer import Call, write_calls
from maskwright.tools._request.declarations import CUSTOM_KEY
from maskwright.tools._request.fields import plain, quote

_REASONING_KEYS = ("reasoning", "reasoning_content", "thinking")


def for_history(message: Any, format: str | Format | None = None) -> dict[str, Any]:
    """`message` as the next request takes it: OpenAI's API by default, or the template of `format`.

    A format that was read off a template knows under which key that reads reasoning, in which form
    it takes arguments, and whether calls must be written into the content. Any other format gets
    what most templates take. Messages of other roles than the assistant's are only copied.
    """
    message = plain(message)
    if not isinstance(message, Mapping) or "role" not in message:
        raise TypeError(f"message must be a dict with a role, not {quote(message)}")
    if message["role"] != "assistant":
        return dict(message)
    if format is not None:
        return for_template(message, read_format(format))
    calls = [plain(call) for call in message.get("tool_calls") or ()]
    fields = _other_fields(message)
    if not calls:
        return {**fields, "content": message.get("content") or ""}
    return {**fields, "content": message.get("content"), "tool_calls": [_for_openai(call) for call in calls]}


def for_template(message: Mapping[str, Any], format: Format) -> dict[str, Any]:
    """An assistant's message for a template. Those know only functions, and take `[]` for a call."""
    conventions = format._conventions
    fields, content = _other_fields(message), message.get("content") or ""
    given = [plain(call) for call in message.get("tool_calls") or ()]
    calls = [_read_call(call) for call in given]
    reasoning = next(filter(None, map(message.get, _REASONING_KEYS)), "")
    if calls and (not conventions.shows_calls or (content and conventions.null_content)):
        content, calls = "\n".join(filter(None, [text_of(content), write_calls(format, calls)])), []
    if calls and content and reasoning and not conventions.has_room_for_all:
        content, reasoning = "", f"{reasoning}\n\n{text_of(content)}"
    if conventions.reasoning_key and (reasoning or conventions.needs_reasoning):
        fields[conventions.reasoning_key] = reasoning
    fields["content"] = None if calls and not content and conventions.null_content else content
    for call, (_, name, arguments) in zip(given, calls, strict=False):
        passed = json.dumps(arguments, ensure_ascii=False) if conventions.arguments_as_text else arguments
        others = {key: value for key, value in call.items() if key not in ("custom", "name", "arguments")}
        function = {"name": name, "arguments": passed}
        fields.setdefault("tool_calls", []).append({**others, "type": "function", "function": function})
    return fields


def text_of(content: Any) -> str:
    """A message's content as text. Parts go on lines of their own, as vLLM joins them."""
    if isinstance(content, (list, tuple)):
        return "\n".join(_text_of_part(plain(part)) for part in content)
    if content is None:
        return ""
    return content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)


def _text_of_part(part: Any) -> str:
    fields = part if isinstance(part, Mapping) else {"text": part, "type": type(part).__name__}
    text = fields.get("text", fields.get("refusal"))
    if not isinstance(text, str):
        raise ValueError(
            f"a message has a part of the type {quote(fields.get('type'))}; only text is supported"
        )
    return text


def _other_fields(message: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in message.items() if key not in (*_REASONING_KEYS, "tool_calls")}


def _read_call(call: Mapping[str, Any]) -> Call:
    id = call.get("id") or ""
    if custom := call.get("custom"):
        return id, custom["name"], {CUSTOM_KEY: custom["input"]}
    function = call.get("function") or call
    name, arguments = function.get("name", ""), function.get("arguments") or {}
    try:
        arguments = json.loads(arguments) if isinstance(arguments, str) else arguments
    except ValueError as error:
        raise ValueError(f"the arguments of the call to {quote(name)} are not whole JSON: {error}") from None
    if not isinstance(arguments, Mapping):
        raise ValueError(f"the arguments of the call to {quote(name)} are not a JSON object")
    return id, name, arguments


def _for_openai(call: Mapping[str, Any]) -> dict[str, Any]:
    function = call.get("function")
    if not function or isinstance(function.get("arguments"), str):
        return dict(call)
    arguments = json.dumps(function.get("arguments") or {}, ensure_ascii=False)
    return {**call, "type": "function", "function": {**function, "arguments": arguments}}
