"""Rewrites a Python literal as JSON, a fragment at a time.

The masks have already made sure that it is well formed. JSON itself passes unchanged.
"""

from __future__ import annotations

import json
from typing import NamedTuple

_KEYWORDS = {"T": ("True", "true"), "F": ("False", "false"), "N": ("None", "null")}
_ESCAPE_LENGTHS = {"x": 4, "U": 10}


class Literal(NamedTuple):
    """Where the fragments so far have ended."""

    quote: str = ""  # That of the open string.
    escape: str = ""  # The start of an escape.
    skipping: int = 0  # The letters that remain of a keyword that has been rewritten.


def to_json(fragment: str, state: Literal) -> tuple[str, Literal]:
    quote, escape, skipping = state
    written = []
    for character in fragment:
        if skipping:
            skipping -= 1
        elif escape or character == "\\":
            escape += character
            if len(escape) == _ESCAPE_LENGTHS.get(escape[1:2], 2):
                written.append(_json_escape(escape, quote))
                escape = ""
        elif character == quote or (not quote and character in "'\""):
            written.append('"')
            quote = "" if quote else character
        elif quote:
            written.append(json_string(character) if character == '"' or character < " " else character)
        elif character in _KEYWORDS:
            python, word = _KEYWORDS[character]
            written.append(word)
            skipping = len(python) - 1
        else:
            written.append(character)
    return "".join(written), Literal(quote, escape, skipping)


def json_string(text: str) -> str:
    """`text` as it stands inside the quotes of a JSON string."""
    return json.dumps(text, ensure_ascii=False)[1:-1]


def _json_escape(escape: str, quote: str) -> str:
    if escape[1] in '"\\bfnrtu' or (escape[1], quote) == ("/", '"'):
        return escape
    # Python keeps a backslash that starts no escape.
    return json_string(escape.encode().decode("unicode_escape") if escape[1] in "'avxU" else escape)
