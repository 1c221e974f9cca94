"""The rows of a bulk run's input, which is a table or JSON Lines."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

from maskwright._bulk.exact_json import loads
from maskwright._bulk.prompts import is_conversation, select

from ._digests import digest
from ._files import FENCE_LINE, open_file, read_lines
from ._tables import Table, open_table, table_suffix


class Row(NamedTuple):
    number: int  # Counted from 1, without blank lines.
    place: str
    digest: str
    #: For a line that is not JSON, a `ValueError`, so that it gets its place in the output.
    value: Any


@contextlib.contextmanager
def open_input(name: str, wanted: Sequence[str]) -> Iterator[Table]:
    """`book.xlsx#Orders` names a sheet."""
    path, _, sheet = name.rpartition("#")
    if table_suffix(path) != ".xlsx" or Path(name).expanduser().is_file():
        path, sheet = name, ""
    with open_file(path) as file:
        yield open_table(path, file, wanted, sheet) if table_suffix(path) else _JsonLines(path, file)


def read_rows(table: Table, wanted: Sequence[str]) -> Iterator[Row]:
    """A table's row holds only its `id` and what the model reads, so no other cell can spoil it."""
    if isinstance(table, _JsonLines):
        return table.read()
    try:
        id, read, _ = select(tuple(table.names), tuple(wanted))
    except ValueError as error:
        raise ValueError(f"{table.name}: {error}") from None
    records = table.records(read if id is None or id in read else [id, *read])
    return (Row(number, place, digest(it), it) for number, (place, it) in enumerate(records, start=1))


class _JsonLines(Table):
    def __init__(self, name: str, file: IO[bytes]) -> None:
        self.name, self._file, self.names = name, file, []

    def read(self) -> Iterator[Row]:
        number = 0
        for line_number, line in enumerate(read_lines(self.name, self._file), start=1):
            line = line.strip("\ufeff \t\n")  # Files that were joined keep their byte order marks.
            if not line.strip() or FENCE_LINE.fullmatch(line):
                continue
            number, value = number + 1, _parsed(line)
            if number == 1 and (line == "{" or (line.startswith("[") and not is_conversation(value))):
                raise ValueError(
                    f"{self.name} is not JSON Lines, which has one whole value on each line; try jq -c '.[]'"
                )
            yield Row(
                number, f"line {line_number}", digest(line if isinstance(value, ValueError) else value), value
            )

    def all_names(self) -> list[str]:
        if not self.names:
            self.names = list(dict.fromkeys(name for row in self.read() for name in _record(row.value)))
        return self.names

    def rows(self) -> Iterator[tuple[str, list[Any]]]:
        names = self.all_names()
        return ((row.place, list(map(_record(row.value).get, names))) for row in self.read())


def _record(value: Any) -> dict[str, Any]:
    if isinstance(value, (dict, ValueError)):
        return value if isinstance(value, dict) else {}
    return {"messages" if is_conversation(value) else "text": value}


def _parsed(line: str) -> Any:
    try:
        return loads(line)
    except json.JSONDecodeError as error:
        return ValueError(f"column {error.colno}: not valid JSON: {error.msg}")
    except (ValueError, RecursionError) as error:
        return ValueError(f"not valid JSON: {error}")
