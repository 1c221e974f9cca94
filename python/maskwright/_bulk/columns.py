"""The columns that answers add to a table: one for each field, then the status, confidence and error."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from .kinds import Kind


class Columns:
    def __init__(self, kind: Kind, taken: Iterable[str]) -> None:
        """`taken` holds the names of the input's columns."""
        self._keys = list(kind.members)
        # An answer that is no object has the one column `output`. So do an open object's other keys.
        self._has_output = kind.is_open or not self._keys
        kinds = [*kind.members.items(), *[("output", Kind() if self._keys else kind)] * self._has_output]
        kinds += ("status", Kind()), ("confidence", Kind("number")), ("error", Kind())
        self.names = distinct([name for name, _ in kinds], taken)
        self.kinds = [kind for _, kind in kinds]
        self.renamed = {old: new for (old, _), new in zip(kinds, self.names, strict=True) if old != new}

    def cells(self, members: dict[str, Any]) -> list[Any]:
        """The JSON values for an output row. Without a whole answer, its fields are empty."""
        if (status := status_of(members)) != "ok":
            return [*[None] * (len(self.kinds) - 3), status, None, message_of(members)]
        output = members["output"]
        if not self._keys:
            cells = [output]
        else:
            others = dict(output or {})
            cells = [others.pop(key, None) for key in self._keys] + [others or None] * self._has_output
        return [*cells, status, confidence_of(members), None]


def status_of(members: dict[str, Any]) -> str:
    if members.get("finish_reason") == "length":
        return "shortened"
    return "error" if "error" in members else "ok"


def message_of(members: dict[str, Any]) -> str:
    # Release 0.1 stored no error for a shortened answer.
    return str(members.get("error", {}).get("message", "the answer was shortened"))


def confidence_of(members: dict[str, Any]) -> float | None:
    return min((float(it["probability"]) for it in members.get("fields", {}).values()), default=None)


def distinct(names: Iterable[str], taken: Iterable[str] = ()) -> list[str]:
    """A name that is taken gets `_2`, `_3` and so on. Case does not tell names apart in Excel or in SQL."""
    used, result = {name.casefold() for name in taken}, []
    for name in names:
        free, number = name, 1
        while free.casefold() in used:
            free = f"{name}_{(number := number + 1)}"
        used.add(free.casefold())
        result.append(free)
    return result
