"""What the model reads of a row."""

from __future__ import annotations

import datetime
import functools
from collections.abc import Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from .exact_json import dumps

#: A text, a record of several columns, or a conversation.
Prompt = str | dict[str, str] | list[Any]

MAIN_COLUMNS = ("messages", "prompt", "text")
#: Stands for a cell of a table that has no value in Python, such as a picture's bytes.
UNREADABLE = "(unreadable)"


class Selection(NamedTuple):
    id: str | None
    #: The columns that the model reads, and the one among them that is the row's text.
    read: list[str]
    main: str | None


def plain_name(name: str) -> str:
    """A column's name, however its header was typed."""
    return " ".join(name.split()).casefold()


@functools.lru_cache(maxsize=64)
def select(names: tuple[str, ...], wanted: tuple[str, ...] = ()) -> Selection:
    """The `wanted` columns, or a conversation alone, or else every column but the `id`."""
    known = {plain_name(name): name for name in reversed(names)} | {name: name for name in names}
    if wanted:
        read = [known.get(name, known.get(plain_name(name), name)) for name in wanted]
        if missing := [name for name in read if name not in names]:
            raise ValueError(f"there is no column {missing[0]!r}; the columns are {', '.join(names):.300}")
        return Selection(known.get("id"), read, read[0] if len(read) == 1 else None)
    main = next((known[name] for name in MAIN_COLUMNS if name in known), None)
    read = [known["messages"]] if "messages" in known else [it for it in names if it != known.get("id")]
    return Selection(known.get("id"), read, main)


def prompt_of(row: Any, has_instruction: bool, wanted: Sequence[str] = ()) -> Prompt:
    if not isinstance(row, dict):
        return _main(row)
    _, read, main = select(tuple(row), tuple(wanted))
    if main is None and not has_instruction and not wanted:
        raise ValueError(
            f'the row has no "prompt", "text" or "messages", but {", ".join(row):.200}; '
            "name the column to read, or give an instruction"
        )
    if main is not None:
        text = _main(row[main])
        if len(read) == 1:
            return text
    record = {name: as_text(row[name]) for name in read if row[name] not in (None, "")}
    if not record:
        raise ValueError("the row is empty")
    return record


def _main(value: Any) -> Prompt:
    if value is None or (isinstance(value, str) and not value.strip()):
        raise ValueError("the text is empty")
    if value is UNREADABLE:
        raise ValueError("the text cannot be read")
    if not isinstance(value, (list, dict)):
        return as_text(value)
    if not is_conversation(value):
        raise ValueError(f"expected text or a list of messages, got {dumps(value):.60}")
    return list(value)


def is_conversation(value: Any) -> bool:
    is_list = isinstance(value, list) and bool(value)
    return is_list and all(isinstance(it, dict) and isinstance(it.get("role"), str) for it in value)


def as_text(value: Any) -> str:
    is_plain = isinstance(value, (str, Decimal, datetime.date, datetime.time, datetime.timedelta))
    return str(value) if is_plain else dumps(value)
