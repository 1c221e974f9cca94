"""From a chat request's fields to the one constraint on its whole turn."""

from __future__ import annotations

import functools
import json
import weakref
from collections.abc import Mapping, Sequence
from typing import Any

from vllm.renderers.hf import resolve_chat_template
from vllm.sampling_params import StructuredOutputsParams
from vllm.utils.mistral import is_mistral_tokenizer
from vllm.v1.structured_output.request import get_structured_output_key

from maskwright import CompiledGrammar
from maskwright.tools import Format
from maskwright.tools._adapters import align_reasoning, plain, read_format

from .._serving.compiler import TURN, TURN_PREFIX, write_turn
from .._serving.formats import served_format
from ._backend import compiler_for, text_of

# Variables that vLLM gives a template, but that have no bearing on how it writes a turn.
_NOT_OPTIONS = ("add_generation_prompt", "continue_final_message", "documents", "tokenize", "tools")
# Enough of a prompt's end to hold an empty reasoning block, even spelled in pieces.
_PROMPT_END_TOKENS = 64

#: By the id of the tokenizer, which is all that every parser is given.
by_tokenizer: weakref.WeakValueDictionary[int, Turns] = weakref.WeakValueDictionary()


class Turns:
    """What the API process knows of the turns of the model behind an `OnlineRenderer`."""

    def __init__(self, renderer: Any) -> None:
        self._renderer, self._tokenizer = renderer, renderer.renderer.get_tokenizer()
        self._compiler = compiler_for(renderer.renderer.config, self._tokenizer)
        self._vocabulary = self._compiler.masker.vocabulary
        self._chosen = self._compiler.settings.tool_format
        self._derive = functools.lru_cache(maxsize=16)(self._read_template)
        # From 0.36 on, the template's settings are an object of their own.
        self._templating = getattr(renderer, "chat_template_config", renderer)
        self._format(self._templating.chat_template, self._templating.default_chat_template_kwargs or {})
        by_tokenizer[id(self._tokenizer)] = self

    def format_for(self, request: Any) -> Format:
        own = self._templating.trust_request_chat_template and getattr(request, "chat_template", None)
        variables = self._renderer.effective_chat_template_kwargs(request)
        return self._format(own or self._templating.chat_template, variables)

    def _format(self, template: str | None, variables: Mapping[str, Any]) -> Format:
        # vLLM writes these two families' prompts in code, whatever template they come with.
        if self._renderer.use_harmony:
            return read_format("harmony")
        if is_mistral_tokenizer(self._tokenizer):
            return read_format(self._chosen or "mistral")
        options = {key: it for key, it in variables.items() if it is not None and key not in _NOT_OPTIONS}
        return self._derive(template, json.dumps(options, sort_keys=True))

    def _read_template(self, template: str | None, options: str) -> Format:
        # Any list of tools picks the template for tool use, where a model has a separate one.
        text = resolve_chat_template(self._tokenizer, template, [], model_config=self._renderer.model_config)
        if text is None and self._chosen:
            return read_format(self._chosen)
        if text is None:
            raise ValueError(
                "this model has no chat template to read its tool format from; "
                "pass --chat-template, or name a tool_format in MASKWRIGHT_OPTIONS"
            )
        tokens = {name: it for name, it in self._tokenizer.special_tokens_map.items() if isinstance(it, str)}
        return served_format(text, self._vocabulary, tokens | json.loads(options), self._chosen)

    @staticmethod
    def is_shown_whole(format: Format) -> bool:
        """Whether the template itself shows tools, calls and results, so that vLLM can be left to it."""
        known = format._conventions
        return known is None or (known.shows_tools and known.shows_calls and known.shows_results)

    def constrain(self, request: Any, tools: Sequence[Any] | None, prompt: Sequence[int]) -> None:
        """Puts the turn in place of the request's own constraint, if it needs one."""
        if (text := self._turn(request, tools, prompt)) is None:
            return
        if getattr(request, "use_beam_search", False):
            raise ValueError("tool calls cannot be constrained under beam search")
        self._compiler.compile(TURN, text)  # So that a bad tool is a 400 before a stream has begun.
        constraint = StructuredOutputsParams(structural_tag=text)
        if hasattr(request, "_parser_structured_outputs"):
            request._parser_structured_outputs = constraint
            return
        request.structured_outputs = constraint
        if hasattr(request, "response_format"):
            request.response_format = None
        elif request.text is not None:
            request.text.format = None

    def grammar_of(self, request: Any, prompt: Sequence[int]) -> CompiledGrammar | None:
        """The grammar that a request's output was written under, if that was a turn.

        Some endpoints parse with another copy of the request than the one that was constrained.
        """
        tools = [plain(tool) for tool in request.tools or ()]
        text = self._turn(request, tools, prompt)
        return None if text is None else self._compiler.compile(TURN, text)

    def _turn(self, request: Any, tools: Sequence[Any] | None, prompt: Sequence[int]) -> str | None:
        constraint, answer = request.extract_structured_outputs(), None
        if constraint is not None:
            kind, text = get_structured_output_key(constraint)
            answer = kind.name, text
            if constraint.structural_tag is not None and text.startswith(TURN_PREFIX):
                return str(text)
        prompt_end = text_of(self._vocabulary, prompt[-_PROMPT_END_TOKENS:]).decode(errors="replace")
        format = align_reasoning(self.format_for(request), prompt_end)
        # A client's tag describes the whole output by itself, and beam search takes no turn.
        is_claimed = (answer and answer[0] == "STRUCTURAL_TAG") or getattr(request, "use_beam_search", False)
        if not tools and (is_claimed or not self._has_parts(format)):
            return None
        choice, parallel = plain(request.tool_choice) if tools else None, request.parallel_tool_calls
        return write_turn(format, answer, tools=tools or [], tool_choice=choice, parallel_tool_calls=parallel)

    def _has_parts(self, format: Format) -> bool:
        """Whether even a turn without calls is more than its answer."""
        if format._name == "harmony" or (format.answer is not None and any(format.answer)):
            return True
        if format.think is None or format.reasoning == "off":
            return False
        return format.reasoning is not None or self._vocabulary._find(format.think[0]) is not None
