"""An answer or an error, as the members of an output row. docs/cli.md describes them."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from maskwright.generation import Generation, ShortenedError

from .exact_json import loads
from .prompts import Prompt

Row = TypeVar("Row")


def answer_rows(
    rows: Iterable[Row],
    read: Callable[[Row], Prompt],
    generate_many: Callable[[Iterable[Prompt]], Iterator[Generation | Exception]],
) -> Iterator[tuple[Row, Prompt | None, dict[str, Any]]]:
    """Each row with its prompt and its members, in order. `read` raises for a row that has no prompt."""

    def with_prompt(row: Row) -> tuple[Row, Prompt | ValueError]:
        try:
            return row, read(row)
        except ValueError as error:
            return row, error

    # The model reads ahead of the rows that are given back.
    ahead, behind = itertools.tee(map(with_prompt, rows))
    answers = generate_many(prompt for _, prompt in ahead if not isinstance(prompt, ValueError))
    return (
        (row, None, members_of(it)) if isinstance(it, ValueError) else (row, it, members_of(next(answers)))
        for row, it in behind
    )


def members_of(answer: Generation | Exception) -> dict[str, Any]:
    """The row has an `error` unless its answer is whole and valid."""
    if isinstance(answer, Exception):
        # A `ValueError` is the row's own fault. Anything else, such as a lack of memory, may pass.
        return {"error": _error(answer) | ({} if isinstance(answer, ValueError) else {"temporary": True})}
    members: dict[str, Any] = {}
    try:
        value = answer.result()
    except ShortenedError as error:
        value = error.value
        members["error"] = {
            "type": type(error).__name__,
            "message": f"the answer was shortened to fit {error.max_tokens} tokens",
        }
        if value is None:
            return members | {"text": answer.text, "finish_reason": "length"}
    except Exception as error:  # A type's own validators may raise anything.
        return {"error": _error(error), "text": answer.text}
    # The model's own JSON has every digit.
    schema = answer._answer.grammar._json
    members["output"] = loads(answer.text) if schema else value
    members["finish_reason"] = answer.finish_reason
    members["fields"] = {
        pointer: {"probability": float(f"{it.probability:.4g}"), "removed": float(f"{it.removed:.4g}")}
        for pointer, it in answer.fields.items()
    }
    if answer.reasoning is not None:
        members["reasoning"] = answer.reasoning
    # Looking for quotes reads the schema again, which would cost more than all else that a row needs.
    may_quote = not schema or schema.options.documents or "x-quote" in schema.text
    if may_quote and (quotes := answer.quotes):
        members["quotes"] = {
            pointer: {"start": it.start, "end": it.end, "in": it.key} for pointer, it in quotes.items()
        }
    return members


def _error(error: Exception) -> dict[str, Any]:
    return {"type": type(error).__name__, "message": str(error)}
