"""vLLM's `Parser`, which gives an output's tokens to a `Reading`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from vllm.entrypoints.generate.base.protocol import DeltaMessage, FunctionCall
from vllm.parser.abstract_parser import DelegatingParser
from vllm.tool_parsers import ToolParser

from maskwright.tools._adapters import join_deltas

from .._backend import turn_in
from .reading import Reading
from .turns import by_tokenizer


class NoToolParser(ToolParser):  # type: ignore[misc]
    """What our name is registered for. vLLM's `ToolParser` is given only text, so this one does no work."""


def parser_class(underneath: Any) -> Any:
    """Ours, on top of the parser that vLLM would have made without a tool parser, if any.

    For Harmony, the Responses API calls only the parser underneath, which reads what our masks allow.
    """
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
            self._prompt: Sequence[int] = ()
            self._reading: Reading | None = None
            self._has_streamed = False

        def set_prompt_token_ids(self, prompt_token_ids: Sequence[int]) -> None:
            super().set_prompt_token_ids(prompt_token_ids)
            self._prompt = prompt_token_ids

        def adjust_request(self, request: Any) -> Any:
            return (
                request if turn_in(request.extract_structured_outputs()) else super().adjust_request(request)
            )

        def _start_reading(self, request: Any) -> Reading | None:
            if self._turns is None or (rules := self._turns.written_under(request, self._prompt)) is None:
                return None
            return Reading(rules, self._turns.vocabulary, self.model_tokenizer, request)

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
            whole = self._reading.message()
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
