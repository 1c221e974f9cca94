"""A bulk run's output file: JSON Lines that are only appended, so that the file is its own checkpoint.

Each row says which input row it answers, and under which task. A run reads that to resume.
"""

from __future__ import annotations

import contextlib
import json
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from ._rows import Row

#: Rises only if a member changes its meaning. Readers ignore members that they do not know.
VERSION = 1
_ROW_START = b'{"row": '
# JSON lets a string hold these, but some readers, such as `str.splitlines`, end a line there.
_OTHER_LINE_BREAKS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}

Write = Callable[[Row, str], None]


@contextlib.contextmanager
def open_results(name: str | None, rows: Sequence[Row], task: str) -> Iterator[tuple[dict[int, Any], Write]]:
    """The rows that an earlier run wrote, by number, and a function that adds one, given its members."""

    def line(row: Row, members: str) -> str:
        start = {"row": row.number} | ({} if row.id is None else {"id": row.id})
        run = {"version": VERSION, "task": task, "input": row.digest}
        text = f'{json.dumps(start, ensure_ascii=False)[:-1]}, {members}, "run": {json.dumps(run)}}}\n'
        return text.translate(_OTHER_LINE_BREAKS)

    if name in (None, "-"):
        yield {}, lambda row, members: print(line(row, members), end="", file=sys.stdout, flush=True)
        return

    from filelock import FileLock, Timeout

    path = Path(str(name)).expanduser()
    if not path.parent.is_dir() or (path.exists() and not path.is_file()):
        raise ValueError(f"cannot write {name}: it must be a file in a folder that exists")
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(FileLock(f"{path.resolve()}.lock", timeout=0))
        except Timeout:
            raise ValueError(f"another run is writing {name}") from None
        data = path.read_bytes() if path.exists() else b""
        done, length = _read_done(str(name), data, rows, task)
        file = stack.enter_context(path.open("ab"))
        file.truncate(length)
        if length and data[length - 1 : length] != b"\n":
            file.write(b"\n")

        def write(row: Row, members: str) -> None:
            # The escape of half a surrogate pair is the same in Python and in JSON.
            file.write(line(row, members).encode(errors="backslashreplace"))
            file.flush()
            os.fsync(file.fileno())

        yield done, write


def _read_done(name: str, data: bytes, rows: Sequence[Row], task: str) -> tuple[dict[int, Any], int]:
    """The finished rows, and the length of the file without a last one that was cut off."""
    done: dict[int, Any] = {}
    lines = data.split(b"\n")
    for number, line in enumerate(lines, start=1):
        if not line.strip():
            continue
        try:
            stored = json.loads(line.decode("utf-8-sig"))
        except ValueError:
            stored = None
            # A machine that loses power may leave zeros in place of what was being written.
            if number == len(lines) and _ROW_START.startswith(line.rstrip(b"\0")[: len(_ROW_START)]):
                return done, len(data) - len(line)
        if fault := _fault(stored, rows, task):
            raise ValueError(f"cannot resume {name}: line {number} {fault}; choose another --output")
        done[stored["row"]] = stored
    return done, len(data)


def _fault(stored: Any, rows: Sequence[Row], task: str) -> str | None:
    """Why a stored row does not belong to this run."""
    run = stored.get("run") if isinstance(stored, dict) else None
    if isinstance(run, dict) and run.get("version", VERSION) != VERSION:
        return f"is in format version {run['version']}, and this maskwright knows {VERSION}"
    if not isinstance(run, dict) or not isinstance(place := stored.get("row"), int):
        return "is not a row that maskwright wrote"
    if run.get("task") != task:
        return "was written for another constraint, model, PROMPT or --system"
    if not 1 <= place <= len(rows) or rows[place - 1].digest != run.get("input"):
        return f"answers a row {place} that the input no longer has in that place"
    return None
