"""Examples, as the masks would have the model write them."""

from __future__ import annotations

import json
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

from maskwright import Grammar

from .._outline import Keywords, Outline
from ._messages import read_prompt


def written_examples(examples: Iterable[tuple[Any, Any]], grammar: Grammar) -> list[tuple[str, str]]:
    """Each example's text and its answer, which is checked. Its quotes come from its own text."""
    written, source = [], grammar._json
    outline = Outline(source.outline()) if source else None
    for index, example in enumerate(examples):
        place = f"examples[{index}]"
        if (
            not isinstance(example, (tuple, list))
            or len(example) != 2
            or not isinstance(example[0], (str, dict))
        ):
            raise TypeError(f"{place} must be a pair of a text and its answer, not {example!r:.60}")
        if grammar._tools:
            raise ValueError("examples cannot show tool calls; give those as earlier turns of the prompt")
        [message], sources = read_prompt(example[0])
        answer = example[1]
        if source and outline:
            separators = (",", ":") if source.options.whitespace == "compact" else (", ", ": ")
            answer = _Writer(outline, separators).json(answer, outline.cases_at(()))
        elif not isinstance(answer, str):
            raise TypeError(f"{place}: this constraint's answers are strings, not {type(answer).__name__}")
        own = (
            grammar._with_quote_sources([it.text for it in sources]) if grammar._has_open_quotes else grammar
        )
        if (mismatch := own._mismatch(answer)) is not None:
            good, bad = (
                it.decode(errors="ignore")
                for it in (answer.encode()[: mismatch[0]], answer.encode()[mismatch[0] :])
            )
            fault = f"{bad[:40]!r} cannot follow {good[-60:]!r}" if bad else f"{good[-60:]!r} is not complete"
            raise ValueError(f"{place} does not satisfy the constraint: {fault}")
        written.append((message["content"], answer))
    return written


class _Writer:
    def __init__(self, outline: Outline, separators: tuple[str, str]) -> None:
        self._outline, (self._comma, self._colon) = outline, separators

    def json(self, value: Any, cases: list[Keywords]) -> str:
        """With keys in the schema's order, and the defaults of fields that the model has to write."""
        if isinstance(value, Decimal):
            return f"{value:f}"
        if isinstance(value, (list, tuple)):
            items = (self.json(it, self._outline.members(cases, n)) for n, it in enumerate(value))
            return f"[{self._comma.join(items)}]"
        if isinstance(value, dict):
            case = max(cases, key=lambda it: self._likeness(value, it), default={})
            declared = {key: self._outline.merged(it) for key, it in case.get("properties", {}).items()}
            due = {
                key: it["default"]
                for key, it in declared.items()
                if "default" in it and key in case.get("required", ())
            }
            value = due | {
                key if isinstance(key, str) else self.json(key, []).strip('"'): it
                for key, it in value.items()
            }
            members = (
                self.json(key, []) + self._colon + self.json(value[key], self._outline.members([case], key))
                for key in declared | value
                if key in value
            )
            return f"{{{self._comma.join(members)}}}"
        if value is None or type(value) in (str, int, float, bool):
            return json.dumps(value, ensure_ascii=False)
        from pydantic_core import to_jsonable_python

        return self.json(to_jsonable_python(value, by_alias=True), cases)

    def _likeness(self, value: dict[str, Any], case: Keywords) -> tuple[int, bool]:
        """Of a union's cases, the object belongs to the one that has most of its keys and constants."""
        declared = case.get("properties", {})
        constants = (
            self._outline.merged(declared[key]).get("const", value[key]) == value[key]
            for key in value
            if key in declared
        )
        return sum(1 if agrees else -len(value) for agrees in constants), "additionalProperties" in case
