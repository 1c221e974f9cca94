"""How sure the model was of each value in its answer."""

from __future__ import annotations

import bisect
import itertools
import json
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ._answer import Answer, Step

# In JSON that is valid as far as it goes: a whole string, an unfinished one, a sign, or a bare value.
_LEXEME = re.compile(r'"(?:[^"\\]|\\.)*"|(?P<unfinished>".*)|[\[\]{},:]|[^\s\[\]{},:"]+', re.DOTALL)


@dataclass(frozen=True)
class FieldConfidence:
    """What the model made of one value. Temperature, `top_k` and `top_p` do not enter into it.

    Attributes:
        span: Where the value is in `Generation.text`, as the start and end of a slice.
        probability: That the model writes the value's tokens, among those that the masks allowed.
        removed: That the model would have written a token there which the masks removed.
    """

    span: tuple[int, int]
    probability: float
    removed: float


def fields_of(answer: Answer) -> dict[str, FieldConfidence]:
    steps, is_finished = answer.steps, answer.finish_reason is not None
    if any(step.log_probability is None for step in steps):
        return {}
    if answer.grammar._tools:
        return _argument_fields(steps)
    if not answer.grammar._json:
        return {"": _confidence(steps, (0, sum(len(step.text) for step in steps)))} if is_finished else {}
    pieces = [step.text for step in steps]
    return {
        pointer: _confidence(steps[first:last], span)
        for pointer, span, first, last in _values_in(pieces, is_finished)
    }


def _argument_fields(steps: Sequence[Step]) -> dict[str, FieldConfidence]:
    """The arguments of each tool call, under their pointers in the message.

    A stream gives them as JSON, whatever the format, so a value's span is that of its tokens.
    """
    # For each call, its pieces by the place of their step.
    calls: dict[int, dict[int, str]] = {}
    for place, step in enumerate(steps):
        for call in (call for delta in step.deltas for call in delta.get("tool_calls") or ()):
            parts = calls.setdefault(call["index"], {})
            parts[place] = parts.get(place, "") + (call.get("function", {}).get("arguments") or "")
    text = "".join(step.text for step in steps)
    offsets = [0, *itertools.accumulate(len(step.text) for step in steps)]
    fields = {}
    for index, parts in calls.items():
        begin = min(parts)
        pieces = [parts.get(place, "") for place in range(begin, max(parts) + 1)]
        arguments = "".join(pieces)
        for pointer, (start, end), first, last in _values_in(pieces, is_finished=False):
            first, last = begin + first, begin + last
            found = text.find(arguments[start:end], offsets[first], offsets[last])
            span = (offsets[first], offsets[last]) if found < 0 else (found, found + end - start)
            fields[f"/tool_calls/{index}/function/arguments{pointer}"] = _confidence(steps[first:last], span)
    return fields


def _confidence(steps: Sequence[Step], span: tuple[int, int]) -> FieldConfidence:
    probability = math.exp(sum(step.log_probability or 0.0 for step in steps))
    allowed = math.exp(sum(step.log_allowed for step in steps))
    return FieldConfidence(span, min(probability, 1.0), max(1.0 - allowed, 0.0))


def _values_in(pieces: Sequence[str], is_finished: bool) -> Iterator[tuple[str, tuple[int, int], int, int]]:
    """Each value's pointer, its span, and the range of the pieces that decided it, in the text's order."""
    text, ends = "".join(pieces), list(itertools.accumulate(map(len, pieces)))
    for start, end, pointer in sorted(_spans(text, is_finished)):
        # A number is decided only by what follows it.
        decided = end + text[end - 1].isdigit()
        last = min(bisect.bisect_left(ends, decided) + 1, len(pieces))
        yield pointer, (start, end), bisect.bisect_right(ends, start), last


def _spans(text: str, is_finished: bool) -> Iterator[tuple[int, int, str]]:
    """The finished values of a JSON text, less the outermost if it has members."""
    # For each open array or object: where it starts, and the index or key of its current member.
    starts: list[int] = []
    path: list[int | str | None] = []
    for match in _LEXEME.finditer(text):
        lexeme, start = match[0], match.start()
        if lexeme in ("[", "{"):
            starts.append(start)
            path.append(0 if lexeme == "[" else None)
        elif lexeme == ",":
            path[-1] = path[-1] + 1 if isinstance(path[-1], int) else None
        elif lexeme in ("]", "}"):
            path.pop()
            start = starts.pop()
            if path:
                yield start, match.end(), _pointer(path)
        elif lexeme == ":" or match["unfinished"]:
            continue
        elif path and path[-1] is None:
            path[-1] = json.loads(lexeme)
        elif is_finished or match.end() < len(text) or lexeme.startswith('"'):
            yield start, match.end(), _pointer(path)


def _pointer(path: Sequence[int | str | None]) -> str:
    return "".join("/" + str(part).replace("~", "~0").replace("/", "~1") for part in path)
