"""What the model reads of a row."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from .exact_json import dumps

#: A text, a record of several columns, or a conversation.
Prompt = str | dict[str, str] | list[Any]

_TEXT_COLUMNS = ("prompt", "text")


def is_conversation(value: Any) -> bool:
    is_list = isinstance(value, list) and bool(value)
    return is_list and all(isinstance(it, dict) and isinstance(it.get("role"), str) for it in value)


def columns_read(names: Iterable[str]) -> list[str]:
    """A conversation stands alone. Otherwise the model reads every column but the `id`."""
    names = [name for name in names if name != "id"]
    return ["messages"] if "messages" in names else names


def prompt_of(row: Any, has_instruction: bool) -> Prompt:
    if isinstance(row, dict):
        names = columns_read(row)
        main = next((name for name in names if name in ("messages", *_TEXT_COLUMNS)), None)
        if main is None and not has_instruction:
            raise ValueError(
                'the row has no "prompt", "text" or "messages"; with a PROMPT, any record will do'
            )
        if main is not None:
            text = prompt_of(row[main], has_instruction=False)
            if len(names) == 1:
                return text
        record = {name: as_text(row[name]) for name in names if row[name] not in (None, "")}
        if not record:
            raise ValueError("the row is empty")
        return record
    if is_conversation(row) or (isinstance(row, str) and row.strip()):
        prompt: Prompt = row
        return prompt
    raise ValueError(f"expected text or a list of messages, got {dumps(row):.60}")


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else dumps(value)
