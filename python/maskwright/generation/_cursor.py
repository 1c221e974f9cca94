"""Finds the values in a JSON text that is valid as far as it goes, and the place of the one that is due."""

from __future__ import annotations

import json
import re
from typing import NamedTuple

Path = tuple[int | str | None, ...]

# A whole string, a sign, or a bare value with something after it.
_LEXEME = re.compile(r'\s*("(?:[^"\\]|\\.)*"|[\[\]{},:]|[^\s\[\]{},:"]+(?=[\s\]},]))', re.DOTALL)


class Value(NamedTuple):
    start: int
    end: int
    path: Path


class Cursor(NamedTuple):
    """A place between two lexemes. The text after it may be read again and again as it grows."""

    offset: int = 0
    #: For each open array or object, the index or key of its current member; `None` while a key is due.
    path: Path = ()
    #: Where each of them starts.
    starts: tuple[int, ...] = ()
    is_value_due: bool = True

    def advanced(self, text: str) -> tuple[Cursor, list[Value]]:
        """The cursor after the whole lexemes of `text`, which starts at it, and the values that they end."""
        _, path, starts, is_due = self
        values, done = [], 0
        while match := _LEXEME.match(text, done):
            lexeme, start, done = match[1], self.offset + match.start(1), match.end()
            is_due = lexeme in ("[", ":") or (lexeme == "," and isinstance(path[-1], int))
            if lexeme in ("[", "{"):
                path, starts = (*path, 0 if lexeme == "[" else None), (*starts, start)
            elif lexeme == ",":
                path = (*path[:-1], path[-1] + 1 if isinstance(path[-1], int) else None)
            elif lexeme in ("]", "}"):
                start, path, starts = starts[-1], path[:-1], starts[:-1]
                values.append(Value(start, self.offset + done, path))
            elif path and path[-1] is None:
                path = (*path[:-1], json.loads(lexeme))
            elif lexeme != ":":
                values.append(Value(start, self.offset + done, path))
        return Cursor(self.offset + done, path, starts, is_due), values


def values_in(text: str, is_finished: bool) -> list[Value]:
    """The finished values in the text's order, less the outermost if it has members."""
    values = Cursor().advanced(text + " " * is_finished)[1]
    return sorted((it for it in values if it.path or text[it.start] not in "[{"), key=lambda it: it.start)


def pointer_of(path: Path) -> str:
    return "".join("/" + str(part).replace("~", "~0").replace("/", "~1") for part in path)
