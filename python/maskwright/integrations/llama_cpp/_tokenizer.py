"""The vocabulary and the chat template in a GGUF file."""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from maskwright import Vocabulary
from maskwright._vocabulary.table import as_token_ids
from maskwright.generation._host import Message, Tokenizer
from maskwright.tools._adapters import ChatTemplate, Source

if TYPE_CHECKING:
    from llama_cpp import Llama

# A character that is never merged with its neighbours.
_GUARD = "\x01"


def load_vocabulary(llm: Llama, *, stop_token_ids: int | Iterable[int] | None = None) -> Vocabulary:
    """The vocabulary of a `llama_cpp.Llama`. By default, every end-of-generation token is a stop token."""
    import llama_cpp

    handle, buffer = _handle(llm), ctypes.create_string_buffer(64)

    # Not `llm.detokenize`, which gives nothing for a token of over 32 bytes.
    def piece(token: int, special: bool) -> bytes:
        nonlocal buffer
        while (length := llama_cpp.llama_token_to_piece(handle, token, buffer, len(buffer), 0, special)) < 0:
            buffer = ctypes.create_string_buffer(-length)
        return buffer.raw[:length]

    texts = [piece(token, special=False) for token in range(llm.n_vocab())]
    names = {token: name for token, text in enumerate(texts) if not text and (name := piece(token, True))}
    if stop_token_ids is None:
        stop_token_ids = [token for token in range(len(texts)) if llama_cpp.llama_vocab_is_eog(handle, token)]

    # A SentencePiece model puts a space before every text. A guard takes that space, and is dropped with it.
    guarded = _tokenize(llm, _GUARD)
    guard, dropped = (_GUARD, len(guarded)) if guarded and texts[guarded[0]][:1] == b" " else ("", 0)

    def encode(text: str) -> list[int]:
        return _tokenize(llm, guard + text)[dropped:]

    vocabulary = Vocabulary(
        [names.get(token, text) for token, text in enumerate(texts)],
        stop_token_ids=as_token_ids(stop_token_ids),
        special_token_ids=names,
        encode=encode,
    )
    vocabulary._encode = encode
    return vocabulary


class LlamaTokenizer(Tokenizer):
    """`chat_template` takes the place of the file's own."""

    def __init__(
        self, llm: Llama, stop_token_ids: int | Iterable[int] | None = None, chat_template: str | None = None
    ) -> None:
        import llama_cpp

        handle, self._llm = _handle(llm), llm
        self._plain = chat_template or llm.metadata.get("tokenizer.chat_template")
        for_tools = chat_template or llm.metadata.get("tokenizer.chat_template.tool_use") or self._plain
        bos, eos = llm.token_bos(), llm.token_eos()
        variables = {
            name: llama_cpp.llama_vocab_get_text(handle, token).decode()
            for name, token in (("bos_token", bos), ("eos_token", eos))
            if token >= 0
        }
        stops = None if stop_token_ids is None else frozenset(as_token_ids(stop_token_ids))
        load = partial(load_vocabulary, weakref.proxy(llm), stop_token_ids=stops)
        super().__init__(llm, stops, load, Source(for_tools, variables, None))
        self.ends = [bos] * llama_cpp.llama_vocab_get_add_bos(handle), ()

    def encode(self, text: str) -> list[int]:
        return _tokenize(self._llm, text, special=True)

    def added_tokens(self) -> Mapping[str, bool]:
        import llama_cpp

        handle, vocabulary = _handle(self._llm), self.masker.vocabulary
        kinds = llama_cpp.LLAMA_TOKEN_ATTR_CONTROL | llama_cpp.LLAMA_TOKEN_ATTR_UNKNOWN
        kinds |= llama_cpp.LLAMA_TOKEN_ATTR_USER_DEFINED
        return {
            llama_cpp.llama_vocab_get_text(handle, it).decode(errors="replace"): vocabulary._is_special(it)
            for it in range(vocabulary.size)
            if llama_cpp.llama_vocab_get_attr(handle, it) & kinds
        }

    def render(self, messages: Sequence[Message], options: Mapping[str, Any]) -> str:
        tools = options.get("tools")
        text = options.get("chat_template") or (self._plain if not tools else None) or self.source.template
        template = ChatTemplate(str(text), {**self.source.variables, **options})
        try:
            return template.render(messages, tools)
        except Exception as error:  # A template is a program, and refuses by raising anything.
            raise ValueError(f"the chat template refuses this conversation: {error}") from error


def check_open(llm: Llama) -> None:
    """llama.cpp would crash on a model that has been freed."""
    if llm.model is None:
        raise ValueError("this model has been closed")


def _handle(llm: Llama) -> Any:
    """The model's `llama_vocab`."""
    import llama_cpp

    if not hasattr(llm, "n_vocab"):
        raise TypeError(f"expected a llama_cpp.Llama, got {type(llm).__name__}")
    check_open(llm)
    return llama_cpp.llama_model_get_vocab(llm.model)


def _tokenize(llm: Llama, text: str, special: bool = False) -> list[int]:
    """Not `llm.tokenize`, which can be replaced by one that ignores `special`."""
    check_open(llm)
    return list(llm._model.tokenize(text.encode(), False, special))
