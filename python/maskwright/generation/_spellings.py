"""Puts a date, a time or a number from a model's own spelling into the form that JSON Schema wants."""

from __future__ import annotations

from collections.abc import Callable
from datetime import datetime
from decimal import Decimal
from typing import NamedTuple

from ._numerals import value_of
from ._outline import Keywords, types_of, values_of


class Form(NamedTuple):
    heading: str
    #: A regex for the converted value.
    pattern: str
    #: Worked conversions, from which the model learns to make the next.
    examples: dict[str, str]
    #: The part of a moment that this form is, if it is one.
    part: Callable[[datetime], str] | None = None

    def parsed(self, words: str) -> str | None:
        """The value, if a parser reads it in only one way. A small model often miscounts months and zeros."""
        if self.part is None:
            number = value_of(words) if self is _FORMS["number"] else None
            return None if number is None else digits_of(number)
        from dateutil.parser import parse

        # What the words leave out comes from the default, and so shows as a difference.
        readings = [(datetime(2000, 1, 1, 0), False), (datetime(2004, 3, 2, 1), not words[:4].isdigit())]
        try:
            moments = [parse(words, default=it, dayfirst=first, tzinfos=_zone) for it, first in readings]
            values = set(map(self.part, moments))
        except (ValueError, OverflowError):
            return None
        return values.pop() if len(values) == 1 else None

    def question(self, words: str) -> str:
        lines = (f"{given} = {converted}" for given, converted in self.examples.items())
        return "\n".join([f"\n\n{self.heading}", *lines, f"{' '.join(words.split())} ="])


def digits_of(number: Decimal) -> str:
    return f"{number.normalize():f}"


def _zone(name: str | None, offset: int | None) -> int | None:
    """A zone's name alone is left to the model, since the parser would drop it."""
    if name and offset is None:
        raise ValueError(name)
    return offset


_DATE, _TIME = r"\d{4}-\d\d-\d\d", r"\d\d:\d\d:\d\d"
_FORMS = {
    "date": Form(
        "Dates as YYYY-MM-DD:",
        _DATE,
        {
            "6 August 2003": "2003-08-06",
            "Feb 23rd, 2011": "2011-02-23",
            "28.04.1995": "1995-04-28",
            "the second of May 2014": "2014-05-02",
            "11/17/2009": "2009-11-17",
        },
        lambda moment: moment.date().isoformat(),
    ),
    "number": Form(
        "Numbers in digits:",
        r"-?(0|[1-9]\d*)(\.\d+)?",
        {
            "sixty-seven": "67",
            "$8,430.25": "8430.25",
            "nine hundred and six": "906",
            "4.7 million": "4700000",
            "half a dozen": "6",
            "minus eighteen": "-18",
            "63k": "63000",
        },
    ),
    "time": Form(
        "Times as HH:MM:SS:",
        _TIME,
        {
            "4:25 pm": "16:25:00",
            "7 am": "07:00:00",
            "quarter to ten in the evening": "21:45:00",
            "13h05": "13:05:00",
        },
        lambda moment: moment.timetz().isoformat(),
    ),
    "date-time": Form(
        "Dates and times as YYYY-MM-DDTHH:MM:SS:",
        f"{_DATE}T{_TIME}",
        {
            "9 October 1987 at 4:25 pm": "1987-10-09T16:25:00",
            "7 am on Feb 23rd, 2011": "2011-02-23T07:00:00",
            "28.04.1995 13:05": "1995-04-28T13:05:00",
        },
        datetime.isoformat,
    ),
    "duration": Form(
        "Durations in ISO 8601:",
        r"P[0-9YMWDTHS]+",
        {"25 minutes": "PT25M", "two and a half hours": "PT2H30M", "six days": "P6D", "4h 10m": "PT4H10M"},
    ),
}


def form_of(case: Keywords) -> Form | None:
    is_number = {"integer", "number"} & set(types_of(case)) and not values_of(case)
    return _FORMS.get("number" if is_number else str(case.get("format")))
