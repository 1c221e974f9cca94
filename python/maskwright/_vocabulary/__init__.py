"""`Vocabulary` and its loaders. No loader imports a library whose object it was not given."""

from __future__ import annotations

import os
from collections.abc import Iterable

from maskwright import _native

from .pretrained import read_pretrained
from .table import Encode, TokenTable, as_token_ids
from .tokenizer_objects import read_tokenizer

__all__ = ["Vocabulary"]


class Vocabulary(_native.Vocabulary):
    """The bytes that each token id adds to the output, and which ids are special or stop it.

    `tokens[i]` is the bytes of id `i`, or its name if it is special (stop tokens are). `size` is
    the width of the logits, and may exceed the list. `encode` maps text to ids without adding
    anything; only `Matcher.forced_tokens` and `Matcher.draft` need it.
    """

    #: The tokenizer's `encode`, on a vocabulary that a loader made.
    _encode: Encode

    @classmethod
    def from_tokenizer(
        cls,
        tokenizer: object,
        *,
        stop_token_ids: int | Iterable[int] | None = None,
        size: int | None = None,
    ) -> Vocabulary:
        """Reads a transformers, tokenizers, tiktoken, SentencePiece or mistral-common tokenizer.

        `stop_token_ids` defaults to the tokenizer's end-of-sequence token or, where it declares
        none, to its special tokens with customary names such as `<|endoftext|>`. `size` defaults
        to the number of ids. Raises `ValueError` if tokens do not stand for fixed bytes.
        """
        return cls._from_table(read_tokenizer(tokenizer), stop_token_ids, size)

    @classmethod
    def from_pretrained(
        cls,
        name_or_path: str | os.PathLike[str],
        *,
        revision: str | None = None,
        stop_token_ids: int | Iterable[int] | None = None,
        size: int | None = None,
    ) -> Vocabulary:
        """Reads a model on the Hugging Face hub, a model's folder or a tokenizer file.

        Stop tokens come from the generation, model and tokenizer configs, and `size` from the
        model config, unless given. No weights are downloaded.
        """
        table = read_pretrained(name_or_path, revision)
        return cls._from_table(table, stop_token_ids, table.logits_width if size is None else size)

    @classmethod
    def _from_table(
        cls, table: TokenTable, stop_token_ids: int | Iterable[int] | None, size: int | None
    ) -> Vocabulary:
        stop = table.default_stop_ids() if stop_token_ids is None else as_token_ids(stop_token_ids)
        if size is not None:
            table.drop_unreachable(size)
        vocabulary = cls(
            table.tokens,
            stop_token_ids=stop,
            special_token_ids=sorted(table.special),
            size=size,
            encode=table.encode,
        )
        vocabulary._encode = table.encode
        return vocabulary
