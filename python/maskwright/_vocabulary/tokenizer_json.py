"""The `tokenizers` library's format: its decoder says which bytes a token stands for."""

from __future__ import annotations

import functools
import json
import re
from collections.abc import Callable, Iterator
from typing import Any

from .table import Encode, TokenTable, unmappable

Json = dict[str, Any]

_BYTE_PIECE = re.compile(r"<0x([0-9A-Fa-f]{2})>")
# Byte-level BPE writes a visible Latin-1 byte as itself and numbers the others from U+0100.
_INVISIBLE = [*range(0x21), *range(0x7F, 0xA1), 0xAD]
_TO_LATIN_1 = {0x100 + i: byte for i, byte in enumerate(_INVISIBLE)} | dict.fromkeys(_INVISIBLE, 0xFFFD)


def read_tokenizer_json(text: str) -> TokenTable:
    description = json.loads(text)
    model = description["model"]
    steps = _decoding_steps(description)
    byte_level = any(step["type"] == "ByteLevel" for step in steps)
    spell = _speller(steps, byte_level=byte_level, byte_fallback=bool(model.get("byte_fallback")))

    pieces = model["vocab"]
    if isinstance(pieces, dict):
        tokens = [b""] * (max(pieces.values(), default=-1) + 1)
        for piece, token_id in pieces.items():
            tokens[token_id] = spell(piece)
        unknown = pieces.get(model.get("unk_token"))
    else:
        tokens = [spell(piece) for piece, _score in pieces]
        unknown = model.get("unk_id")

    # Encoding finds an added "ü" in the text as it is written, but the byte-level decoder reads it as
    # the byte FC. Such a token does not stand for the text that it was found in.
    encode = _encoder(text, lambda content: byte_level and spell(content) != content.encode())
    table = TokenTable(tokens, set() if unknown is None else {unknown}, encode, spell=spell)
    for added in description.get("added_tokens") or ():
        table.add(added["id"], added["content"], special=added["special"])
    return table


def _flatten(component: Json | None) -> Iterator[Json]:
    if component is None:
        return
    if component["type"] != "Sequence":
        yield component
        return
    for key in ("decoders", "normalizers", "pretokenizers"):
        for child in component.get(key, ()):
            yield from _flatten(child)


def _decoding_steps(description: Json) -> list[Json]:
    model = description["model"]
    steps = list(_flatten(description.get("decoder")))
    if model.get("continuing_subword_prefix") or any(step["type"] == "WordPiece" for step in steps):
        raise unmappable("WordPiece tokens mark where words continue and do not record spaces")
    if model.get("end_of_word_suffix"):
        raise unmappable("its tokens mark where words end and do not record spaces")
    if not steps:
        # Saved without a decoder: undo what the pre-tokenizer does.
        before = _flatten(description.get("pre_tokenizer"))
        steps = [step for step in before if step["type"] in ("ByteLevel", "Metaspace")]
    if not steps:
        raise unmappable("it has no decoder, so nothing says what lies between two tokens")
    return steps


def _speller(steps: list[Json], *, byte_level: bool, byte_fallback: bool) -> Callable[[str], bytes]:
    replacements = []
    fused = False
    for step in steps:
        kind = step["type"]
        if kind == "Metaspace":
            replacements.append((step["replacement"], " "))
        elif kind == "Replace" and "String" in step["pattern"]:
            replacements.append((step["pattern"]["String"], step["content"]))
        elif kind == "ByteFallback":
            byte_fallback = True
        elif kind in ("Fuse", "ByteLevel"):
            fused = True
        # Once tokens are fused, Strip only removes the space that encoding put before the text.
        elif not (kind == "Strip" and fused):
            raise unmappable(f"its {kind} decoder does not give each token a fixed text")

    def spell(piece: str) -> bytes:
        if byte_fallback and (byte := _BYTE_PIECE.fullmatch(piece)):
            return bytes.fromhex(byte[1])
        for old, new in replacements:
            piece = piece.replace(old, new)
        if byte_level:
            try:
                return piece.translate(_TO_LATIN_1).encode("latin-1")
            except UnicodeEncodeError:
                pass  # The library's decoder also takes such a piece as plain text.
        return piece.encode()

    return spell


def _encoder(text: str, is_misread: Callable[[str], bool]) -> Encode:
    """Encodes text as it would be in the middle of a document. Built when first used."""

    @functools.cache
    def tokenizer() -> Any:
        from tokenizers import Tokenizer

        description = json.loads(text)
        normalizers = [
            step
            for step in _flatten(description.get("normalizer"))
            if step["type"] not in ("Prepend", "Strip")
        ]
        # T5 drops spaces by splitting on them, then puts one before each word.
        pretokenizers = [
            step for step in _flatten(description.get("pre_tokenizer")) if step["type"] != "WhitespaceSplit"
        ]
        for step in pretokenizers:
            if step["type"] == "ByteLevel":
                step["add_prefix_space"] = False
            elif step["type"] == "Metaspace":
                step.pop("add_prefix_space", None)
                step["prepend_scheme"] = "never"
        for added in description.get("added_tokens") or ():
            added.update(lstrip=False, rstrip=False, special=added["special"] or is_misread(added["content"]))
        if "dropout" in description["model"]:
            description["model"]["dropout"] = None
        description.update(
            normalizer={"type": "Sequence", "normalizers": normalizers},
            pre_tokenizer={"type": "Sequence", "pretokenizers": pretokenizers},
            post_processor=None,
            truncation=None,
            padding=None,
        )
        built = Tokenizer.from_str(json.dumps(description))
        built.encode_special_tokens = True  # That is, as the text of their names.
        return built

    return lambda text: list(tokenizer().encode(text, add_special_tokens=False).ids)
