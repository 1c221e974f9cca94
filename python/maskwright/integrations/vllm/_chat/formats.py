"""The tool format of the served model, from whatever vLLM writes its prompts with."""

from __future__ import annotations

import functools
import json
from collections.abc import Mapping, Sequence
from typing import Any

from vllm.renderers import ChatParams
from vllm.renderers.hf import HfRenderer, resolve_chat_template
from vllm.utils.mistral import is_mistral_tokenizer

from maskwright import Vocabulary
from maskwright.tools import Format
from maskwright.tools._adapters import format_for, mistral_format, read_format

from .._backend import text_of

# Variables that vLLM gives a template, but that have no bearing on how it writes a turn.
_NOT_OPTIONS = ("add_generation_prompt", "continue_final_message", "documents", "tokenize", "tools")


class Formats:
    """A request may bring template options, or a template, and so have a format of its own."""

    def __init__(self, renderer: Any, vocabulary: Vocabulary, chosen: str | None) -> None:
        self._renderer, self._tokenizer = renderer, renderer.renderer.get_tokenizer()
        self._vocabulary, self._chosen = vocabulary, chosen
        self.is_jinja = isinstance(renderer.renderer, HfRenderer)
        self._derive = functools.lru_cache(maxsize=16)(self._read)
        # From 0.36 on, the template's settings are an object of their own.
        self._templating = getattr(renderer, "chat_template_config", renderer)
        self._format(self._templating.chat_template, self._templating.default_chat_template_kwargs or {})

    def of(self, request: Any) -> Format:
        own = self._templating.trust_request_chat_template and getattr(request, "chat_template", None)
        variables = self._renderer.effective_chat_template_kwargs(request)
        return self._format(own or self._templating.chat_template, variables)

    def template(self, given: str | None = None) -> str | None:
        """The Jinja text, or None where vLLM writes prompts in code."""
        if not self.is_jinja:
            return None
        given = given or self._templating.chat_template
        # Any list of tools picks the template for tool use, where a model has a separate one.
        text = resolve_chat_template(self._tokenizer, given, [], model_config=self._renderer.model_config)
        return text and str(text)

    def render(
        self, messages: Sequence[Any], tools: Sequence[Any] | None, **variables: Any
    ) -> str | list[int]:
        """A prompt from a renderer in code, which may give tokens even when it is asked for text."""
        params = ChatParams(chat_template_kwargs={**variables, "tools": tools, "tokenize": False})
        _, prompt = self._renderer.renderer.render_messages(list(messages), params)
        return prompt.get("prompt_token_ids") or prompt["prompt"]  # type: ignore[no-any-return]

    def _format(self, template: str | None, variables: Mapping[str, Any]) -> Format:
        # These two libraries refuse the made-up conversations that a format is derived from.
        if self._renderer.use_harmony:
            return read_format("harmony")
        if is_mistral_tokenizer(self._tokenizer):
            return read_format(self._chosen) if self._chosen else mistral_format(self._vocabulary)
        options = {key: it for key, it in variables.items() if it is not None and key not in _NOT_OPTIONS}
        return self._derive(template, json.dumps(options, sort_keys=True))

    def _read(self, template: str | None, options: str) -> Format:
        if not self.is_jinja:
            return format_for(self._render_text, self._vocabulary, json.loads(options), self._chosen)
        text = self.template(template)
        if text is None and self._chosen:
            return read_format(self._chosen)
        if text is None:
            raise ValueError(
                "this model has no chat template to read its tool format from; "
                "pass --chat-template, or name a tool_format in MASKWRIGHT_OPTIONS"
            )
        tokens = {name: it for name, it in self._tokenizer.special_tokens_map.items() if isinstance(it, str)}
        return format_for(text, self._vocabulary, tokens | json.loads(options), self._chosen)

    def _render_text(self, messages: Sequence[Any], tools: Sequence[Any] | None, **variables: Any) -> str:
        prompt = self.render(messages, tools, **variables)
        return (
            prompt if isinstance(prompt, str) else text_of(self._vocabulary, prompt).decode(errors="replace")
        )
