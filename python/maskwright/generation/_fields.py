"""How sure the model was of each value in its answer."""

from __future__ import annotations

import bisect
import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ._answer import Answer, Step
from ._cursor import Path, pointer_of, values_in
from ._evidence import is_taken, strings_in

Span = tuple[int, int]
# No alternative to a token is longer than this, so no more of a value is compared with it.
_LONGEST_TOKEN = 256


@dataclass(frozen=True)
class FieldConfidence:
    """What the model made of one value. Temperature, `top_k` and `top_p` do not enter into it.

    Attributes:
        span: Where the value is in `Generation.text`, as the start and end of a slice.
        probability: That the model writes this value of its own accord, with no mask and no budget.
            For a number, a date, an optional string or a null, the prompt's text counts too.
        removed: That the model would have written a token there which the masks removed.
    """

    span: Span
    probability: float
    removed: float


def fields_of(answer: Answer) -> dict[str, FieldConfidence]:
    steps = answer.steps
    if any(step.log_probability is None for step in steps):
        return {}
    text, offsets = "".join(step.text for step in steps), offsets_of([step.text for step in steps])
    fields, strings = {}, Counter(strings_in(text) if answer.outline else ())
    for path, (start, end), value in values_of(answer):
        # A number, or plain text, is decided only by what follows it.
        is_open = not (answer.grammar._json or answer.grammar._tools) or text[end - 1 : end].isdigit()
        first = bisect.bisect_left(offsets, start)
        first -= offsets[first] > start
        probability, allowed = 1.0, 0.0
        for index in range(first, min(bisect.bisect_left(offsets, end + is_open), len(steps))):
            rest = text[offsets[index] : min(end, offsets[index + 1] + _LONGEST_TOKEN)]
            probability *= agreement(steps[index], rest, offsets[index] <= start, is_open)
            allowed += steps[index].log_allowed
        if answer.outline:
            cases = answer.outline.cases_at(path)
            probability = answer.evidence.adjusted(probability, value, path, cases, strings)
        if (missed := answer.missed.get(path)) and not is_taken(missed[0], strings):
            probability *= 1 - missed[1]
        fields[pointer_of(path)] = FieldConfidence((start, end), probability, max(1 - math.exp(allowed), 0.0))
    return fields


def agreement(step: Step, rest: str, is_first: bool, is_open: bool = False) -> float:
    """The probability of all tokens that go on with `rest` of the value, however they split or follow it.

    So `"}` counts towards a string that ended with `",`, and a doubt about layout is none about the value.
    """
    total = math.exp((step.log_probability or 0.0) + step.log_allowed)
    rest = rest.lstrip() if is_first else rest
    for text, probability in step.alternatives:
        text = text.lstrip() if is_first else text
        ends = text.startswith(rest) and (not is_open or text[len(rest) :][:1] in ("", *" \n,]}"))
        total += probability if ends or (text and rest.startswith(text)) else 0.0
    return min(total, 1.0)


def values_of(answer: Answer) -> Iterator[tuple[Path, Span, str]]:
    """Each finished value's path, its span in the answer's text, and its JSON."""
    text, is_finished = "".join(step.text for step in answer.steps), answer.finish_reason is not None
    if answer.grammar._tools:
        yield from _arguments(answer.steps, text)
    elif answer.grammar._json:
        yield from ((path, (a, b), text[a:b]) for a, b, path in values_in(text, is_finished))
    elif is_finished:
        yield (), (0, len(text)), ""


def _arguments(steps: Sequence[Step], text: str) -> Iterator[tuple[Path, Span, str]]:
    """A stream gives arguments as JSON, whatever the format. If the text differs, a span is its tokens'."""
    # For each call, its pieces by the place of their step.
    calls: dict[int, dict[int, str]] = {}
    for place, step in enumerate(steps):
        for call in (call for delta in step.deltas for call in delta.get("tool_calls") or ()):
            parts = calls.setdefault(call["index"], {})
            parts[place] = parts.get(place, "") + (call.get("function", {}).get("arguments") or "")
    offsets = offsets_of([step.text for step in steps])
    for index, parts in calls.items():
        arguments, places, own = "".join(parts.values()), list(parts), offsets_of(list(parts.values()))
        for start, end, path in values_in(arguments, is_finished=False):
            first, last = (
                places[bisect.bisect_right(own, start) - 1],
                places[bisect.bisect_left(own, end) - 1],
            )
            value, span = arguments[start:end], (offsets[first], offsets[last + 1])
            if (found := text.find(value, *span)) >= 0:
                span = found, found + len(value)
            yield ("tool_calls", index, "function", "arguments", *path), span, value


def offsets_of(pieces: Sequence[str]) -> list[int]:
    """Where each piece starts in their joined text, and where the last one ends."""
    return [0, *itertools.accumulate(map(len, pieces))]
