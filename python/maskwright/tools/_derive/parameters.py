"""Finds how a template writes arguments that are not a JSON object."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from maskwright.tools._derive import sentinels as s
from maskwright.tools._derive.turns import Misfit
from maskwright.tools._derive.units import KEY_SLOT, Units
from maskwright.tools._format.format import Parameters, Piece, Slot, Values

#: Gives a call with these arguments, from its name to the stop token.
Write = Callable[[dict[str, Any]], str]
Frame = tuple[str, str]

_NUMBER, _OTHER_NUMBER = str(s.NUMBER), str(s.OTHER_NUMBER)
# For each type: a key, a value, and the ways in which JSON and Python spell that value.
_SAMPLES: dict[str, tuple[str, Any, str]] = {
    "integer": (s.COUNT, s.NUMBER, _NUMBER),
    "number": (s.RATIO, s.NUMBER + 0.5, rf"{_NUMBER}\.5"),
    "boolean": (s.FLAG, True, "true|True"),
    "null": (s.GAP, None, "null|None"),
    "string": (s.TEXT, s.WORD, s.WORD),
    "array": (s.NAMES, [s.WORD], rf"""\[\s*["']{s.WORD}["']\s*\]"""),
    "object": (s.MAP, {s.INNER_KEY: s.NUMBER}, rf"""\{{\s*["']{s.INNER_KEY}["']:\s*{_NUMBER}\s*\}}"""),
}


class Delimited(NamedTuple):
    parameters: Parameters
    #: The arguments of `ONE_CALL`, as they are written.
    example: str


def find_parameters(write: Write, units: Units) -> Delimited:
    return _Finder(write, units).find()


class _Finder:
    """A call is `head MEMBER (separator MEMBER)* tail`, and a member is `before_key KEY ... VALUE ...`."""

    def __init__(self, write: Write, units: Units) -> None:
        self._write, self._units = write, units
        opener, _, rest = write({s.COUNT: s.NUMBER}).partition(s.COUNT)
        closer = rest.partition(_NUMBER)[2].replace(s.COUNT, KEY_SLOT)
        two = write({s.COUNT: s.NUMBER, s.DEPTH: s.OTHER_NUMBER})
        if _NUMBER not in rest or not re.search(f"{_NUMBER}.*{s.DEPTH}", two, re.DOTALL):
            raise Misfit(f"its arguments are not keys, each followed by its value: {two!r}")
        between = two.partition(_NUMBER)[2].partition(s.DEPTH)[0].replace(s.COUNT, KEY_SLOT)

        # The right split is one that also gives the call without arguments, if any does.
        splits, empty = list(units.splits(opener, between, closer)), write({})
        fitting = (it for it in splits if opener.removesuffix(it[2]) + closer[len(it[0]) :] == empty)
        end, self._separator, self._before_key = next(fitting, splits[0])
        self._head, self._tail = opener.removesuffix(self._before_key), closer[len(end) :]

    def find(self) -> Delimited:
        frames, spelled = {}, {}
        for kind, (key, value, spelling) in _SAMPLES.items():
            text = self._after_key(key, value)
            # The last match, since an attribute before the value may name its type.
            if match := re.fullmatch(f"(.*)({spelling})(.*)", text, re.DOTALL):
                frames[kind], spelled[kind] = (match[1], match[3]), match[2]
            elif kind in ("integer", "string", "boolean"):
                raise Misfit(f"it writes the value {value!r} as {text!r}")
        frames.setdefault("null", frames["boolean"])
        frames.setdefault("number", frames["integer"])

        values: Values = "python" if "'" in spelled.get("array", "") + spelled.get("object", "") else "json"
        item = ("", "")
        if "object" not in frames or "array" not in frames:
            values = "nested"
            frames["object"] = self._nested_object(frames["integer"])
            frames["array"], item = self._nested_array()

        plain_string = frames["string"]
        before, after = frames["string"]
        quote = before[-1:]
        is_quoted = quote in ("'", '"') and after[:1] == quote and frames["integer"][0][-1:] != quote
        if is_quoted:
            frames["string"] = (before[:-1], after[1:])
        hard = self._after_key(s.TEXT, f"{s.WORD}<&\n'\"{s.WORD}")
        if is_quoted:
            escapes_quotes = "\\" + quote in hard
            guard = None if escapes_quotes else (quote, quote)
            values = "python" if quote == "'" or "\n" in hard else values
        else:
            guard = _guard(hard, plain_string)

        before_value = self._units.prefix(*(frame[0] for frame in frames.values()))
        after_value = self._units.suffix(*(frame[1] for frame in frames.values()))
        types = {
            kind: (before[len(before_value) :], after.removesuffix(after_value))
            for kind, (before, after) in frames.items()
        }
        parameters = Parameters(
            before_key=self._before_key,
            before_value=before_value,
            after_value=_with_key(after_value),
            closing_tag="" if is_quoted else self._closing_tag(plain_string[1]),
            python_scalars=spelled["boolean"] == "True" or spelled.get("null") == "None",
            separator=self._separator,
            types={kind: frame for kind, frame in types.items() if any(frame)} or None,
            values=values,
            item=item,
            quoted_strings=is_quoted,
            guard=guard,
        )
        return Delimited(parameters, self._member(s.COUNT, frames["integer"]))

    def _after_key(self, key: str, value: Any) -> str:
        """The rest of the member that has this key and value."""
        text = self._write({key: value}).removeprefix(self._head + self._before_key + key)
        return text.removesuffix(self._tail).replace(key, KEY_SLOT)

    def _member(self, key: str, frame: Frame) -> str:
        return (self._before_key + key + _NUMBER.join(frame)).replace(KEY_SLOT, key)

    def _nested_object(self, integer: Frame) -> Frame:
        text = self._after_key(s.MAP, {s.INNER_KEY: s.NUMBER})
        before, found, after = text.partition(self._member(s.INNER_KEY, integer))
        if not found:
            raise Misfit(
                f"it writes an object neither as JSON, as Python nor as it writes arguments: {text!r}"
            )
        return before, after

    def _nested_array(self) -> tuple[Frame, Frame]:
        """The frame of an array, and that of each item."""
        text = self._after_key(s.LIST, [s.NUMBER, s.OTHER_NUMBER])
        if match := re.fullmatch(f"(.*){_NUMBER}(.*){_OTHER_NUMBER}(.*)", text, re.DOTALL):
            for end, separator, begin in self._units.splits(*match.groups()):
                if separator == self._separator:
                    return (match[1].removesuffix(begin), match[3][len(end) :]), (begin, end)
        raise Misfit(f"it writes an array neither as JSON, as Python nor as it writes arguments: {text!r}")

    def _closing_tag(self, after_string: str) -> str:
        fixed = after_string.partition(KEY_SLOT)[0]
        first = self._units.split(fixed.strip())[:1]
        if first and self._units.is_tag(first[0]):
            return first[0]
        if not fixed:
            raise Misfit("nothing marks the end of a string among its arguments")
        return fixed.strip() or fixed


def _guard(hard: str, plain: Frame) -> Frame | None:
    """What a template puts around a string that holds markup, such as XML's CDATA."""
    inside = hard.removeprefix(plain[0]).removesuffix(plain[1])
    before, after = inside.partition(s.WORD)[0], inside.rpartition(s.WORD)[2]
    return (before, after) if before and after else None


def _with_key(text: str) -> Piece:
    before, found, after = text.partition(KEY_SLOT)
    return (before, Slot.KEY, after) if found else text
