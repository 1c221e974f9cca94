"""From Arrow's columns to rows for the model, and from its answers to Arrow's columns."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from decimal import Decimal
from typing import Any

try:
    import pyarrow as pa
except ModuleNotFoundError:
    raise ModuleNotFoundError('tables need pyarrow: pip install "maskwright[tables]"') from None

from .columns import Columns
from .exact_json import dumps
from .kinds import Kind
from .prompts import UNREADABLE, as_text

SCALARS = {
    "string": pa.string(),
    "integer": pa.int64(),
    "number": pa.float64(),
    "boolean": pa.bool_(),
    "date": pa.date32(),
    "date-time": pa.timestamp("us", "UTC"),
    "decimal": pa.decimal128(38, 18),
}
_MISFIT = (ValueError, ArithmeticError, TypeError, pa.ArrowException)


def values_of(column: Any) -> list[Any]:
    """A column's cells. One that Python cannot hold, such as the year 20000, spoils no other."""
    try:
        values: list[Any] = column.to_pylist()
    except _MISFIT:
        return [_cell(cell) for cell in column]
    if pa.types.is_string(column.type) or pa.types.is_integer(column.type):
        return values
    return list(map(_plain, values))


def _cell(cell: Any) -> Any:
    try:
        return _plain(cell.as_py())
    except _MISFIT:
        return cell.cast(pa.string()).as_py() if pa.types.is_temporal(cell.type) else UNREADABLE


def _plain(value: Any) -> Any:
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)  # pandas writes NaN for an empty cell.
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return UNREADABLE
    return value


def records_of(batch: Any, names: Sequence[str]) -> Iterator[dict[str, Any]]:
    columns = [values_of(batch.column(name)) for name in names]
    return (dict(zip(names, cells, strict=True)) for cells in zip(*columns, strict=True))


def answer_arrays(columns: Columns, answers: Iterable[dict[str, Any]]) -> list[Any]:
    """One array for each of `columns`. A value that its column cannot hold makes its row an error."""
    rows, arrays = [columns.cells(members) for members in answers], []
    for index, kind in enumerate(columns.kinds):
        try:
            arrays.append(array_of([row[index] for row in rows], kind))
        except _MISFIT:
            for row in rows:
                try:
                    array_of([row[index]], kind)
                except _MISFIT:
                    fault = f"{columns.names[index]}: {dumps(row[index])} does not fit {_type(kind)}"
                    row[index], row[-3], row[-1] = None, "error", "; ".join(filter(None, [row[-1], fault]))
            arrays.append(array_of([row[index] for row in rows], kind))
    return arrays


def array_of(values: Iterable[Any], kind: Kind) -> Any:
    return pa.array([_typed(value, kind) for value in values], _type(kind))


def _type(kind: Kind) -> Any:
    if kind.item:
        return pa.list_(_type(kind.item))
    if kind.members and not kind.is_open:
        return pa.struct({key: _type(member) for key, member in kind.members.items()})
    return SCALARS.get(kind.name, pa.string())


def _typed(value: Any, kind: Kind) -> Any:
    """A JSON value as the Python value that Arrow takes for `_type(kind)`."""
    if value is None or kind.name == "boolean":
        return value
    if kind.item:
        return [_typed(item, kind.item) for item in value]
    if kind.members and not kind.is_open:
        return {key: _typed(value.get(key), member) for key, member in kind.members.items()}
    if kind.name == "integer":
        return value if isinstance(value, int) else int(Decimal(as_text(value)))
    if kind.name == "number":
        if math.isinf(value):
            raise ValueError
        return float(value)
    if kind.name == "decimal":
        return Decimal(as_text(value))
    if kind.name == "date":
        return date.fromisoformat(value)
    if kind.name == "date-time":
        return pa.scalar(value.upper()).cast(SCALARS["date-time"])
    # Half of a surrogate pair is not UTF-8.
    return as_text(value).encode(errors="backslashreplace")
