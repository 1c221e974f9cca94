"""A prompt as messages of plain text, with what all prompts of a run share at its start."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from maskwright.tools._adapters import plain, text_of

from .._host import Message

Prompt = str | Mapping[str, Any] | Sequence[Message] | Sequence[int]


class Source(NamedTuple):
    """A text that quotes may come from. `key` is its message's index, or its name in a record."""

    text: str
    key: int | str | None


def read_prompt(prompt: Prompt) -> tuple[list[Any], list[Source]]:
    """Token ids, or messages whose content is one string with the texts that users and tools wrote."""
    if isinstance(prompt, Mapping):
        sources = [Source(text_of(value), name) for name, value in prompt.items()]
        return read_prompt("\n".join(f"{name}: {text}" for text, name in sources))[0], sources
    if isinstance(prompt, str):
        prompt = [{"role": "user", "content": prompt}]
    if not isinstance(prompt, Iterable):
        kind = type(prompt).__name__
        raise TypeError(f"a prompt is a string, a record, a list of messages or of token ids, not {kind}")
    items: list[Any] = list(prompt)
    if not items:
        raise ValueError("the prompt is empty")
    if all(hasattr(item, "__index__") for item in items):
        return list(map(int, items)), []
    messages = [_read_message(plain(item), index) for index, item in enumerate(items)]
    theirs = (pair for pair in enumerate(messages) if pair[1]["role"] in ("user", "tool"))
    return messages, [Source(message["content"], index) for index, message in theirs]


def _read_message(message: Any, index: int) -> Message:
    if not isinstance(message, Mapping) or "role" not in message:
        raise TypeError(
            "a prompt is a string, a list of {'role': ..., 'content': ...} messages or a list of token ids; "
            "for a batch of prompts, use generate_many"
        )
    try:
        content = text_of(message.get("content"))
        content.encode()
    except UnicodeEncodeError as error:
        fault = f"half of a surrogate pair, {error.object[error.start]!a}, at character {error.start}"
        raise ValueError(f"message {index} of the prompt is not valid text: it has {fault}") from None
    except ValueError as error:
        raise ValueError(f"message {index} of the prompt: {error}") from None
    return {**message, "content": content}


def laid_out(
    messages: Sequence[Message], instructions: str, examples: Sequence[tuple[str, str]], has_system: bool
) -> list[Message]:
    """The conversation's own system message with `instructions`, the examples as turns, and then the rest.

    For a template without a system role, that message goes before the first user's text.
    """
    leads = messages[0]["role"] in ("system", "developer")
    head, rest = (messages[0], messages[1:]) if leads else ({"role": "system", "content": ""}, messages)
    turns: list[Message] = []
    for text, answer in examples:
        turns += {"role": "user", "content": text}, {"role": "assistant", "content": answer}
    turns += rest
    system = paragraphs(head["content"], instructions)
    if not system and not leads:
        return turns
    if has_system:
        return [{**head, "content": system}, *turns]
    if turns and turns[0]["role"] == "user":
        return [{**turns[0], "content": paragraphs(system, turns[0]["content"])}, *turns[1:]]
    return [{"role": "user", "content": system}, *turns]


def paragraphs(*texts: str | None) -> str:
    return "\n\n".join(filter(None, texts))
