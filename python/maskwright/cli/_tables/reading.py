"""A table as rows of cells. A run reads it several times, and never holds it whole."""

from __future__ import annotations

import contextlib
import csv
import datetime
import functools
import itertools
import re
import warnings
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any

from maskwright._bulk.columns import distinct
from maskwright._bulk.prompts import plain_name

from .._files import FENCE_LINE, read_lines
from .._terminal import progress
from .header import SAMPLE, Line, filled, find_header, fitted, sought

_SUFFIXES = {".csv": ".csv", ".tsv": ".tsv", ".parquet": ".parquet", ".xlsx": ".xlsx", ".xlsm": ".xlsx"}
#: Rows at a time, and so the size of a Parquet file's row groups.
BATCH = 8192
# How `surrogateescape` reads a byte that is not UTF-8.
_BAD_BYTE = re.compile("[\udc80-\udcff]")


def table_suffix(name: str) -> str | None:
    suffix = Path(name).suffix.lower()
    if suffix in (".xls", ".xlsb", ".ods", ".numbers"):
        raise ValueError(f"{name}: {suffix} files are not supported; use .xlsx or .csv")
    return _SUFFIXES.get(suffix)


def open_table(name: str, file: IO[bytes], wanted: Sequence[str], sheet: str) -> Table:
    suffix = table_suffix(name)
    if suffix == ".parquet":
        return Parquet(name, file)
    with _blamed(name):
        lines = _excel(file, sheet) if suffix == ".xlsx" else _separated(name, file, wanted, suffix == ".tsv")
        return _Sheet(name, lines, wanted)


class Table(ABC):
    name: str
    names: list[str]

    @abstractmethod
    def rows(self) -> Iterator[Line]:
        """Each with a cell for each of `all_names()`."""

    def all_names(self) -> list[str]:
        return self.names

    def records(self, names: Sequence[str]) -> Iterator[tuple[str, dict[str, Any]]]:
        places = {name: self.names.index(name) for name in names}
        for place, cells in self.rows():
            record = {name: cells[index] for name, index in places.items()}
            with _blamed(self.name):
                _check_encoding(place, list(record.values()))
            yield place, record


class _Sheet(Table):
    def __init__(self, name: str, lines: Callable[[], Iterator[Line]], wanted: Sequence[str]) -> None:
        self.name, self._lines = name, lines
        self._above, header = find_header(filled(lines()), wanted)
        _check_encoding("the header", header)
        self.names = distinct(header)
        if self._above:
            progress(f"{name}: the rows above the header ({', '.join(header):.80}) are left out.")

    def rows(self) -> Iterator[Line]:
        with _blamed(self.name):
            yield from fitted(itertools.islice(filled(self._lines()), self._above + 1, None), self.names)


class Parquet(Table):
    def __init__(self, name: str, file: IO[bytes]) -> None:
        from maskwright._bulk import arrow  # noqa: I001 (It says what to install.)

        import pyarrow.parquet

        self.name, self._arrow = name, arrow
        with _blamed(name):
            # With a buffer, a row group of any size is read piece by piece.
            self._file = pyarrow.parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
        self.schema = self._file.schema_arrow
        self.names = self.schema.names

    def batches(self, names: Sequence[str] | None = None) -> Iterator[Any]:
        with _blamed(self.name):
            yield from self._file.iter_batches(BATCH, columns=names, use_threads=False)

    def records(self, names: Sequence[str]) -> Iterator[tuple[str, dict[str, Any]]]:
        records = (it for batch in self.batches(names) for it in self._arrow.records_of(batch, names))
        return ((f"row {number}", it) for number, it in enumerate(records, start=1))

    def rows(self) -> Iterator[Line]:
        return ((place, list(record.values())) for place, record in self.records(self.names))


def _separated(
    name: str, file: IO[bytes], wanted: Sequence[str], is_tsv: bool
) -> Callable[[], Iterator[Line]]:
    """Every cell is text, so `007` stays as it is."""
    csv.field_size_limit(2**31 - 1)

    def lines(separator: str, is_spaced: bool = False) -> Iterator[Line]:
        text = read_lines(name, file, newline="", errors="surrogateescape")
        reader, start = csv.reader(text, delimiter=separator, skipinitialspace=is_spaced, strict=True), 1
        try:
            for cells in reader:
                if len(cells) != 1 or not FENCE_LINE.fullmatch(cells[0]):
                    yield f"line {start}", cells
                start = reader.line_num + 1
        except csv.Error as error:
            raise ValueError(
                f'line {start}: {error}; a quote within a quoted cell is written as ""'
            ) from None

    def sample(separator: str) -> list[list[Any]]:
        rows: list[list[Any]] = []
        with contextlib.suppress(ValueError):
            rows.extend(cells for _, cells in itertools.islice(filled(lines(separator)), SAMPLE))
        return rows

    def agreement(separator: str) -> int:
        """How many of the first rows it splits alike. A header of one name needs no separator."""
        rows = sample(separator)
        count, width = max(((count, it) for it, count in Counter(map(len, rows)).items()), default=(0, 0))
        is_one_column = any(len(cells) == 1 and plain_name(cells[0]) in sought(wanted) for cells in rows)
        return 0 if width < 2 or is_one_column else count

    separator = max("\t,;|" if is_tsv else ",;\t|", key=agreement)
    # A file that was typed with a space after each separator.
    is_spaced = all(cell.startswith(" ") for cells in sample(separator)[:1] for cell in cells[1:] or [""])
    return functools.partial(lines, separator, is_spaced)


def _excel(file: IO[bytes], name: str) -> Callable[[], Iterator[Line]]:
    try:
        import openpyxl
    except ModuleNotFoundError:
        raise ModuleNotFoundError('Excel files need openpyxl: pip install "maskwright[tables]"') from None
    from openpyxl.utils.escape import unescape

    warnings.filterwarnings("ignore", module="openpyxl")  # They are about styles, which we do not read.
    book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
    sheets = {it.title: it for it in book.worksheets if it.sheet_state == "visible" or it.title == name}
    if name and name not in sheets:
        raise ValueError(f"there is no sheet {name!r}; the sheets are {', '.join(sheets)}")
    sheet = sheets[name or next(iter(sheets))]
    if len(sheets) > 1 and not name:
        progress(f"Reading the first sheet of {', '.join(sheets)}. FILE#NAME names another.")
    sheet.reset_dimensions()  # Some programs state the wrong ones.

    def value(cell: Any) -> Any:
        """As the sheet shows it, where that is more than the stored value says."""
        held = cell.value
        if isinstance(held, str):
            return unescape(held)
        if isinstance(held, datetime.datetime) and held.time() == datetime.time():
            return held if "h" in cell.number_format.lower() else held.date()
        if type(held) is int and re.fullmatch("00+", cell.number_format):
            return f"{held:0{len(cell.number_format)}}"
        return held

    return lambda: (
        (f"row {number}", list(map(value, row))) for number, row in enumerate(sheet.rows, start=1)
    )


def _check_encoding(place: str, cells: Sequence[Any]) -> None:
    for cell in cells:
        if isinstance(cell, str) and not cell.isascii() and (found := _BAD_BYTE.search(cell)):
            byte = ord(found[0]) & 0xFF
            raise ValueError(f"{place}: byte 0x{byte:02X} is not valid UTF-8; save the file as UTF-8")


@contextlib.contextmanager
def _blamed(name: str) -> Iterator[None]:
    try:
        yield
    except ImportError:
        raise
    except Exception as error:  # zipfile, the XML parser and Arrow each raise their own for a damaged file.
        is_ours = type(error) is ValueError
        raise ValueError(
            f"{name}: {error}" if is_ours else f"cannot read {name} as {Path(name).suffix}: {error}"
        ) from None
