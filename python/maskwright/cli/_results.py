"""A bulk run's output file: JSON Lines that are appended, so that the file is its own checkpoint.

Each row says which input row it answers, and under which task. A run reads that to resume.
"""

from __future__ import annotations

import contextlib
import os
import shutil
import time
from array import array
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from maskwright._bulk.exact_json import dumps, lenient_loads

from ._tables import table_suffix

#: Rises only if a member changes its meaning. Readers ignore members that they do not know.
VERSION = 1
_ROW_START = b'{"row": '
# JSON lets a string hold these, but some readers, such as `str.splitlines`, end a line there.
_OTHER_LINE_BREAKS = "\x85\u2028\u2029"


def results_path(output: str) -> Path:
    """Where the rows of `--output` are stored. A table is made from such a file, which stays beside it."""
    return Path(f"{output}.jsonl" if table_suffix(output) else output).expanduser()


def line_of(stored: dict[str, Any]) -> str:
    line = dumps(stored, plain=("fields", "quotes", "run"))
    for character in _OTHER_LINE_BREAKS:
        line = line.replace(character, f"\\u{ord(character):04x}")
    return line


def stored_rows(file: IO[bytes]) -> Iterator[tuple[int, int, dict[str, Any]]]:
    """Each row with its line's number and offset. `file` is left before a last line that was cut off."""
    end = file.seek(0)
    for number, line in enumerate(file, start=1):
        start, end = end, end + len(line)
        if not line.strip():
            continue
        try:
            stored = lenient_loads(line.decode().removeprefix("\ufeff"))
        except ValueError:
            stored = None
            # A machine that loses power may leave zeros in place of what was being written.
            if not line.endswith(b"\n") and _ROW_START.startswith(line.rstrip(b"\0")[: len(_ROW_START)]):
                file.seek(start)
                return
        run = stored.get("run") if isinstance(stored, dict) else None
        if isinstance(run, dict) and run.get("version", VERSION) != VERSION:
            version = run["version"]
            raise ValueError(
                f"line {number} is in format version {version}, and this maskwright knows {VERSION}"
            )
        if not isinstance(run, dict) or not isinstance(stored.get("row"), int):
            raise ValueError(f"line {number} is not a row that maskwright wrote")
        yield number, start, stored


class Results:
    """The file of a run over `count` rows. A later line for a row replaces an earlier one."""

    def __init__(self, path: Path, count: int) -> None:
        self._path, self._synced = path, time.monotonic()
        self._file = path.open("r+b" if path.exists() else "w+b")
        #: Where each row's line starts, or -1.
        self._offsets = array("q", [-1]) * count
        self._is_tidy, self._last_row = True, 0

    def read(self) -> Iterator[tuple[int, dict[str, Any]]]:
        """The stored rows with their lines' numbers. The file is changed only once all have been taken."""
        for number, offset, stored in stored_rows(self._file):
            yield number, stored
            self._note(stored["row"], offset)
        end = self._file.tell()
        if end < self._path.stat().st_size:
            self._file.truncate()
        if end:
            self._file.seek(end - 1)
            self._file.write(b"" if self._file.read(1) == b"\n" else b"\n")

    def write(self, stored: dict[str, Any]) -> None:
        self._note(stored["row"], self._file.tell())
        # The escape of half a surrogate pair is the same in Python and in JSON.
        self._file.write(line_of(stored).encode(errors="backslashreplace") + b"\n")
        # A flushed row outlives the process. Outliving the machine takes milliseconds, so rows share that.
        self._file.flush()
        if time.monotonic() > self._synced + 1:
            os.fsync(self._file.fileno())
            self._synced = time.monotonic()

    def close(self) -> None:
        self._file.close()

    def finish(self) -> None:
        """Closes the file, with each row in it once, in order."""
        self._file.flush()
        os.fsync(self._file.fileno())
        if not self._is_tidy:
            with replacing(self._path) as draft, draft.open("wb") as tidy, self._file as file:
                for offset in self._offsets:
                    file.seek(offset)
                    tidy.write(file.readline().removeprefix(b"\xef\xbb\xbf"))
        self.close()

    def _note(self, row: int, offset: int) -> None:
        self._offsets[row - 1] = offset
        self._is_tidy, self._last_row = self._is_tidy and row > self._last_row, row


@contextlib.contextmanager
def open_results(path: Path, count: int) -> Iterator[Results]:
    if not path.parent.is_dir() or (path.exists() and not path.is_file()):
        raise ValueError(f"cannot write {path}: it must be a file in a folder that exists")
    with _locked(path), contextlib.closing(Results(path, count)) as results:
        yield results


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A file to write, which takes the place of `path` whole or not at all."""
    path = path.resolve()
    draft = path.with_name(f".{path.name}.part")
    try:
        draft.touch()
        if path.exists():
            shutil.copymode(path, draft)
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextlib.contextmanager
def _locked(path: Path) -> Iterator[None]:
    from filelock import FileLock, Timeout

    lock = FileLock(f"{path.resolve()}.lock", timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise ValueError(f"another run is writing {path}") from None
    try:
        yield
    finally:
        # While it is held, so that no other run loses its lock. Windows refuses, and removes it on release.
        with contextlib.suppress(OSError):
            os.unlink(lock.lock_file)
        lock.release()
