"""Where an answer's quotes stand in their sources."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass

from maskwright._grammar import bare_schema
from maskwright.tools._adapters import Description

from ._answer import Answer
from ._cursor import Path, pointer_of
from ._fields import values_of
from ._outline import Keywords, Outline
from .prompt import Source


@dataclass(frozen=True)
class QuoteSpan:
    """`source[start:end]` is the quote. If it stands in several places, this is the first.

    Attributes:
        key: The index of the source's message in the prompt, or its name in a record. `None` for a source
            that the schema gave, and for a prompt of token ids.
    """

    source: str
    key: int | str | None
    start: int
    end: int


def quotes_of(answer: Answer) -> dict[str, QuoteSpan]:
    source, outlines = answer.grammar._json, {}
    if source:
        outlines[0] = answer.outline or Outline(source.outline())
    elif answer.message and isinstance(described := answer.grammar._tools, Description):
        tools = {tool.name: tool for tool in described.request.tools}
        for index, call in enumerate(answer.message.get("tool_calls") or ()):
            tool = tools.get(call.get("function", {}).get("name"))
            if tool and tool.parameters and (parameters := bare_schema(tool.parameters, lenient=True)._json):
                outlines[index] = Outline(parameters.outline())

    def cases_at(path: Path) -> list[Keywords]:
        call, inner = (0, path) if source else (path[1], path[4:])
        return outlines[call].cases_at(inner) if call in outlines else []

    quotes = {}
    for path, _, value in values_of(answer):
        for case in cases_at(path) if value.startswith('"') else ():
            if own := case.get("x-quote"):
                sources = [Source(own, None)] if isinstance(own, str) else answer.sources
                if span := _find(json.loads(value), sources):
                    quotes[pointer_of(path)] = span
    return quotes


def _find(words: str, sources: Sequence[Source]) -> QuoteSpan | None:
    """A place between words is preferred, so that "art" is not found in "party"."""
    for pattern in (rf"(?<!\w){re.escape(words)}(?!\w)", re.escape(words)):
        for text, key in sources:
            if found := re.search(pattern, text):
                return QuoteSpan(text, key, *found.span())
    return None
