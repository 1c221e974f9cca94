"""The marks that a format writes into its grammar, and from which a stream reads the output."""

from __future__ import annotations

import enum
from dataclasses import dataclass
from typing import Any, Literal

CallIds = Literal["random", "short", "written"]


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
    PARAMETERS = 8  # XML-like arguments, made of the next three.
    KEY = 9
    STRING = 10
    VALUE = 11
    ARGUMENTS_END = 12
    CALL_END = 13
    UNUSUAL = 14  # A spelling that is accepted, but that force_tool avoids.
    # These two only guide force_tool, and do not end the bytes of the mark before.
    ANSWER = 15  # An answer, or a call that may yet turn out to be one.
    NAME = 16  # Where a tool's name is spelled.
    FIRST_TOOL = 17  # Plus a tool's index: its name is now certain.


@dataclass(frozen=True)
class Description:
    """What a stream must know about a tools grammar besides its marks."""

    names: tuple[str, ...]
    spellings: tuple[str, ...]  # How each name is written after the mark NAME.
    custom: frozenset[str]
    chat_tools: list[dict[str, Any]]
    padding: str
    call_ids: CallIds
    delimits_names: bool
