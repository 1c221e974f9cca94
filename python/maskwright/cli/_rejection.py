"""The report on a rejected text: where it goes wrong, and what could stand there."""

from __future__ import annotations

import itertools

from maskwright import Grammar

from ._broken_rule import broken_rule
from ._constraint import Constraint
from ._terminal import display_width

_CONTEXT_CHARACTERS = 40
_LONGEST_SUGGESTION = 32
# Each suggestion re-reads the text once for each of its bytes.
_MOST_SUGGESTIONS = 12
_LONGEST_TEXT_WITH_SUGGESTIONS = 20_000
# No text contains this byte, so appending it asks what could come next.
_NOT_UTF_8 = b"\xff"


def rejection(constraint: Constraint, grammar: Grammar, text: str) -> str | None:
    """Points at the first character that `grammar` does not allow, or `None` if it accepts `text`."""
    try:
        data = text.encode()
    except UnicodeEncodeError as error:
        raise ValueError(f"--text: character {error.start + 1} is not valid UTF-8") from None
    mismatch = grammar._mismatch(data)
    if mismatch is None:
        return None
    good = data[: mismatch[0]].decode(errors="ignore")
    rest = text[len(good) :]
    before = good.rpartition("\n")[2]
    found = repr(rest[0]) if rest else "the end of the text"
    place = f"line {good.count(chr(10)) + 1}, column {len(before) + 1}"

    left = _visible(("..." if len(before) > _CONTEXT_CHARACTERS else "") + before[-_CONTEXT_CHARACTERS:])
    right = _visible(rest[:1] + rest[1:_CONTEXT_CHARACTERS].partition("\n")[0] * (rest[:1] != "\n"))
    lines = [
        f"rejected at {place}: found {found}, expected {_expected(grammar, good.encode())}",
        f"  {left}{right}",
        f"  {' ' * display_width(left)}^",
    ]
    if rule := broken_rule(constraint, grammar, text, mismatch[0]):
        lines[-1] += " " + _visible(rule)
    return "\n".join(lines)


def _visible(text: str) -> str:
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def _next_bytes(grammar: Grammar, prefix: bytes) -> tuple[bytes, bool]:
    _, expected, may_stop = grammar._mismatch(prefix + _NOT_UTF_8) or (0, b"", False)
    return bytes(expected), may_stop


def _expected(grammar: Grammar, prefix: bytes) -> str:
    allowed, may_stop = _next_bytes(grammar, prefix)
    spaces = set(b" \t\n") <= set(allowed)
    items: list[str] = []
    singles: list[int] = []
    rest = [byte for byte in allowed if not (spaces and byte in b" \t\n\r")]
    for _, group in itertools.groupby(enumerate(rest), lambda pair: (pair[1] - pair[0], pair[1] < 0x80)):
        run = [byte for _, byte in group]
        if len(run) > 3 and run[0] < 0x80:
            items.append(f"{chr(run[0])!r} to {chr(run[-1])!r}")
        else:
            singles += run

    may_extend = len(singles) <= _MOST_SUGGESTIONS and len(prefix) <= _LONGEST_TEXT_WITH_SUGGESTIONS
    for byte in singles:
        suggestion = bytes([byte])
        while may_extend and len(suggestion) < _LONGEST_SUGGESTION:
            following, may_end = _next_bytes(grammar, prefix + suggestion)
            if len(following) != 1 or may_end:
                break
            suggestion += following
        characters = suggestion.decode(errors="ignore")
        items.append(repr(characters) if characters else "certain non-ASCII characters")
    items = [*dict.fromkeys(items), *["whitespace"] * spaces, *["the end of the text"] * may_stop]
    if len(items) < 2:
        return items[0] if items else "a special token"
    return f"{', '.join(items[:-1])} or {items[-1]}"
