"""Compares renders by whole tags, tokens and words.

By characters, `<tool_call>` and `<tool_calls>` would share a prefix that is a delimiter of neither.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from os.path import commonprefix

from maskwright._native import Vocabulary

#: While a render is taken apart, these private-use characters stand where its contents were.
NAME_SLOT, ID_SLOT, INDEX_SLOT, KEY_SLOT, ARGUMENTS_SLOT = SLOTS = "\ue000\ue001\ue002\ue003\ue004"

TAG = rf"<[^<>\s{SLOTS}]+>|\[/?[A-Z][A-Z_ ]{{2,}}\]"


class Units:
    """Splits text as far as a vocabulary's special tokens, and the look of a tag, allow."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        def names(ids: Iterator[int] | list[int]) -> set[str]:
            return {vocabulary.token_bytes(id).decode(errors="replace") for id in ids} - {""}

        self.vocabulary = vocabulary
        self.special = names(filter(vocabulary._is_special, range(vocabulary.size)))
        self.stops = names(vocabulary.stop_token_ids)
        self._special = re.compile(f"({any_of_texts(self.special)})")
        self._other = re.compile(rf"{TAG}|[^\W\d]+|\d+|.", re.DOTALL)

    def split(self, text: str) -> list[str]:
        units: list[str] = []
        for index, part in enumerate(self._special.split(text)):
            units += [part] if index % 2 else self._other.findall(part)
        return units

    def is_tag(self, unit: str) -> bool:
        return unit in self.special or re.fullmatch(TAG, unit) is not None

    def prefix(self, *texts: str) -> str:
        """What all of `texts` start with."""
        return "".join(commonprefix([self.split(text) for text in texts]))

    def suffix(self, *texts: str) -> str:
        """What all of `texts` end with."""
        return "".join(reversed(commonprefix([self.split(text)[::-1] for text in texts])))

    def splits(self, opener: str, between: str, closer: str) -> Iterator[tuple[str, str, str]]:
        """The ways to read `between`, the text between two items, as an end, a separator and a beginning.

        The first item has the beginning too, so `opener` ends with it, and `closer` starts with the
        end. The most natural way comes first: the longest beginning that does not start with what
        closes things: whitespace, a tag's or a string's end, or the tag that ends everything.
        """
        shared = self.split(self.suffix(opener, between))
        begins = ["".join(shared[start:]) for start in range(len(shared) + 1)]
        closers = (*" \t\n>\"'", *filter(self.is_tag, self.split(closer)[-1:]))
        for begin in sorted(begins, key=lambda begin: begin.startswith(closers)):
            rest = between.removesuffix(begin)
            ends = self.split(self.prefix(rest, closer))
            for length in range(len(ends), -1, -1):
                end = "".join(ends[:length])
                yield end, rest[len(end) :], begin


def any_of_texts(texts: set[str]) -> str:
    """A regex that matches the longest of `texts` that it can."""
    return "|".join(map(re.escape, sorted(texts, key=lambda text: (-len(text), text)))) or "(?!)"
