"""Tokenizer objects, recognized by their classes' names so that no library has to be imported."""

from __future__ import annotations

import functools
import os
from collections.abc import Mapping
from typing import Any

from .table import TokenTable, as_token_ids, unmappable
from .tokenizer_json import read_tokenizer_json

# Where transformers, its processors, mistral-common and mlx-lm keep the tokenizer that they wrap.
_WRAPPED = ("backend_tokenizer", "instruct_tokenizer", "tokenizer", "_tokenizer", "model", "_model")
_MAX_WRAPPERS = 5

# Protocol buffers merge when concatenated. This one is
# `normalizer_spec { add_dummy_prefix: false  remove_extra_whitespaces: false }`.
_KEEP_SPACES_AS_WRITTEN = bytes([0x1A, 4, 0x18, 0, 0x20, 0])


def read_tokenizer(tokenizer: object) -> TokenTable:
    if isinstance(tokenizer, (str, os.PathLike)):
        raise TypeError("expected a tokenizer object; use Vocabulary.from_pretrained for a name or a path")
    table = _read(tokenizer, _MAX_WRAPPERS)
    if table is None:
        raise TypeError(
            "expected a transformers, tokenizers, tiktoken, SentencePiece or mistral-common tokenizer, "
            f"got {type(tokenizer).__name__}"
        )
    return table


def _read(tokenizer: Any, depth: int) -> TokenTable | None:
    classes = {(base.__module__.partition(".")[0], base.__name__) for base in type(tokenizer).__mro__}
    if ("tiktoken", "Encoding") in classes:
        return _read_tiktoken(tokenizer)
    if ("tokenizers", "Tokenizer") in classes or ("fastokens", "_TokenizerShim") in classes:
        return read_tokenizer_json(tokenizer.to_str())
    if ("sentencepiece", "SentencePieceProcessor") in classes:
        return _read_sentencepiece(tokenizer)
    if ("mistral_common", "Tekkenizer") in classes:
        return _read_tekken(tokenizer)
    if ("transformers", "PreTrainedTokenizerBase") in classes:
        return _read_transformers(tokenizer, depth)
    # Only transformers renumbers the pieces of its `sp_model`.
    return _read_wrapped(tokenizer, depth, (*_WRAPPED, "sp_model"))


def _read_wrapped(wrapper: Any, depth: int, names: tuple[str, ...] = _WRAPPED) -> TokenTable | None:
    for name in names if depth else ():
        inner = getattr(wrapper, name, None)
        if inner is not None and (table := _read(inner, depth - 1)):
            return table
    return None


def _read_tiktoken(encoding: Any) -> TokenTable:
    tokens = [b""] * encoding.n_vocab
    for token, token_id in encoding._mergeable_ranks.items():
        tokens[token_id] = token
    # Reversed, because an id with two names has its real one first and a placeholder after.
    for name, token_id in reversed(encoding._special_tokens.items()):
        tokens[token_id] = name.encode()
    return TokenTable(tokens, set(encoding._special_tokens.values()), encoding.encode_ordinary)


def _read_tekken(tekken: Any) -> TokenTable:
    special = range(tekken.num_special_tokens)
    tokens = [tekken.id_to_piece(i).encode() for i in special]
    tokens += map(tekken.id_to_byte_piece, range(len(special), tekken.n_words))
    encode = functools.partial(tekken.encode, bos=False, eos=False)
    return TokenTable(tokens, set(special), encode, [tekken.eos_id])


def _read_sentencepiece(processor: Any, ids: Mapping[str, int] | None = None) -> TokenTable:
    """`ids` renumbers the pieces, as some transformers tokenizers do."""
    pieces = processor.id_to_piece(list(range(processor.get_piece_size())))
    if not pieces:
        raise ValueError("this SentencePieceProcessor has no model; load one first")
    ids = ids or {piece: i for i, piece in enumerate(pieces)}
    tokens = [b""] * (max(ids.values()) + 1)
    special = set()
    for own_id, piece in enumerate(pieces):
        token_id = ids.get(piece)
        if token_id is None or processor.is_unused(own_id):
            continue
        if processor.is_control(own_id) or processor.is_unknown(own_id):
            tokens[token_id] = piece.encode()
            special.add(token_id)
        elif processor.is_byte(own_id):
            tokens[token_id] = bytes.fromhex(piece[3:5])
        else:
            tokens[token_id] = piece.replace("\u2581", " ").encode()

    @functools.cache
    def verbatim() -> Any:
        from sentencepiece import SentencePieceProcessor

        return SentencePieceProcessor(
            model_proto=processor.serialized_model_proto() + _KEEP_SPACES_AS_WRITTEN
        )

    def encode(text: str) -> list[int]:
        return [ids.get(pieces[own_id], own_id) for own_id in verbatim().encode(text)]

    end = ids.get(pieces[processor.eos_id()]) if processor.eos_id() >= 0 else None
    return TokenTable(tokens, special, encode, as_token_ids(end))


def _read_transformers(tokenizer: Any, depth: int) -> TokenTable:
    table = _read_wrapped(tokenizer, depth)
    if table is None:
        if getattr(tokenizer, "sp_model", None) is None:
            raise unmappable(
                f"{type(tokenizer).__name__} is written in Python and does not say which bytes its tokens "
                "stand for (load its fast version if it has one)"
            )
        table = _read_sentencepiece(tokenizer.sp_model, tokenizer.get_vocab())
        for token_id, added in tokenizer.added_tokens_decoder.items():
            table.add(token_id, added.content, special=added.special)
    # An ordinary token that was merely borrowed, say for padding, stays text.
    table.special.update(table.added.intersection(tokenizer.all_special_ids))
    table.stop = as_token_ids(tokenizer.eos_token_id) or table.stop
    return table
