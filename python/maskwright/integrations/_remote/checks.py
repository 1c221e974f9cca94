"""Checks an answer that was written elsewhere, where less may have been enforced than was asked for."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from maskwright._block import Block
from maskwright._schema import SchemaOptions
from maskwright.generation import ShortenedError
from maskwright.generation._answer import Answer
from maskwright.tools._adapters import Description

_STRING_OR_SPACE = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"|\s+')
_SHOWN = 60


class Checker:
    """Knows which values a grammar allows. Layout and the order of keys are the server's affair."""

    def __init__(self, grammar: Block) -> None:
        self._request = request = grammar._tools.request if isinstance(grammar._tools, Description) else None
        text = request.answer if request else grammar
        self._text = text and _in_any_layout(text)
        self._inputs: dict[str, Block] = {}
        if request:
            for tool in request.tools:
                schema = (
                    None if tool.is_custom else Block._from_schema(tool.parameters, request.schema_options)
                )
                self._inputs[tool.name] = _in_any_layout(schema or tool.grammar or Block.text())

    def finish(self, answer: Answer, is_cut: bool) -> None:
        """Ends `answer`, which has its steps and its message, with a reason or with an error."""
        text, sources = "".join(step.text for step in answer.steps), [it.text for it in answer.sources]
        calls = (answer.message or {}).get("tool_calls") or []
        try:
            if self._request:
                self._check_calls(calls, sources)
            if self._text and not calls:
                _check(self._text, (answer.message["content"] or "") if answer.message else text, sources)
        except ValueError as error:
            invalid = ValueError(f"the server's answer is invalid: {error}")
            answer.error = ShortenedError(None, text, answer.max_tokens) if is_cut else invalid
        else:
            answer.finish_reason = "length" if is_cut else "tool_calls" if calls else "stop"

    def _check_calls(self, calls: Sequence[Mapping[str, Any]], sources: Sequence[str]) -> None:
        assert self._request is not None
        if not calls and self._request.choice.must_call:
            raise ValueError("it calls no tool")
        if len(calls) > 1 and not self._request.parallel:
            raise ValueError("it makes more than one call")
        for call in calls:
            called = call.get("function") or call["custom"]
            if called["name"] not in self._request.choice.names:
                raise ValueError(f"it calls {called['name']!r:.60}, which is not allowed")
            _check(self._inputs[called["name"]], called.get("arguments", called.get("input")), sources)


def _in_any_layout(grammar: Block) -> Block:
    def relaxed(argument: Any) -> Any:
        if isinstance(argument, SchemaOptions):
            return argument._replace(whitespace="flexible", key_order="any", all_fields=False)
        return argument

    return Block._from_recipe(grammar._recipe.with_arguments(relaxed), grammar._json)


def _check(grammar: Block, text: str, sources: Sequence[str]) -> None:
    if grammar._json:
        try:
            json.loads(text)
        except (ValueError, RecursionError) as error:
            raise ValueError(f"it is not JSON ({error}): {text!r:.{_SHOWN}}") from None
        # A grammar spells some strings in only one way. Numbers and repeated keys stay as they were written.
        text = _STRING_OR_SPACE.sub(lambda it: it[0].strip() and _respelled(it[0]), text)
    data = text.encode()
    if mismatch := grammar._with_quote_sources(sources)._mismatch(data):
        place = mismatch[0]
        before, after = data[max(place - _SHOWN, 0) : place], data[place : place + _SHOWN // 3]
        found = f"allow {after.decode(errors='ignore')!r}" if after else "let it end"
        raise ValueError(f"the constraint does not {found} after {before.decode(errors='ignore')!r}")


def _respelled(string: str) -> str:
    return json.dumps(json.loads(string), ensure_ascii=False) if "\\" in string else string
