"""One choice's tokens as deltas, under the request's settings for where and how an output ends."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

from maskwright import ChatStream, CompiledGrammar, Mode, Vocabulary
from maskwright.tools import Format
from maskwright.tools._adapters import Delta, StopStrings, has_open_call, join_deltas, push_forced

from .._backend import text_of
from .plain import PlainTurn


class Reading:
    """`rules` are the grammar of a turn that was masked, or the format of one that was not."""

    def __init__(
        self, rules: CompiledGrammar | Format, vocabulary: Vocabulary, tokenizer: Any, request: Any
    ) -> None:
        self.tokens: list[int] = []
        self.reasoning_tokens = 0
        self._vocabulary, self._tokenizer, self._request = vocabulary, tokenizer, request
        self._deltas: list[Delta] = []
        self._stream = ChatStream(rules) if isinstance(rules, CompiledGrammar) else None
        # After a masked turn, this takes what `ignore_eos` lets the model add.
        self._plain = PlainTurn(rules) if isinstance(rules, Format) else PlainTurn()
        self._own_stops = set(getattr(request, "stop_token_ids", None) or ())
        self._stops = self._own_stops.union(vocabulary.stop_token_ids)
        self._keeps_stop = request.include_stop_str_in_output
        self._stop_strings = StopStrings(request.stop, keep=self._keeps_stop)
        #: The index of the custom tool's call that is being written.
        self._custom: int | None = None

    def read(self, tokens: Sequence[int], *, is_last: bool) -> list[Delta]:
        deltas: list[Delta] = []
        for count, token in enumerate(tokens, start=1):
            self.tokens.append(token)
            found = self._push(token, ends=is_last and count == len(tokens))
            # vLLM looks for stop strings only past `min_tokens`.
            is_early = len(self.tokens) <= getattr(self._request, "min_tokens", 0)
            deltas += found if is_early else self._stop_strings.apply(found, is_last=False)
        if is_last:
            rest = self._end_turn() + self._plain.push(b"", is_last=True)
            deltas += self._stop_strings.apply(rest, is_last=True)
        self._deltas += deltas
        return deltas

    def message(self) -> Delta:
        """All deltas as one. A call that a stop string has cut is left out: no client expects one there."""
        whole = join_deltas(self._deltas)
        if self._stream is not None and has_open_call(self._stream) and self._request.stop:
            text, stop = text_of(self._vocabulary, self.tokens).decode(errors="replace"), self._request.stop
            if any(it in text for it in ([stop] if isinstance(stop, str) else stop)):
                whole["tool_calls"] = [
                    it for it in whole.get("tool_calls", ()) if is_whole(it["function"]["arguments"])
                ]
        return whole

    def _push(self, token: int, ends: bool) -> list[Delta]:
        stream = self._stream
        if token in self._stops:
            deltas = self._end_turn(token)
            return deltas if ends and not self._keeps_stop else deltas + self._push_text(token)
        if stream is None or stream.matcher.is_finished:
            return self._push_text(token)
        deltas = push_forced(stream, token)
        self.reasoning_tokens += stream.mode is Mode.REASONING
        return self._as_functions(deltas)

    def _push_text(self, token: int) -> list[Delta]:
        data = self._vocabulary.token_bytes(token)
        if self._vocabulary._is_special(token) and not self._plain.is_in_marker(data):
            skips = self._request.skip_special_tokens is not False
            data = self._tokenizer.decode([token], skip_special_tokens=skips).encode()
        deltas = self._plain.push(data)
        self.reasoning_tokens += self._plain.is_reasoning
        return deltas

    def _end_turn(self, stop: int | None = None) -> list[Delta]:
        """A turn may end without the model's stop, and until a stop the stream holds text back."""
        stream, stops = self._stream, self._vocabulary.stop_token_ids
        if stream is None or stream.matcher.is_finished:
            return []
        for token in [stop] if stop in stops else stops:
            if token is not None and stream.matcher.accept_token(token):
                return self._as_functions(stream.deltas())
        return []

    def _as_functions(self, deltas: list[Delta]) -> list[Delta]:
        """vLLM knows a custom tool as a function of one string, and unwraps that for the client."""
        passed: list[Delta] = []
        for delta in deltas:
            (call,) = delta.get("tool_calls", [{}])
            if call.get("index") != self._custom:
                passed += self._close_custom()
            if (custom := call.get("custom")) is None:
                passed.append(delta)
            elif "name" in custom:
                self._custom, function = call["index"], {"name": custom["name"], "arguments": '{"input": "'}
                call = {"index": call["index"], "id": call["id"], "type": "function", "function": function}
                passed.append({"tool_calls": [call]})
            else:
                passed.append(
                    _arguments(call["index"], json.dumps(custom["input"], ensure_ascii=False)[1:-1])
                )
        return (
            passed
            if self._stream is not None and has_open_call(self._stream)
            else passed + self._close_custom()
        )

    def _close_custom(self) -> list[Delta]:
        index, self._custom = self._custom, None
        return [] if index is None else [_arguments(index, '"}')]


def _arguments(index: int, text: str) -> Delta:
    return {"tool_calls": [{"index": index, "function": {"arguments": text}}]}


def is_whole(arguments: str) -> bool:
    """Masks allow only a valid object, so one that parses has not been cut."""
    try:
        json.loads(arguments, parse_int=str)
    except ValueError:
        return False
    return True
