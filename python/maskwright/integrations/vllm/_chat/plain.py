"""Reasoning and content of a turn that had no masks, and so may hold any bytes and any markers."""

from __future__ import annotations

import codecs
import dataclasses

from maskwright.tools import Format
from maskwright.tools._adapters import Delta, Label, Reader, read_format

_ALL_CONTENT = dataclasses.replace(read_format("hermes"), think=None, padding="")


class PlainTurn:
    """Finds the markers in the text, and gives a `Reader` the marks that a matcher would have passed."""

    def __init__(self, format: Format = _ALL_CONTENT) -> None:
        self._reader, self._padding = Reader(format), format.padding
        self._decoder, self._held = codecs.getincrementaldecoder("utf-8")("replace"), ""
        think = format.think if format.think and format.reasoning != "off" else ("", "")
        begin, end = (text.lstrip(format.padding) for text in format.answer or ("", ""))
        empty = format.empty_think if any(think) else ""
        self._markers = [marker.encode() for marker in (*think, begin, end, empty)]
        self._closers = {Label.REASONING: think[1], Label.CONTENT: end}
        #: What may come next, as long as the reader is between two parts.
        self._openers = {think[0]: Label.REASONING, empty: Label.FRAME, begin: Label.CONTENT}
        self._begin, self._part = begin, Label.FRAME
        if format.reasoning == "open":
            self._enter(Label.REASONING)

    @property
    def is_reasoning(self) -> bool:
        return self._part == Label.REASONING

    def is_in_marker(self, token: bytes) -> bool:
        """Whether a special token is one of the markers here, or a piece of one."""
        return any(token in marker for marker in self._markers)

    def push(self, data: bytes, *, is_last: bool = False) -> list[Delta]:
        self._held += self._decoder.decode(data)
        while self._held and (self._open if self._part == Label.FRAME else self._pass_on)(is_last):
            pass
        if is_last:
            self._reader.finish()
        deltas, self._reader.deltas = self._reader.deltas, []
        return deltas

    def _open(self, is_last: bool) -> bool:
        """Enters the part whose marker comes next, or else the content. False if it is too early to tell."""
        text, markers = self._held.lstrip(self._padding), sorted(filter(None, self._openers), key=len)
        if not is_last and any(marker != text and marker.startswith(text) for marker in markers):
            return False
        if not text and (self._begin or self._closers[Label.CONTENT]):
            return False  # Padding outside the answer's markers is no content.
        marker = next(filter(text.startswith, reversed(markers)), "")
        if marker:
            self._held = text[len(marker) :]
        if marker and self._openers[marker] == Label.FRAME:
            self._reader.mark(Label.REASONING)  # It stands for an empty block, and is padded like one.
        self._enter(self._openers[marker] if marker else Label.CONTENT)
        return True

    def _pass_on(self, is_last: bool) -> bool:
        """Reads up to the part's closing marker, or to what may be its start. True if it has come."""
        held, closer = self._held, self._closers[self._part]
        text, found, rest = held.partition(closer) if closer else (held, "", "")
        if not found and not is_last:
            sizes = range(min(len(closer) - 1, len(held)), 0, -1)
            end = len(held) - next((size for size in sizes if held.endswith(closer[:size])), 0)
            text, rest = held[:end], held[end:]
        self._held = rest
        self._reader.read(text.encode())
        if found:
            self._enter(Label.FRAME)
        return bool(found)

    def _enter(self, part: Label) -> None:
        self._part, self._openers = part, {self._begin: Label.CONTENT}
        self._reader.mark(part)
