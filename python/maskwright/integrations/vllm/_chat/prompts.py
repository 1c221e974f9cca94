"""What vLLM's renderer is given, so that its prompt teaches the format and a tool's text stays text.

A tool's description, its result and the arguments of an earlier call may hold the name of a control token,
such as `<|im_end|>`, which would forge a turn. Each such name is cut before rendering, and the pieces are
encoded apart. The text of other messages is the client's to write, as with any parser.
"""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from typing import Any

from vllm.utils.mistral import is_mistral_tokenizer

from maskwright import Vocabulary
from maskwright.generation._cuts import CUT, control_names, encode_cut, with_cuts
from maskwright.tools._adapters import conversation_for, is_shown_whole, plain

from .formats import Formats


class Prompts:
    def __init__(self, renderer: Any, formats: Formats, vocabulary: Vocabulary) -> None:
        self._renderer, self._formats, self._vocabulary = renderer, formats, vocabulary
        self._tokenizer = tokenizer = renderer.renderer.get_tokenizer()
        self._names = None
        if self._renders_text():
            added = {name: vocabulary._is_special(id) for name, id in tokenizer.get_added_vocab().items()}
            self._names = control_names(added, formats.template() or "".join(added))
            self._their_tokenize = renderer.renderer.tokenize_prompts_async
            renderer.renderer.tokenize_prompts_async = self._tokenize

    def conversation(self, request: Any, messages: Sequence[Any], tools: Any) -> tuple[Sequence[Any], Any]:
        if self._names and not self._renderer.effective_chat_template_kwargs(request).get("tokenize"):
            messages, tools = list(map(self._with_cuts, messages)), with_cuts(tools, self._names)
        format = self._formats.of(request)
        return (messages, tools) if is_shown_whole(format) else conversation_for(format, messages, tools)

    def _renders_text(self) -> bool:
        """A renderer that gives tokens keeps text and control tokens apart by itself."""
        renderer = self._renderer
        if renderer.use_harmony or is_mistral_tokenizer(self._tokenizer):
            return False
        if self._formats.is_jinja:
            return not renderer.model_config.enable_prompt_embeds
        return isinstance(self._formats.render([{"role": "user", "content": "Hi"}], None), str)

    def _with_cuts(self, message: Any) -> Any:
        message = plain(message)
        key = "content" if message.get("role") == "tool" else "tool_calls"
        value = message.get(key)
        if not value or self._names is None:
            return message
        # Pydantic may have left a list as an iterator.
        return {**message, key: with_cuts(value if isinstance(value, str) else list(value), self._names)}

    async def _tokenize(self, prompts: Sequence[Any], params: Any, *more: Any, **keywords: Any) -> Any:
        prompts = [
            await asyncio.to_thread(self._encode, it, params) if CUT in (it.get("prompt") or "") else it
            for it in prompts
        ]
        return await self._their_tokenize(prompts, params, *more, **keywords)

    def _encode(self, prompt: Any, params: Any) -> Any:
        def encode(text: str, with_ends: bool = False) -> list[int]:
            return list(self._tokenizer.encode(text, add_special_tokens=with_ends))

        assert self._names is not None
        whole = {**prompt, "prompt": prompt["prompt"].replace(CUT, "")}
        params.apply_pre_tokenization(self._tokenizer, dict(whole))  # It refuses a text that is too long.
        ids = encode_cut(prompt["prompt"], self._names, encode, self._vocabulary._encode)
        return {**whole, "prompt_token_ids": encode("", params.add_special_tokens) + ids}
