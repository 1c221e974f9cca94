"""Pydantic's patterns, in Rust's dialect or Python's, as patterns of JSON Schema.

JSON Schema's `\\w`, `\\d` and `\\b` are ASCII, and those of both dialects are Unicode.
"""

from __future__ import annotations

import functools
import re
import sys

_RUST_CLASSES = {
    "w": r"\p{Alphabetic}\p{M}\p{Nd}\p{Pc}\u200c\u200d",
    "d": r"\p{Nd}",
    "s": r"\p{White_Space}",
}
_ASCII_CLASSES = {"w": "A-Za-z0-9_", "d": "0-9", "s": r" \t-\r"}
_FLAGS = {re.IGNORECASE: "i", re.MULTILINE: "m", re.DOTALL: "s", re.VERBOSE: "x"}
# An escape, the start of a class with the `]` that may be its first member, or any other character.
_PIECE = re.compile(r"\\.|\[\^?\]?|.", re.DOTALL)


def translate(pattern: str | re.Pattern[str], is_python: bool) -> str:
    flags = ""
    if isinstance(pattern, re.Pattern) or is_python:
        compiled = re.compile(pattern)
        pattern = re.sub(r"^\(\?[aiLmsux]+\)", "", compiled.pattern)
        flags = "".join(letter for flag, letter in _FLAGS.items() if compiled.flags & flag)
        is_python, members = True, _ASCII_CLASSES.__getitem__ if compiled.flags & re.ASCII else _python_class
    else:
        members = _RUST_CLASSES.__getitem__

    pieces, depth = [f"(?{flags})" if flags else ""], 0
    for piece in _PIECE.findall(pattern):
        name = piece[1:] if piece[0] == "\\" else ""
        if name in ("w", "d", "s"):
            piece = members(name) if depth else f"[{members(name)}]"
        elif name in ("W", "D", "S"):
            piece = f"[^{members(name.lower())}]"
        elif name in ("b", "B") and not depth:
            word = f"[{members('w')}]"
            after_word, elsewhere = ("!", "=") if name == "b" else ("=", "!")
            piece = f"(?:(?<={word})(?{after_word}{word})|(?<!{word})(?{elsewhere}{word}))"
        elif piece[0] == "[" and depth and is_python:  # Only Rust nests classes.
            depth -= piece.endswith("]")
            piece = "\\" + piece
        elif piece[0] == "[":
            depth, piece = depth + 1, piece.replace("]", r"\]")
        elif piece == "]" and depth:
            depth -= 1
        pieces.append(piece)
    return "".join(pieces)


@functools.cache
def _python_class(name: str) -> str:
    """Asked of `re` itself, whose version of Unicode is older than the engine's."""
    everything = "".join(map(chr, range(sys.maxunicode + 1)))
    runs = (run.span() for run in re.finditer(rf"\{name}+", everything))
    return "".join(rf"\u{{{start:x}}}-\u{{{end - 1:x}}}" for start, end in runs)
