"""From a chat request's fields to the one constraint on its whole turn."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import Any

from vllm.sampling_params import StructuredOutputsParams
from vllm.v1.structured_output.request import get_structured_output_key

from maskwright import CompiledGrammar
from maskwright.tools import Format
from maskwright.tools._adapters import align_reasoning, has_parts

from ..._serving.compiler import TURN, write_turn
from .._backend import compiler_for, text_of, turn_in
from .formats import Formats
from .prompts import Prompts
from .tools import tools_of

# Enough of a prompt's end to hold an empty reasoning block, even spelled in pieces.
_PROMPT_END_TOKENS = 64

#: By the id of the tokenizer, which is all that every parser is given.
by_tokenizer: weakref.WeakValueDictionary[int, Turns] = weakref.WeakValueDictionary()


class Turns:
    """What the API process knows of the turns of the model behind an `OnlineRenderer`."""

    def __init__(self, renderer: Any) -> None:
        self._renderer = renderer
        config, tokenizer = renderer.renderer.config, renderer.renderer.get_tokenizer()
        self.compiler = compiler_for(config, tokenizer)
        self.vocabulary = self.compiler.masker.vocabulary
        self._formats = Formats(renderer, self.vocabulary, self.compiler.settings.tool_format)
        self.prompts = Prompts(renderer, self._formats, self.vocabulary)
        # Without a reasoning parser or configuration, vLLM refuses a thinking budget. Masks then keep to it.
        self._caps_reasoning = not (config.reasoning_config and config.reasoning_config.enabled)
        by_tokenizer[id(tokenizer)] = self

    def constrain(self, request: Any, prompt: Sequence[int], tool_server: Any = None) -> None:
        """Puts the turn in place of the request's own constraint, if it needs one."""
        text = self._turn(request, prompt, tool_server)
        if self._thinking_budget(request) is not None and (text or not self._has_parts(request, prompt)):
            request.thinking_token_budget = None
        if text is None:
            return
        if getattr(request, "use_beam_search", False):
            raise ValueError("tool calls cannot be constrained under beam search")
        self.compiler.compile(TURN, text)  # So that a bad tool is a 400 before a stream has begun.
        if request.tools and request.tool_choice is None:
            request.tool_choice = "auto"  # Under an explicit null, vLLM would drop the calls.
        constraint = StructuredOutputsParams(structural_tag=text)
        if hasattr(request, "_parser_structured_outputs"):
            request._parser_structured_outputs = constraint
            return
        request.structured_outputs = constraint
        if hasattr(request, "response_format"):
            request.response_format = None
        elif request.text is not None:
            request.text.format = None

    def written_under(self, request: Any, prompt: Sequence[int]) -> CompiledGrammar | Format | None:
        """The turn's grammar; without masks, a format that has parts to tell apart; or None for vLLM to read.

        Some endpoints parse with another copy of the request than the one that was constrained.
        """
        if (text := self._turn(request, prompt, None)) is not None:
            return self.compiler.compile(TURN, text)
        is_theirs = self._renderer.use_harmony or request.extract_structured_outputs() is not None
        return None if is_theirs or not self._has_parts(request, prompt) else self._format(request, prompt)

    def _turn(self, request: Any, prompt: Sequence[int], tool_server: Any) -> str | None:
        constraint, answer = request.extract_structured_outputs(), None
        if text := turn_in(constraint):
            return text
        if constraint is not None:
            kind, source = get_structured_output_key(constraint)
            answer = kind.name, source
        tools, choice = tools_of(request, self._renderer, tool_server)
        budget = self._thinking_budget(request)
        # A call that is required of no tool is left for `Grammar.tools` to refuse.
        if (
            not tools
            and (choice["mode"] if isinstance(choice, dict) and "mode" in choice else choice) != "required"
        ):
            # A client's tag describes the whole output by itself, and beam search takes no turn.
            is_claimed = (answer and answer[0] == "STRUCTURAL_TAG") or getattr(
                request, "use_beam_search", False
            )
            if is_claimed or (answer is None and budget is None) or not self._has_parts(request, prompt):
                return None
            choice = None
        return write_turn(
            self._format(request, prompt),
            answer,
            tools=tools,
            tool_choice=choice,
            parallel_tool_calls=request.parallel_tool_calls,
            max_reasoning_tokens=budget,
        )

    def _thinking_budget(self, request: Any) -> int | None:
        return getattr(request, "thinking_token_budget", None) if self._caps_reasoning else None

    def _format(self, request: Any, prompt: Sequence[int]) -> Format:
        """With reasoning as the prompt leaves it. A message that is continued may have opened it long ago."""
        is_continued = self._renderer.effective_chat_template_kwargs(request).get("continue_final_message")
        end = text_of(self.vocabulary, prompt if is_continued else prompt[-_PROMPT_END_TOKENS:])
        return align_reasoning(self._formats.of(request), end.decode(errors="replace"))

    def _has_parts(self, request: Any, prompt: Sequence[int]) -> bool:
        return has_parts(self._format(request, prompt), self.vocabulary)
