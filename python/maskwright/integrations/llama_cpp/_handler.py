"""The chat handler: from a request's fields to a prompt and the grammar of its turn."""

from __future__ import annotations

import weakref
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from maskwright import ChatStream, Grammar
from maskwright.tools import Format
from maskwright.tools._adapters import ChatTemplate, align_reasoning, conversation_for, read_format

from .._serving.formats import served_format
from ._completion import Completion
from ._vocabulary import masker_for

if TYPE_CHECKING:
    from llama_cpp import Llama


class ChatHandler:
    """Answers `create_chat_completion` under masks: pass it as `Llama(chat_handler=...)`.

    The tool format is read off the model's chat template, unless `format` gives one. With `budget`,
    a turn with tools or a schema is steered to finish within `max_tokens` and the context. `options`
    are `Grammar.json_schema`'s keywords, for the schemas in a request.
    """

    def __init__(
        self,
        *,
        format: str | Format | None = None,
        chat_template: str | None = None,
        template_options: Mapping[str, Any] | None = None,
        budget: bool = True,
        **options: Any,
    ) -> None:
        self._format = None if format is None else read_format(format)
        self._chat_template, self._template_options = chat_template, dict(template_options or {})
        self._budget, self._options = budget, {"whitespace": "natural", **options}
        Grammar.json_schema(True, **self._options)  # A wrong option is refused now, not with every request.
        self._models: weakref.WeakKeyDictionary[Llama, tuple[ChatTemplate, Format]] = (
            weakref.WeakKeyDictionary()
        )

    def __call__(
        self,
        *,
        llama: Llama,
        messages: Sequence[Mapping[str, Any]],
        tools: Sequence[Any] | None = None,
        tool_choice: Any = None,
        response_format: Any = None,
        grammar: Any = None,
        functions: Any = None,
        max_tokens: int | None = None,
        stream: bool = False,
        **sampling: Any,
    ) -> dict[str, Any] | Iterator[dict[str, Any]]:
        if functions:
            raise ValueError("functions is OpenAI's old form; pass them as tools")
        template, format = self._read_model(llama)
        answer = self._answer(response_format, grammar)
        fields = {"tool_choice": tool_choice, "response_format": answer}
        turn = Grammar.tools(tools or [], format=format, **fields, **self._options)
        text = _render(template, *conversation_for(format, _as_text(messages), turn._tools.chat_tools))
        if (aligned := align_reasoning(format, text)) != format:
            turn = Grammar.tools(tools or [], format=aligned, **fields, **self._options)

        prompt = llama.tokenize(text.encode(), add_bos=False, special=True)
        room = llama.n_ctx() - len(prompt)
        if room <= 0:
            # The library's server knows this error by its words.
            raise ValueError(f"Requested tokens ({len(prompt)}) exceed context window of {llama.n_ctx()}")
        limit = room if max_tokens is None or max_tokens <= 0 else min(max_tokens, room)
        # Free text is as good cut off as steered, which would spend its last token on the stop.
        is_steered = self._budget and (bool(tools) or answer is not None)
        reader = ChatStream(masker_for(llama).compile(turn), max_tokens=limit if is_steered else None)
        completion = Completion(llama, prompt, reader, limit, **sampling)
        return completion.chunks() if stream else completion.whole()

    def _read_model(self, llama: Llama) -> tuple[ChatTemplate, Format]:
        if llama not in self._models:
            names = ("tokenizer.chat_template.tool_use", "tokenizer.chat_template")
            text = self._chat_template or next(filter(None, map(llama.metadata.get, names)), None)
            if text is None:
                raise ValueError("this model's file has no chat template; pass one as chat_template")
            vocabulary = masker_for(llama).vocabulary
            ids = {"bos_token": llama.token_bos(), "eos_token": llama.token_eos()}
            tokens = {name: vocabulary.token_bytes(id).decode() for name, id in ids.items() if id >= 0}
            options = tokens | self._template_options
            format = served_format(text, vocabulary, options, self._format)
            self._models[llama] = ChatTemplate(text, options), format
        return self._models[llama]

    def _answer(self, response_format: Any, grammar: Any) -> Any:
        is_dict = isinstance(response_format, Mapping)
        if is_dict and response_format.get("type") == "text":
            response_format, is_dict = None, False
        if grammar is not None:
            if response_format is not None:
                raise ValueError("pass either grammar or response_format, not both")
            return Grammar.gbnf(grammar._grammar, limits=self._options.get("limits"))
        # The library's own way to give a schema.
        if is_dict and response_format.get("type") == "json_object" and "schema" in response_format:
            return {"type": "json_schema", "json_schema": {"schema": response_format["schema"]}}
        return response_format


def _as_text(messages: Sequence[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    """Content that comes in parts, joined: most templates would print the list."""
    plain = []
    for index, message in enumerate(messages):
        if not isinstance(message, Mapping) or "role" not in message:
            raise ValueError(f"messages[{index}] must be a dict with a role")
        content = message.get("content") or ""
        if not isinstance(content, str):
            if not all(isinstance(part, Mapping) and isinstance(part.get("text"), str) for part in content):
                raise ValueError(f"messages[{index}] has content other than text, which is not supported")
            content = "\n".join(part["text"] for part in content)
        plain.append({**message, "content": content})
    return list(plain)


def _render(template: ChatTemplate, messages: Sequence[Any], tools: Sequence[Any] | None) -> str:
    try:
        return template.render(messages, tools, add_generation_prompt=True)
    except Exception as error:
        raise ValueError(f"the chat template refuses this conversation: {error}") from error
