"""Finds the header among a sheet's first rows, and holds the rows below it to its width."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from maskwright._bulk.prompts import MAIN_COLUMNS, as_text, plain_name

#: Where a row is in its file, and its cells.
Line = tuple[str, list[Any]]
SAMPLE = 30


def filled(lines: Iterable[Line]) -> Iterator[Line]:
    return (line for line in lines if not all(map(_is_blank, line[1])))


def sought(wanted: Sequence[str]) -> set[str]:
    """The names by which a header is known."""
    return {*map(plain_name, wanted)} or {"id", *MAIN_COLUMNS}


def find_header(lines: Iterable[Line], wanted: Sequence[str]) -> tuple[int, list[str]]:
    """How many rows stand above the header, and its names.

    Rows are passed over only if the header is certain: it names a column that we look for, and they are
    narrower. Otherwise the header is the first row, and a title there makes the rows below it too wide.
    """
    sample = [cells for _, cells in itertools.islice(lines, SAMPLE)]
    if not sample:
        raise ValueError("the table is empty")
    known, index = sought(wanted), 0
    for place, cells in enumerate(sample):
        if any(isinstance(cell, str) and plain_name(cell) in known for cell in cells):
            width = sum(not _is_blank(cell) for cell in cells)
            # A first row with a name for every column is the header, though a cell below it says "text".
            if all(_width(above) < max(width, 2) for above in sample[:place]):
                index = place
            break
    return index, ["" if it is None else as_text(it) for it in sample[index][: _width(sample[index])]]


def fitted(lines: Iterable[Line], names: Sequence[str]) -> Iterator[Line]:
    count = len(names)
    for place, cells in lines:
        if len(cells) > count and _width(cells) > count:
            raise ValueError(
                f"{place} has {_width(cells)} cells, but the header ({', '.join(names):.80}) has {count}. If "
                "that is a title, name the text's column with --column. Quote a cell that has a separator"
            )
        yield place, cells[:count] + [None] * (count - len(cells))


def _width(cells: Sequence[Any]) -> int:
    return next((index for index in range(len(cells), 0, -1) if not _is_blank(cells[index - 1])), 0)


def _is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())
