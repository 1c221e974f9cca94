"""Rewrites a Python literal as JSON, a fragment at a time.

The masks have already made sure that it is well formed, and that its escapes are JSON's or `\\'`.
JSON itself passes unchanged.
"""

from __future__ import annotations

from typing import NamedTuple

_KEYWORDS = {"T": ("True", "true"), "F": ("False", "false"), "N": ("None", "null")}


class Literal(NamedTuple):
    """Where the fragments so far have ended."""

    quote: str = ""  # That of the open string.
    in_escape: bool = False
    skipping: int = 0  # The letters that remain of a keyword that has been rewritten.


def to_json(fragment: str, state: Literal) -> tuple[str, Literal]:
    quote, in_escape, skipping = state
    written = []
    for character in fragment:
        if skipping:
            skipping -= 1
        elif in_escape:
            written.append("'" if character == "'" else "\\" + character)
            in_escape = False
        elif character == "\\":
            in_escape = True
        elif character == quote or (not quote and character in "'\""):
            written.append('"')
            quote = "" if quote else character
        elif quote:
            written.append('\\"' if character == '"' else character)
        elif character in _KEYWORDS:
            python, json = _KEYWORDS[character]
            written.append(json)
            skipping = len(python) - 1
        else:
            written.append(character)
    return "".join(written), Literal(quote, in_escape, skipping)
