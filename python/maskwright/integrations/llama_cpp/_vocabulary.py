"""The vocabulary of a `llama_cpp.Llama`, and the masker that is kept for it."""

from __future__ import annotations

import ctypes
import weakref
from typing import TYPE_CHECKING

from maskwright import Masker, Vocabulary

if TYPE_CHECKING:
    from llama_cpp import Llama

_maskers: weakref.WeakKeyDictionary[Llama, Masker] = weakref.WeakKeyDictionary()


def load_vocabulary(llm: Llama) -> Vocabulary:
    """The vocabulary of a `llama_cpp.Llama`. Every end-of-generation token is a stop token."""
    import llama_cpp

    if llm.model is None:
        raise ValueError("this model has been closed")
    handle = llama_cpp.llama_model_get_vocab(llm.model)
    buffer = ctypes.create_string_buffer(64)

    # Not `llm.detokenize`, which gives nothing for a token of over 32 bytes.
    def piece(token: int, special: bool) -> bytes:
        nonlocal buffer
        while (length := llama_cpp.llama_token_to_piece(handle, token, buffer, len(buffer), 0, special)) < 0:
            buffer = ctypes.create_string_buffer(-length)
        return buffer.raw[:length]

    texts = [piece(token, special=False) for token in range(llm.n_vocab())]
    names = {token: name for token, text in enumerate(texts) if not text and (name := piece(token, True))}
    return Vocabulary(
        [names.get(token, text) for token, text in enumerate(texts)],
        stop_token_ids=[token for token in range(len(texts)) if llama_cpp.llama_vocab_is_eog(handle, token)],
        special_token_ids=names,
    )


def masker_for(llm: Llama) -> Masker:
    if llm not in _maskers:
        _maskers[llm] = Masker(load_vocabulary(llm))
    return _maskers[llm]
