"""Reasoning and content of a turn that had no masks, and so may hold any bytes and any markers."""

from __future__ import annotations

import codecs
import enum

from maskwright.tools import Format
from maskwright.tools._adapters import Delta


class _Part(enum.Enum):
    START = enum.auto()  # Reasoning may open.
    REASONING = enum.auto()
    OPENING = enum.auto()  # The answer's own opening may come.
    CONTENT = enum.auto()


class PlainTurn:
    """Gives what a `ChatStream` would for a turn that its masks allow. Without a format, all is content."""

    def __init__(self, format: Format | None) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._padding = format.padding if format else ""
        self._think = format.think if format and format.think and format.reasoning != "off" else ("", "")
        self._answer = format.answer if format and format.answer else ("", "")
        self._empty_think = format.empty_think if format and any(self._think) else ""
        self._trims_answer = format is not None and format.answer is not None
        self._part = _Part.REASONING if format and format.reasoning == "open" else _Part.START
        self._strips_start = self._trims_answer or self._part is _Part.REASONING
        self._held = ""

    @property
    def is_reasoning(self) -> bool:
        return self._part is _Part.REASONING

    def is_in_marker(self, token: bytes) -> bool:
        """Whether a special token is one of the markers here, or a piece of one."""
        return any(token in marker.encode() for marker in (*self._think, *self._answer, self._empty_think))

    def push(self, data: bytes) -> list[Delta]:
        self._held += self._decoder.decode(data)
        return self._read(is_last=False)

    def finish(self) -> list[Delta]:
        return self._read(is_last=True)

    def _read(self, is_last: bool) -> list[Delta]:
        deltas: list[Delta] = []
        if self._part is _Part.START:
            openers = {self._think[0]: _Part.REASONING, self._empty_think: _Part.OPENING}
            self._open(openers, _Part.OPENING, is_last)
        if self._part is _Part.REASONING:
            deltas += self._text("reasoning", self._think[1], _Part.OPENING, is_last)
        if self._part is _Part.OPENING:
            self._open({self._answer[0]: _Part.CONTENT}, _Part.CONTENT, is_last)
        if self._part is _Part.CONTENT:
            deltas += self._text("content", self._answer[1], _Part.CONTENT, is_last)
        return deltas

    def _open(self, openers: dict[str, _Part], otherwise: _Part, is_last: bool) -> None:
        """Goes to the part whose opener comes next, once enough text has come to tell."""
        text, markers = self._held.lstrip(self._padding), sorted(filter(None, openers), key=len, reverse=True)
        if not is_last and any(marker != text and marker.startswith(text) for marker in markers):
            return
        if marker := next(filter(text.startswith, markers), ""):
            self._held, self._strips_start = text[len(marker) :], True
        self._part = openers[marker] if marker else otherwise

    def _text(self, key: str, closer: str, following: _Part, is_last: bool) -> list[Delta]:
        """Passes text on, but holds back what may be the start of `closer`, and the padding before it."""
        held = self._held.lstrip(self._padding) if self._strips_start else self._held
        if closer and closer in held:
            text, _, self._held = held.partition(closer)
            text, self._part, self._strips_start = text.rstrip(self._padding), following, True
        else:
            sizes = () if is_last else range(min(len(closer) - 1, len(held)), 0, -1)
            text = held[: len(held) - next((n for n in sizes if held.endswith(closer[:n])), 0)]
            if self._trims_answer or key == "reasoning":
                text = text.rstrip(self._padding)
            self._held, self._strips_start = held[len(text) :], self._strips_start and not text
        return [{key: text}] if text else []
