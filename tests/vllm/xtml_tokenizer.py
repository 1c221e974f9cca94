"""Stands in for the encoder in Kimi K3's checkpoint. It writes the format that vLLM's parser for K3 reads."""

import json

from transformers import PreTrainedTokenizerFast

_TYPES = {str: "string", bool: "boolean", int: "number", float: "number", dict: "object", list: "array"}


def _opening(name, **attributes):
    return f"<|open|>{name}" + "".join(f' {key}="{it}"' for key, it in attributes.items()) + "<|sep|>"


def _element(name, body, **attributes):
    return f"{_opening(name, **attributes)}{body}<|close|>{name}<|sep|>"


def _call(index, function):
    arguments = "".join(
        _element(
            "argument",
            it if isinstance(it, str) else json.dumps(it),
            key=key,
            type=_TYPES.get(type(it), "null"),
        )
        for key, it in function["arguments"].items()
    )
    return _element("call", arguments, tool=function["name"], index=index)


def _message(message, thinking):
    body = message.get("content") or ""
    body = body if isinstance(body, str) else "".join(part["text"] for part in body)
    if message["role"] == "assistant":
        calls = "".join(_call(n, it["function"]) for n, it in enumerate(message.get("tool_calls") or (), 1))
        thought = _element("think", message.get("reasoning_content") or "") if thinking else ""
        body = thought + _element("response", body) + (calls and _element("tools", calls))
    return _element("message", body, role=message["role"]) + "<|end_of_msg|>"


class Tokenizer(PreTrainedTokenizerFast):
    def apply_chat_template(self, conversation, tools=None, add_generation_prompt=True, thinking=True, **_):
        declared = [{"role": "system", "content": json.dumps(tools)}] if tools else []
        text = "".join(_message(message, thinking) for message in [*declared, *conversation])
        if add_generation_prompt:
            text += _opening("message", role="assistant") + _opening("think" if thinking else "response")
        return self.encode(text, add_special_tokens=False)
