"""All that the command prints. A model's or a schema's escape codes must not steer the terminal."""

from __future__ import annotations

import sys
import unicodedata

# Spelled as in JSON, so that JSON with such a character in a string keeps its value.
_CONTROLS = {code: f"\\u{code:04x}" for code in (*range(0x20), *range(0x7F, 0xA0)) if chr(code) not in "\t\n"}


def show(text: str, end: str = "\n") -> None:
    """Prints a result. A pipe or a file gets it exactly."""
    print(text.translate(_CONTROLS) if sys.stdout.isatty() else text, end=end, flush=True)


def progress(text: object, end: str = "\n") -> None:
    print(str(text).translate(_CONTROLS), end=end, file=sys.stderr, flush=True)


def display_width(text: str) -> int:
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)
