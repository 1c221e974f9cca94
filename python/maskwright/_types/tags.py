"""What a callable discriminator needs of an object, found by watching it read one."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any, NoReturn

Json = dict[str, Any]

# The most combinations of an object's literal fields that are tried.
_MOST_TRIED = 256


class _Watched(dict[str, Any]):
    """An object with all of a schema's properties, of which only the literal ones have known values."""

    def __init__(self, schema: Json, literals: Json) -> None:
        super().__init__(literals)
        self.schema, self.read = schema, set[str]()

    def __contains__(self, key: Any) -> bool:
        if key in self.schema["properties"]:
            self.read.add(key)
            return True
        return self._unknown() if self.schema.get("additionalProperties") else False

    def __getitem__(self, key: str) -> Any:
        return super().__getitem__(key) if key in self else self._unknown()

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401

    def _unknown(self, *_: Any) -> NoReturn:
        # A function may catch the error and go on, so it is recorded too.
        self.read.add("")
        raise LookupError

    __missing__ = __iter__ = __len__ = __eq__ = keys = values = items = copy = pop = _unknown


def literal_fields(schema: Json, resolve: Callable[[Json], Json]) -> dict[str, list[Any]]:
    """The values of each property that has only a few."""
    fields = {name: resolve(it) for name, it in schema.get("properties", {}).items()}
    return {
        name: it.get("enum") or [it["const"]] for name, it in fields.items() if it.keys() & {"enum", "const"}
    }


def keys_read(discriminator: Callable[[Any], Any], tag: Any, schema: Json, literals: Json) -> set[str] | None:
    """The keys with which every object of `schema` is given `tag`, or None if more than they decide."""
    if "properties" not in schema:
        return None
    read: set[str] = set()
    # Only the fields that turn out to be read need all their values tried.
    while True:
        choices = [values if name in read else values[:1] for name, values in literals.items()]
        known = len(read)
        for count, values in enumerate(itertools.product(*choices)):
            watched = _Watched(schema, dict(zip(literals, values, strict=True)))
            try:
                found = discriminator(watched)
            except Exception:
                return None
            if found != tag or "" in watched.read or count > _MOST_TRIED:
                return None
            read |= watched.read
        if len(read) == known:
            return read
