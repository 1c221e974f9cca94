"""What the model is asked: a PROMPT, the `--messages` before it, and `--system`."""

from __future__ import annotations

import json
from argparse import Namespace
from typing import Any

from maskwright._native import dump_json

from ._files import read_file, read_source, read_values


def read_prompt(arguments: Namespace) -> str:
    return read_file("-") if arguments.prompt == "-" else arguments.prompt or ""


def read_messages(name: str) -> list[Any]:
    """Messages, lists of them or a request, one after another, so that a reply can be appended."""
    source, messages = read_source(name), []
    try:
        for value in json.loads(dump_json(read_values(name, source), None)):
            value = value.get("messages", value) if isinstance(value, dict) else value
            messages += value if isinstance(value, list) else [value]
        if not messages:
            raise ValueError("there is no message in it")
        for number, message in enumerate(messages, start=1):
            if not is_conversation([message]):
                raise ValueError(
                    f'message {number} is not an object with a "role": {json.dumps(message):.60}'
                )
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None
    return messages


def is_conversation(value: Any) -> bool:
    is_list = isinstance(value, list) and bool(value)
    return is_list and all(isinstance(it, dict) and isinstance(it.get("role"), str) for it in value)


def with_system(prompt: Any, arguments: Namespace) -> Any:
    """A user's message or a conversation, after `--system` unless it has a system message of its own."""
    messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
    if arguments.system is None or messages[0]["role"] == "system":
        return prompt
    return [{"role": "system", "content": arguments.system}, *messages]
