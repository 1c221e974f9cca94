"""Finds the numbers in a text, in digits or in English words, and what a part of each would be taken for."""

from __future__ import annotations

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

_SMALL_WORDS = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen"
_SMALL = {word: n for n, word in enumerate(f"{_SMALL_WORDS} sixteen seventeen eighteen nineteen".split())}
_TENS_WORDS = "twenty thirty forty fifty sixty seventy eighty ninety"
_TENS = {word: 10 * n for n, word in enumerate(_TENS_WORDS.split(), start=2)}
_SCALES = {"dozen": 12, "hundred": 100, "k": 1000, "thousand": 1000, "million": 10**6, "billion": 10**9}

_DIGITS = r"\d{1,3}(?:[,'’\s]\d{3}(?!\d)){1,6}(?:\.\d{1,18})?|\d{1,18}(?:\.\d{1,18})?"
_WORDS = rf"(?:(?:{'|'.join(_TENS)})(?:[\s-](?:{'|'.join(list(_SMALL)[1:10])}))?|{'|'.join(_SMALL)})\b"
_SCALE = rf"(?:(?<=\d)k|\s(?:{'|'.join(it for it in _SCALES if it != 'k')}))\b"
_NUMERAL = re.compile(
    rf"(?<![\w.])(?:{_DIGITS}|{_WORDS}|(?:half\s)?a(?={_SCALE}))(?:(?:{_SCALE}){{1,2}}(?:\s(?:and\s)?{_WORDS})?){{0,6}}"
)
_PART = re.compile(r"\d+(?:\.\d+)?|[a-z]+")


class Numeral(NamedTuple):
    text: str
    value: Decimal
    #: The value of each shorter start of the text: 4 for "four dozen", and 1 for "1 800".
    starts: frozenset[Decimal]

    def is_misread_as(self, number: Decimal) -> bool:
        """Whether `number` is one of its starts or, for words, differs from it only in zeros."""
        has_digits = str(number).replace("0", "") == f"{self.value.normalize():f}".replace("0", "")
        return number != self.value and (number in self.starts or (has_digits and self.text[-1].isalpha()))

    @property
    def scales(self) -> list[str]:
        return [part for part in _PART.findall(self.text) if part in _SCALES]


def numerals_in(text: str) -> Iterator[Numeral]:
    """`text` is in lower case."""
    for found in _NUMERAL.findall(text):
        *starts, value = _running_values(found)
        yield Numeral(found, value, frozenset(starts))


def value_of(words: str) -> Decimal | None:
    """The number that `words` are as a whole, if they are one."""
    return [*_running_values(words.casefold())][-1] if _NUMERAL.fullmatch(words.casefold()) else None


def _running_values(numeral: str) -> Iterator[Decimal]:
    """The value after each word or group of digits."""
    done, group = Decimal(0), Decimal(0)
    for part in _PART.findall(numeral):
        if part[0].isdigit():
            group = 1000 * group + Decimal(part)
        elif part in ("a", "half"):
            group = group or Decimal(1 if part == "a" else "0.5")
        elif part not in _SCALES:
            group += _SMALL.get(part) or _TENS.get(part, 0)
        elif _SCALES[part] < 1000:
            group *= _SCALES[part]
        else:
            done, group = (done + group * _SCALES[part] if group else done * _SCALES[part]), Decimal(0)
        yield done + group
