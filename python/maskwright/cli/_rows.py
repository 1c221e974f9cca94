"""The rows of a bulk run's input: JSON Lines, with a prompt on each line."""

from __future__ import annotations

import hashlib
import json
from dataclasses import dataclass
from typing import Any, NoReturn

from ._conversation import is_conversation
from ._files import read_source

_TEXT_KEYS = ("prompt", "text")


@dataclass(frozen=True)
class Row:
    number: int  # Counted from 1, without blank lines.
    digest: str
    id: Any
    #: A user's message, a conversation, or what is wrong with the row.
    prompt: str | list[Any] | ValueError


def digest(value: Any) -> str:
    """The same for every spelling of a JSON value. Stored rows hold it, so it must never change."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:16]


def read_rows(name: str, instruction: str) -> list[Row]:
    """A line that cannot be used is a row too, so that its error gets its place in the output."""
    # Files that were joined keep their byte-order marks.
    lines = [line.strip("\ufeff \t") for line in read_source(name).split("\n")]
    numbered = [(number, line) for number, line in enumerate(lines, start=1) if line.strip()]
    first = numbered[0][1] if numbered else ""
    if first == "{" or (first.startswith("[") and not is_conversation(_parsed(first))):
        raise ValueError(f"{name} is not JSON Lines, which has one whole value on each line; try jq -c '.[]'")
    rows = []
    for number, (line_number, line) in enumerate(numbered, start=1):
        value = _parsed(line)
        prompt = value if isinstance(value, ValueError) else _prompt_of(value, instruction)
        if isinstance(prompt, ValueError):
            prompt = ValueError(f"line {line_number}: {prompt}")
        given_id = value.get("id") if isinstance(value, dict) else None
        rows.append(Row(number, digest(line if isinstance(value, ValueError) else value), given_id, prompt))
    if rows and all(isinstance(row.prompt, ValueError) for row in rows):
        raise ValueError(f"{name} has no row that can be used: {rows[0].prompt}")
    return rows


def _parsed(line: str) -> Any:
    def refuse(constant: str) -> NoReturn:
        raise ValueError(f"{constant} is not a JSON number")

    try:
        return json.loads(line, parse_constant=refuse)
    except json.JSONDecodeError as error:
        return ValueError(f"column {error.colno}: not valid JSON: {error.msg}")
    except (ValueError, RecursionError) as error:
        return ValueError(f"not valid JSON: {error}")


def _prompt_of(value: Any, instruction: str) -> str | list[Any] | ValueError:
    if isinstance(value, dict):
        key = next((key for key in ("messages", *_TEXT_KEYS) if key in value), None)
        if key is None and not instruction:
            return ValueError(
                'the row has no "prompt", "text" or "messages"; with a PROMPT, any record will do'
            )
        value = json.dumps(value, ensure_ascii=False) if key is None else value[key]
    if is_conversation(value):
        if not instruction:
            return list(value)
        return ValueError("a PROMPT cannot go before a conversation; give it with --system")
    if not isinstance(value, str) or not value.strip():
        return ValueError(f"expected text or a list of messages, got {json.dumps(value):.60}")
    return f"{instruction}\n\n{value}" if instruction else value
