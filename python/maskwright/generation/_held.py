"""The newest steps of a JSON answer, held back for as long as their value may be written again."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from typing import NamedTuple

from maskwright import Matcher

from ._answer import Step
from ._cursor import Cursor, Path
from ._outline import Keywords, Outline


class Revised(NamedTuple):
    """The text to take the held steps' place, and the figures that the first new `Step` gets."""

    data: bytes
    log_probability: float
    log_allowed: float

    @classmethod
    def of(cls, data: bytes, probability: float, log_allowed: float = 0.0) -> Revised:
        return cls(data, (math.log(probability) if probability else -math.inf) - log_allowed, log_allowed)


class Place(NamedTuple):
    """A value that is due or begun, and the schemas that it may satisfy."""

    start: int
    path: Path
    cases: list[Keywords]


class Held:
    def __init__(self, outline: Outline, is_open: Callable[[Place, list[Step]], bool]) -> None:
        """`is_open` says whether a value that has come as far as these steps may still change."""
        self._outline, self._is_open = outline, is_open
        self.steps: list[Step] = []
        #: The cursor before the held steps, and the text between it and them.
        self._cursor, self._between = Cursor(), ""
        self.place: Place | None = self._place_at(0, ())

    @property
    def begun(self) -> str:
        """As much of the value as has been written."""
        return self._text()[self.place.start - self._cursor.offset :] if self.place else ""

    def add(self, step: Step, is_last: bool) -> list[Step]:
        """Takes a step, and returns those that are now final."""
        self.steps.append(step)
        text, offset = self._text(), self._cursor.offset
        cursor, values = self._cursor.advanced(text)
        place = None
        if values and cursor.path[-1:] == (None,) and re.search(r"\d,\Z", text):
            # In `{"total": 1,` the comma may yet turn out to group digits.
            place = self._place_at(values[-1].start, values[-1].path)
        elif cursor.is_value_due and not is_last:
            begun = text[cursor.offset - offset :].lstrip()
            place = self._place_at(offset + len(text) - len(begun), cursor.path)

        count, end = 0, offset + len(self._between)
        for held in self.steps:
            # A step without text has begun a character.
            if place and end + max(len(held.text), 1) > place.start:
                if end <= place.start and self._is_open(place, self.steps[count:]):
                    break
                place = None
            count, end = count + 1, end + len(held.text)
        # A value whose first steps are final stays as it is.
        self.place = place if place and end <= place.start else None
        final, self.steps = self.steps[:count], self.steps[count:]
        self._cursor = self._cursor.advanced(text[: end - offset])[0]
        self._between = text[self._cursor.offset - offset : end - offset]
        return final

    def spellings(self, value: str) -> list[bytes]:
        """The held steps' text with `value` in place of what was begun, in each layout that may be due."""
        assert self.place is not None
        held, begun = "".join(step.text for step in self.steps), self.begun
        spaces = ("",) if begun or self._between.endswith(" ") or not self.place.start else (" ", "")
        return [(held[: len(held) - len(begun)] + it + value).encode(errors="replace") for it in spaces]

    def fitted(self, matcher: Matcher, value: str) -> bytes | None:
        """One of the `spellings` that the grammar takes as a whole value. `matcher` has the held steps."""
        for data in self.spellings(value):
            trial = matcher.fork()
            trial.rollback(len(self.steps))
            if trial.accept_bytes(data) and (
                trial.is_complete or any(map(trial.accept_bytes, (b",", b"}", b"]")))
            ):
                return data
        return None

    def _text(self) -> str:
        return self._between + "".join(step.text for step in self.steps)

    def _place_at(self, start: int, path: Path) -> Place:
        return Place(start, path, self._outline.cases_at(path))
