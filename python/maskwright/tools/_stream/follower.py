"""Keeps a `Reader` in step with a matcher, through tokens and through rollbacks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from maskwright._native import Matcher
from maskwright.tools._grammar.marks import Description
from maskwright.tools._stream.reader import Mode, Reader, Snapshot

# A rollback reads again from the last checkpoint, so these bound what it costs beyond what it
# undoes. Each takes some tens of microseconds to read, and a checkpoint about two to make.
_BYTES_BETWEEN_CHECKPOINTS = 1024
_MARKS_BETWEEN_CHECKPOINTS = 32


class _Checkpoint(NamedTuple):
    marks: int
    bytes: int
    snapshot: Snapshot
    deliveries: int  # How often deltas had been handed over by then.


class Follower:
    """Reads the marks that all of a matcher's parses agree on, and the bytes between them."""

    def __init__(self, matcher: Matcher, description: Description) -> None:
        self._matcher, self._reader = (
            matcher,
            Reader(description.format, description.names, description.custom),
        )
        #: What has been read: each mark's label and offset, and the bytes.
        self.marks: list[tuple[int, int]] = []
        self.output = bytearray()
        self._deliveries, self._delivered = 0, (0, 0)
        self._checkpoints = [_Checkpoint(0, 0, self._reader.snapshot(), 0)]

    def reader(self) -> Reader:
        """The reader, once it has read all that is settled."""
        self.follow_rollbacks()
        if self._reader.state.mode is not Mode.DONE:
            self._read(*self._matcher._settled(len(self.marks)))
            if self._matcher.is_finished:
                self._reader.finish()
        return self._reader

    def take_deltas(self) -> list[dict[str, Any]]:
        reader = self.reader()
        deltas, reader.deltas = reader.deltas, []
        self._deliveries, self._delivered = self._deliveries + 1, (len(self.marks), len(self.output))
        return deltas

    def follow_rollbacks(self) -> None:
        """Unreads what rollbacks have undone. Tokens that were accepted again are not undone."""
        rewound = self._matcher._take_rewound()
        if rewound is None:
            return
        sure_marks, sure_bytes = min(rewound[0], len(self.marks)), min(rewound[1], len(self.output))
        later, end = self._matcher._settled(sure_marks)
        same = _shared_length(later, self.marks[sure_marks:])
        rewritten = self._matcher._output(sure_bytes, max(sure_bytes, min(end, len(self.output))))
        marks = sure_marks + same
        bytes = sure_bytes + _shared_length(rewritten, self.output[sure_bytes:])
        if same < len(later):
            bytes = min(bytes, later[same][1])
        if (marks, bytes) != (len(self.marks), len(self.output)) or self._reader.state.mode is Mode.DONE:
            self._go_back(marks, bytes)

    def _go_back(self, marks: int, bytes: int) -> None:
        """Unreads at least what lies past these counts, but delivers no delta before them again."""
        checkpoints = self._checkpoints
        while checkpoints[-1].marks > marks or checkpoints[-1].bytes > bytes:
            checkpoints.pop()
        start = checkpoints[-1]
        marks, bytes = min(marks, self._delivered[0]), min(bytes, self._delivered[1])
        again = [mark for mark in self.marks[start.marks : marks] if mark[1] <= bytes]
        if start.marks + len(again) < len(self.marks):
            bytes = min(bytes, self.marks[start.marks + len(again)][1])
        del self.marks[start.marks :], self.output[start.bytes :]
        self._reader.restore(start.snapshot)
        if start.deliveries != self._deliveries:
            self._read(again, bytes)
            self._reader.deltas.clear()
            self._deliveries, self._delivered = self._deliveries + 1, (len(self.marks), len(self.output))

    def _read(self, marks: Sequence[tuple[int, int]], end: int) -> None:
        for mark in marks:
            self._read_until(mark[1])
            self._reader.mark(mark[0])
            self.marks.append(mark)
            if len(self.marks) - self._checkpoints[-1].marks >= _MARKS_BETWEEN_CHECKPOINTS:
                self._add_checkpoint()
        self._read_until(end)

    def _read_until(self, end: int) -> None:
        while (start := len(self.output)) < end:
            data = self._matcher._output(start, min(end, start + _BYTES_BETWEEN_CHECKPOINTS))
            self.output += data
            self._reader.read(data)
            if len(self.output) - self._checkpoints[-1].bytes >= _BYTES_BETWEEN_CHECKPOINTS:
                self._add_checkpoint()

    def _add_checkpoint(self) -> None:
        snapshot = self._reader.snapshot()
        self._checkpoints.append(_Checkpoint(len(self.marks), len(self.output), snapshot, self._deliveries))


def _shared_length(first: Sequence[object], second: Sequence[object]) -> int:
    length = min(len(first), len(second))
    if first[:length] == second[:length]:
        return length
    return next(index for index in range(length) if first[index] != second[index])
