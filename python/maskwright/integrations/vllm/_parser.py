"""vLLM's `Parser`, which reads a turn's tokens back through a `ChatStream`. It needs no masks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from vllm.entrypoints.generate.base.protocol import DeltaMessage, FunctionCall
from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
from vllm.parser.abstract_parser import DelegatingParser
from vllm.tool_parsers import ToolParser

from maskwright import ChatStream, CompiledGrammar, Mode

from .._serving.deltas import Delta, StopStrings, join_deltas
from ._tools import refusing
from ._turns import by_tokenizer


class NoToolParser(ToolParser):  # type: ignore[misc]
    """What our name is registered for. vLLM's `ToolParser` is given only text, so this one does no work."""


class _Reading:
    """One choice of one request."""

    def __init__(self, compiled: CompiledGrammar, request: Any) -> None:
        self.tokens: list[int] = []
        self.deltas: list[Delta] = []
        self.reasoning_tokens = 0
        self._stream = ChatStream(compiled)
        self._stops = compiled.vocabulary.stop_token_ids
        self._own_stops = set(getattr(request, "stop_token_ids", None) or ()) - set(self._stops)
        self._stop_strings = StopStrings(getattr(request, "stop", None))

    def read(self, tokens: Sequence[int], *, is_last: bool) -> list[Delta]:
        stream, deltas = self._stream, []
        self.tokens += tokens
        for token in tokens:
            if not stream.matcher.is_finished and token not in self._own_stops:
                deltas += stream.push(token)
                self.reasoning_tokens += stream.mode is Mode.REASONING
        # A turn may end without the model's stop, and until a stop the stream holds text back.
        if is_last and not stream.matcher.is_finished and any(map(stream.matcher.accept_token, self._stops)):
            deltas += stream.deltas()
        deltas = self._stop_strings.apply(deltas, is_last=is_last)
        self.deltas += deltas
        return deltas


def parser_class(underneath: Any) -> Any:
    """Ours, on top of the parser that vLLM would have made without a tool parser, if any."""
    base = underneath or DelegatingParser

    class TurnParser(base):  # type: ignore[misc, valid-type]
        reads_turns = True
        tool_parser_cls = base.tool_parser_cls or NoToolParser

        def __init__(self, tokenizer: Any, *arguments: Any, **keywords: Any) -> None:
            super().__init__(tokenizer, *arguments, **keywords)
            if self.tool_parser_cls is NoToolParser:
                self._tool_parser = None
            # None while vLLM tries the class out at start-up.
            self._turns = by_tokenizer.get(id(tokenizer))
            self._is_harmony = self.tool_parser_cls is not NoToolParser
            self._prompt: Sequence[int] = ()
            self._reading: _Reading | None = None
            self._has_streamed = False

        def set_prompt_token_ids(self, prompt_token_ids: Sequence[int]) -> None:
            super().set_prompt_token_ids(prompt_token_ids)
            self._prompt = prompt_token_ids

        def adjust_request(self, request: Any) -> Any:
            """Harmony's prompts are not rendered by `preprocess_chat`, where other turns are constrained."""
            if not (self._turns and self._is_harmony and isinstance(request, ChatCompletionRequest)):
                return super().adjust_request(request)
            with refusing():
                self._turns.constrain(request, [tool.model_dump() for tool in request.tools or ()], ())
            return request

        def _start_reading(self, request: Any) -> _Reading | None:
            # For Harmony, the Responses API has a parser and built-in tools of its own.
            if self._turns is None or (self._is_harmony and not isinstance(request, ChatCompletionRequest)):
                return None
            compiled = self._turns.grammar_of(request, self._prompt)
            return None if compiled is None else _Reading(compiled, request)

        def parse(
            self,
            model_output: str,
            request: Any,
            enable_auto_tools: bool = False,
            model_output_token_ids: Sequence[int] = (),
        ) -> Any:
            # The Responses API asks again for what it has streamed, and the calls should keep their ids.
            if self._reading is None or self._reading.tokens != list(model_output_token_ids):
                self._reading = self._start_reading(request)
                if self._reading is None:
                    return super().parse(model_output, request, enable_auto_tools, model_output_token_ids)
                self._reading.read(model_output_token_ids, is_last=True)
            whole = join_deltas(self._reading.deltas)
            calls = [FunctionCall(id=call["id"], **call["function"]) for call in whole.get("tool_calls", ())]
            return whole.get("reasoning"), whole.get("content"), calls

        def parse_delta(
            self,
            delta_text: str,
            delta_token_ids: list[int],
            request: Any,
            prompt_token_ids: list[int] | None = None,
            *,
            finished: bool,
        ) -> Any:
            if not self._has_streamed:
                self._prompt, self._has_streamed = prompt_token_ids or self._prompt, True
                self._reading = self._start_reading(request)
            if self._reading is None:
                return super().parse_delta(
                    delta_text, delta_token_ids, request, prompt_token_ids, finished=finished
                )
            delta = join_deltas(self._reading.read(delta_token_ids, is_last=finished))
            if not request.include_reasoning:
                delta.pop("reasoning", None)
            return DeltaMessage(**delta) if delta else None

        def count_reasoning_tokens(self, token_ids: Sequence[int]) -> Any:
            if self._reading is None:
                return super().count_reasoning_tokens(token_ids)
            return self._reading.reasoning_tokens

    return TurnParser
