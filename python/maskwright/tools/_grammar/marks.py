"""The marks that a format writes into its grammar, and from which a stream reads the output."""

from __future__ import annotations

import enum
from dataclasses import dataclass
from typing import Any

from maskwright.tools._format.format import Format, Reasoning
from maskwright.tools._request.request import Request


class Label(enum.IntEnum):
    """Each mark says what the bytes up to the next one are."""

    FRAME = 0  # Markers and other fixed text.
    REASONING = 1
    CONTENT = 2
    EXACT_CONTENT = 3  # Content whose padding belongs to the response format.
    CALL = 4  # A call is now certain.
    CALL_ID = 5
    ARGUMENTS = 6  # Passed on as written.
    ESCAPED_ARGUMENTS = 7  # The inside of a JSON string.
    # Delimited arguments are an object, made of the next six.
    OBJECT = 8
    ARRAY = 9
    CLOSE = 10  # The end of the newest object or array.
    KEY = 11
    ITEM = 12
    STRING = 13  # Raw text.
    VALUE = 14  # JSON or a Python literal.
    ARGUMENTS_END = 15
    CALL_END = 16
    UNUSUAL = 17  # A spelling that is accepted, but that force_tool avoids.
    # These two only guide force_tool, and do not end the bytes of the mark before.
    ANSWER = 18  # An answer, or a call that may yet turn out to be one.
    NAME = 19  # Where a tool's name is spelled.
    FIRST_TOOL = 20  # Plus a tool's index: its name is now certain.


@dataclass(frozen=True)
class Description:
    """What a stream, and the prompt before it, must know about a tools grammar besides its marks."""

    names: tuple[str, ...]
    spellings: tuple[str, ...]  # How each name is written after the mark NAME.
    custom: frozenset[str]
    chat_tools: list[dict[str, Any]]
    format: Format
    reasoning: Reasoning
    request: Request  # As it was given, so that it can be written again for a template.
