"""The input's columns beside the answers' columns, as a file."""

from __future__ import annotations

import csv
import datetime
import importlib.util
import itertools
import re
from collections.abc import Iterable, Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any

from maskwright._bulk.columns import Columns
from maskwright._bulk.exact_json import Number
from maskwright._bulk.kinds import Kind
from maskwright._bulk.prompts import as_text

from .._terminal import progress
from .reading import BATCH, Parquet, Table, table_suffix

_EXCEL_ROWS, _EXCEL_CHARACTERS, _EXCEL_DIGITS = 1_048_575, 32_767, 15
# What a spreadsheet would run. After a sign it takes a function or a link to do harm, so `-5` and `+47` pass.
_FORMULA = re.compile(r"\s*(=|[-+@].*[(|])", re.DOTALL)
# What XML cannot hold or would change, and text that looks like Excel's escape for that.
_NOT_XML = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")

Answers = Iterable[dict[str, Any]]


def check_writable(name: str, count: int) -> None:
    """Raises what can be foreseen, before the model runs."""
    suffix = table_suffix(name)
    library = {".parquet": "pyarrow", ".xlsx": "openpyxl"}.get(suffix or "")
    if Path(name).suffix.lower() == ".xlsm":
        raise ValueError(f"cannot write {name}; use .xlsx")
    if library and importlib.util.find_spec(library) is None:
        raise ModuleNotFoundError(f'{suffix} files need {library}: pip install "maskwright[tables]"')
    if suffix == ".xlsx" and count > _EXCEL_ROWS:
        raise ValueError(f"{name}: a sheet holds {_EXCEL_ROWS:,} rows, not {count:,}; use .parquet or .csv")


def write_table(name: str, path: Path, table: Table, kind: Kind, answers: Answers) -> int:
    """Writes `path` in the format of `name`, with a row for each answer. Returns how many have an error."""
    columns, suffix = Columns(kind, table.all_names()), table_suffix(name)
    for old, new in columns.renamed.items():
        progress(f"{name} has a column {old} already, so the new one is {new}.")
    if suffix == ".parquet":
        return _parquet(path, table, columns, iter(answers))
    failed = 0

    def rows() -> Iterator[tuple[list[Any], list[Any]]]:
        nonlocal failed
        yield table.all_names(), columns.names
        for members, (_, theirs) in zip(answers, table.rows(), strict=False):
            ours = columns.cells(members)
            failed += ours[-3] != "ok"
            yield theirs, ours

    if suffix == ".xlsx":
        _excel(name, path, rows(), columns.kinds)
    else:
        _separated(
            path, rows(), "\t" if suffix == ".tsv" else ",", table_suffix(table.name) in (".csv", ".tsv")
        )
    return failed


def _separated(
    path: Path, rows: Iterable[tuple[list[Any], list[Any]]], separator: str, was_text: bool
) -> None:
    """CSV cannot mark a cell as text, so a new one like a formula gets an apostrophe."""

    def guarded(cell: Any) -> str:
        if not isinstance(cell, str):
            return "" if cell is None else as_text(cell)
        return f"'{cell}" if _FORMULA.match(cell) else cell

    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        csv.writer(file, delimiter=separator).writerows(
            [*(theirs if was_text else map(guarded, theirs)), *map(guarded, ours)] for theirs, ours in rows
        )


def _excel(name: str, path: Path, rows: Iterable[tuple[list[Any], list[Any]]], kinds: list[Kind]) -> None:
    import openpyxl
    from openpyxl.cell import WriteOnlyCell

    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("answers")
    sheet.freeze_panes = "A2"

    def cell(value: Any, row: int) -> Any:
        if value is None or _fits_excel(value):
            return float(value) if isinstance(value, Number) else value
        text = _NOT_XML.sub(lambda it: f"_x{ord(it[0]):04X}_", as_text(value))
        if len(text) > _EXCEL_CHARACTERS:
            raise ValueError(
                f"{name}: row {row} has a cell over Excel's {_EXCEL_CHARACTERS:,} characters. To keep "
                f"the answers, rename {name}.jsonl for a .parquet or .csv --output, and run again with that"
            )
        written = WriteOnlyCell(sheet, text)
        written.data_type = "s"  # Or `=1+1` would be a formula, and `#N/A` an error.
        return written

    try:
        for number, (theirs, ours) in enumerate(rows):
            typed = map(_for_excel, ours, kinds) if number else ours
            sheet.append([cell(value, number) for value in (*theirs, *typed)])
    finally:
        book.save(path)  # That also removes the library's temporary file.


def _for_excel(value: Any, kind: Kind) -> Any:
    if isinstance(value, str) and kind.name == "date" and value >= "1900-03":
        return datetime.date.fromisoformat(value)
    return Decimal(value) if isinstance(value, str) and kind.name == "decimal" else value


def _fits_excel(value: Any) -> bool:
    """Whether a cell can hold it as other than text. Excel has no time zones, and no early dates."""
    if isinstance(value, (datetime.date, datetime.time)):
        return getattr(value, "tzinfo", None) is None and getattr(value, "year", 1901) > 1900
    if type(value) in (int, Decimal) or isinstance(value, Number):
        exact = Decimal(as_text(value))
        digits = "".join(map(str, exact.as_tuple().digits))
        is_double = isinstance(value, Number) and exact == Decimal(repr(float(value)))
        return is_double or (len(digits) <= _EXCEL_DIGITS and abs(exact.adjusted()) < 300)
    return isinstance(value, (bool, float, datetime.timedelta))


def _parquet(path: Path, table: Table, columns: Columns, answers: Iterator[dict[str, Any]]) -> int:
    import pyarrow as pa
    import pyarrow.parquet

    from maskwright._bulk.arrow import answer_arrays

    given, batches = (table.schema, table.batches()) if isinstance(table, Parquet) else _as_arrow(table)
    added = [
        pa.field(*it)
        for it in zip(columns.names, (it.type for it in answer_arrays(columns, ())), strict=True)
    ]
    schema, failed = pa.schema([*given, *added], given.metadata), 0
    with pyarrow.parquet.ParquetWriter(path, schema) as writer:
        for batch in batches:
            arrays = answer_arrays(columns, itertools.islice(answers, len(batch)))
            failed += sum(status != "ok" for status in arrays[-3].to_pylist())
            # The input may have grown since its rows were counted.
            writer.write_batch(pa.record_batch([*batch[: len(arrays[0])].columns, *arrays], schema=schema))
    return failed


def _as_arrow(table: Table) -> tuple[Any, Iterator[Any]]:
    """A column keeps its cells' type if they have one that loses nothing, and is text otherwise."""
    import pyarrow as pa

    from maskwright._bulk.arrow import array_of

    types = {
        frozenset([bool]): pa.bool_(),
        frozenset([int]): pa.int64(),
        frozenset([float]): pa.float64(),
        frozenset([int, float]): pa.float64(),
        frozenset([datetime.date]): pa.date32(),
        frozenset([datetime.datetime]): pa.timestamp("us"),
        frozenset([datetime.time]): pa.time64("us"),
    }
    found: list[set[Any]] = [set() for _ in table.all_names()]
    for _, cells in table.rows():
        for seen, cell in zip(found, cells, strict=True):
            seen.update(_types_of(cell))
    # A large integer fits a column of integers, but not one of doubles.
    chosen = [types.get(frozenset(it if float in it else it - {"large"}), pa.string()) for it in found]
    schema = pa.schema(zip(table.all_names(), chosen, strict=True))

    def batch(lines: list[Any]) -> Any:
        cells = zip(*(cells for _, cells in lines), strict=True)
        pairs = zip(cells, chosen, strict=True)
        arrays = [array_of(it, Kind()) if kind == pa.string() else pa.array(it, kind) for it, kind in pairs]
        return pa.record_batch(arrays, schema=schema)

    rows = table.rows()
    return schema, map(batch, iter(lambda: list(itertools.islice(rows, BATCH)), []))


def _types_of(cell: Any) -> list[Any]:
    if isinstance(cell, Number):
        return [float if Decimal(cell.text) == Decimal(repr(float(cell))) else str]
    if type(cell) is int and abs(cell) > 2**53:
        return [int, "large"] if abs(cell) < 2**63 else [str]
    return [] if cell is None else [type(cell)]
