"""Dates, times and durations, in the ISO 8601 forms that Pydantic reads."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Mapping
from datetime import date, datetime, time, timedelta, timezone
from typing import Any

from pydantic import TypeAdapter

from .bounds import Bound, bounds_of, lookahead, numeral_above, text_above

Json = dict[str, Any]

_FOURTH = "(?:0[48]|[2468][048]|[13579][26])"
_DAY = r"(?:0[1-9]|1[0-2])-(?:0[1-9]|1\d|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31"
_DATE = rf"(?!0000)(?:\d{{4}}-(?:{_DAY})|(?:\d\d{_FOURTH}|{_FOURTH}00)-02-29)"
_MINUTE, _SECOND = r"(?:[01]\d|2[0-3]):[0-5]\d", r":[0-5]\d(?:\.\d{1,9})?"
_ZONE = f"(?:Z|[+-]{_MINUTE})"
# "In the future" must still hold when the output has been written.
_WRITING_TIME = timedelta(hours=1)
# A duration's units: how each is written, its seconds, and the smaller units that may follow it.
_SMALL = r"(?:[1-5]?\dM)?(?:[1-5]?\d(?:\.\d{1,6})?S)?"
_UNITS = (
    ("P", "W", 7 * 86400, ""),
    ("P", "D", 86400, rf"T(?=\d)(?:(?:1?\d|2[0-3])H)?{_SMALL}"),
    ("PT", "H", 3600, _SMALL),
    ("PT", "M", 60, r"[1-5]?\d(?:\.\d{1,6})?S"),
    ("PT", "S", 1, ""),
)
# These counts of digits keep the sum within what Pydantic reads.
_DURATION = (
    r"P(?=T?\d)(?:\d{1,4}Y)?(?:\d{1,4}M)?(?:\d{1,5}W)?(?:\d{1,6}D)?"
    r"(?:T(?=\d)(?:\d{1,5}H)?(?:\d{1,6}M)?(?:\d{1,8}(?:\.\d{1,6})?S)?)?"
)


def calendar_date(schema: Mapping[str, Any]) -> Json:
    bounds = _bounds(schema, date) + [bound._replace(value=bound.value.date()) for bound in _now(schema)]
    limits = "".join(
        lookahead(bound, lambda day, equal: text_above(day.isoformat(), equal)) for bound in bounds
    )
    return {"type": "string", "format": "date"} | ({"pattern": f"^{limits}"} if limits else {})


def moment(schema: Mapping[str, Any]) -> Json:
    """A `datetime` or a `time`, whose zone may be left out unless the type says otherwise."""
    has_date = schema["type"] == "datetime"
    bounds = _bounds(schema, datetime if has_date else time) + _now(schema)
    constraint = schema.get("tz_constraint")
    if isinstance(constraint, int):
        zone = _spellings(timedelta(seconds=constraint))
    else:
        zone = {"aware": _ZONE, "naive": ""}.get(constraint or "", _ZONE + "?")
    # Texts are compared with a bound place by place, so they then have one form.
    is_strict = bounds or schema.get("microseconds_precision") == "error"
    clock = _MINUTE + (_SECOND.replace("1,9", "1,6") if is_strict else f"(?:{_SECOND})?")
    day = _DATE + ("T" if bounds else "[T ]") if has_date else ""
    return {"type": "string", "pattern": f"^{''.join(map(_limit, bounds))}{day}{clock}{zone}$"}


def duration(schema: Mapping[str, Any]) -> Json:
    bounds = _bounds(schema, timedelta)
    if all(bound.is_lower and bound.value <= timedelta(0) for bound in bounds) or not bounds:
        nonzero = "(?=.*[1-9])" if any(not bound.is_inclusive for bound in bounds) else ""
        return {"type": "string", "pattern": f"^{nonzero}{'' if bounds else '-?'}{_DURATION}$"}
    seconds = [bound._replace(value=bound.value.total_seconds()) for bound in bounds]
    mirrored = [Bound(-value, not is_lower, is_inclusive) for value, is_lower, is_inclusive in seconds]
    return {
        "type": "string",
        "pattern": f"^(?:{_durations(seconds)}|-(?=.*[1-9])(?:{_durations(mirrored)}))$",
    }


def _durations(bounds: list[Bound]) -> str:
    """The durations from 0 up that keep `bounds`, by the count of their first unit."""
    options = []
    for start, unit, size, smaller in _UNITS:
        scaled = [bound._replace(value=round(bound.value / size, 9)) for bound in bounds]
        fraction = r"(?:\.\d{1,6})?" if size == 1 else ""
        options.append(start + _count(scaled, fraction) + unit)
        if smaller:
            # What follows adds less than one of this unit.
            whole = [it if it.is_lower else Bound(math.floor(it.value), False, False) for it in scaled]
            options.append(start + _count(whole, "") + unit + smaller)
    return "|".join(options)


def _count(bounds: list[Bound], fraction: str) -> str:
    return "".join(lookahead(bound, numeral_above) for bound in bounds) + r"(?:0|[1-9]\d{0,5})" + fraction


def _bounds(schema: Mapping[str, Any], kind: type) -> list[Bound]:
    """A bound may be given as anything that the type reads."""
    return [
        bound._replace(value=TypeAdapter(kind).validate_python(bound.value)) for bound in bounds_of(schema)
    ]


def _now(schema: Mapping[str, Any]) -> list[Bound]:
    if (side := schema.get("now_op")) is None:
        return []
    offset = schema.get("now_utc_offset")
    now = datetime.now().astimezone(None if offset is None else timezone(timedelta(seconds=offset)))
    now = now.replace(second=0, microsecond=0)
    return [Bound(now + _WRITING_TIME, True, False) if side == "future" else Bound(now, False, False)]


def _limit(bound: Bound) -> str:
    """Pydantic compares two times as instants if both have a zone, and otherwise as they are written."""

    def as_written(value: datetime | time) -> str:
        return lookahead(bound._replace(value=value.replace(tzinfo=None).isoformat()), text_above)

    value, offset = bound.value, bound.value.utcoffset()
    if offset is None:
        return as_written(value)
    options = [rf"(?=(?:[^:]*:[\d:.]*){_spellings(offset)}?$){as_written(value)}"]
    if isinstance(value, datetime):
        with contextlib.suppress(OverflowError):
            utc = value.astimezone(timezone.utc)
            options.append(f"(?=.*{_spellings(timedelta(0))}$){as_written(utc)}")
            # A day further on, every zone keeps the bound.
            options.append(f"(?=.*{_ZONE}$){as_written(utc + timedelta(days=1 if bound.is_lower else -1))}")
    return f"(?:{'|'.join(options)})"


def _spellings(offset: timedelta) -> str:
    hours, minutes = divmod(abs(offset) // timedelta(minutes=1), 60)
    sign = "-" if offset < timedelta(0) else r"\+"
    return f"(?:{'' if offset else 'Z|'}{sign}{hours:02}:{minutes:02})"
