"""The `tokenizers` library's format. The engine reads its tokens, and the library encodes text."""

from __future__ import annotations

import functools
import json
from collections.abc import Callable, Iterator
from typing import Any

from maskwright._native import TokenizerJson

from .table import Encode, TokenTable

Json = dict[str, Any]


def read_tokenizer_json(text: str) -> TokenTable:
    read = TokenizerJson(text)
    # Encoding finds an added "ü" in the text as it is written, but the byte-level decoder reads it as
    # the byte FC. Such a token does not stand for the text that it was found in.
    spell, is_byte_level = read.spell, read.is_byte_level
    encode = _encoder(text, lambda content: is_byte_level and spell(content) != content.encode())
    return TokenTable(read.tokens, set(read.special), encode, added=set(read.added), spell=spell)


def _flatten(component: Json | None) -> Iterator[Json]:
    if component is None:
        return
    if component["type"] != "Sequence":
        yield component
        return
    for key in ("normalizers", "pretokenizers"):
        for child in component.get(key, ()):
            yield from _flatten(child)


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
