"""What the prompt's own text says for or against a value, as a factor on its odds.

The factors were chosen on the tasks in docs/performance.md, where half or twice each does about as well.
"""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from decimal import Decimal
from functools import cached_property

from ._cursor import Path, values_in
from ._numerals import Numeral, numerals_in
from ._outline import Keywords, types_of, values_of
from ._spellings import form_of
from .prompt import Source

#: For a value that the text has. Its inverse counts against one.
WEIGHT = 4.0

# The year and the day. A month is often a word.
_DATE = re.compile(r'"(\d{4})-\d\d-(\d\d)')
_PLAIN_NUMBER, _WORD = re.compile(r"\d{1,24}(\.\d{1,24})?"), re.compile(r"[A-Za-z][a-z]*")


def weighted(probability: float, factor: float) -> float:
    """The probability whose odds are `factor` times as high."""
    return probability * factor / (1 + (factor - 1) * probability)


def is_optional_string(cases: Sequence[Keywords]) -> bool:
    """A date or the like does not count, since the text may give it in another spelling."""
    kinds = {kind for case in cases for kind in types_of(case)}
    values = {type(value) for case in cases for value in values_of(case)}
    is_either = ("null" in kinds or type(None) in values) and ("string" in kinds or str in values)
    return is_either and not any(map(form_of, cases))


def is_option(words: str, cases: Sequence[Keywords]) -> bool:
    return any(words in values_of(case) for case in cases)


def strings_in(answer: str) -> list[str]:
    """The strings of a JSON text that is valid as far as it goes, less its keys, in lower case."""
    values = (answer[start:end] for start, end, _ in values_in(answer, is_finished=False))
    return [json.loads(value).casefold() for value in values if value[0] == '"' and len(value) > 2]


def is_taken(words: str, strings: Iterable[str]) -> bool:
    """Whether one of `strings` holds `words`, or is a part of them."""
    words = words.casefold()
    return any(words in other or other in words for other in strings)


class Evidence:
    """The texts of one prompt."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self._sources = sources

    @cached_property
    def _texts(self) -> list[str]:
        return [source.text.casefold() for source in self._sources]

    @cached_property
    def _numerals(self) -> dict[Decimal, Numeral]:
        return {numeral.value: numeral for text in self._texts for numeral in numerals_in(text)}

    @cached_property
    def _digit_runs(self) -> set[str]:
        return {run.zfill(2) for text in self._texts for run in re.findall(r"\d+", text)}

    def misread(self, value: str, path: Path, cases: Sequence[Keywords]) -> list[Decimal]:
        """The text's numbers that the JSON number `value` may be a misreading of, unless the text has it.

        A field that names its unit, as `revenue_millions` does, is meant to take a part.
        """
        if not _PLAIN_NUMBER.fullmatch(value) or (number := Decimal(value)) in self._numerals:
            return []
        about = " ".join([*map(str, path[-1:]), *(str(case.get("description", "")) for case in cases)])
        units = {word.removesuffix("s") for word in map(str.lower, _WORD.findall(about))}
        numerals = (it for it in self._numerals.values() if it.is_misread_as(number))
        return [it.value for it in numerals if units.isdisjoint(it.scales)]

    def has(self, words: str) -> bool:
        """Whatever the case."""
        return bool(words.strip()) and any(words.casefold() in text for text in self._texts)

    def adjusted(
        self, probability: float, value: str, path: Path, cases: Sequence[Keywords], strings: Counter[str]
    ) -> float:
        """The `probability` of the JSON text `value`, in an answer that has these `strings`."""
        # A model can be quite sure of a misread number.
        if self.misread(value, path, cases):
            return probability / WEIGHT
        return weighted(probability, self._factor(value, cases, strings))

    def _factor(self, value: str, cases: Sequence[Keywords], strings: Counter[str]) -> float:
        if _PLAIN_NUMBER.fullmatch(value):
            # A score or a rating is the model's own judgement.
            is_judged = any(values_of(case) or "maximum" in case for case in cases)
            return 1.0 if is_judged or Decimal(value) in self._numerals else 1 / WEIGHT
        if (day := _DATE.match(value)) and any(map(form_of, cases)):
            return 1.0 if {day[1], day[2]} <= self._digit_runs else 1 / WEIGHT
        if value[0] != '"' or not is_optional_string(cases):
            return 1.0
        if not self.has(words := json.loads(value)):
            return WEIGHT**-2
        # Any words can be copied, so only finding an option speaks for a value.
        return WEIGHT if is_option(words, cases) else 1 / WEIGHT if strings[words.casefold()] > 1 else 1.0
