"""The options of a server."""

from __future__ import annotations

import functools
import json
import os
from dataclasses import dataclass
from typing import Any

from maskwright import Grammar, Limits

_JSON_OPTIONS = ("whitespace", "key_order", "closed_objects", "assert_formats", "lenient")


@dataclass(frozen=True)
class Settings:
    """A server's options, from the JSON object in `MASKWRIGHT_OPTIONS`."""

    json_options: tuple[tuple[str, Any], ...] = ()
    limits: Limits | None = None
    cache_bytes: int | None = None
    cached_grammars: int = 256

    @staticmethod
    def from_environment(*, compact: bool = False) -> Settings:
        """`compact` is the engine's own switch against whitespace, which the variable overrides."""
        return _read_settings(os.environ.get("MASKWRIGHT_OPTIONS") or "{}", compact)


@functools.lru_cache(maxsize=2)
def _read_settings(text: str, compact: bool) -> Settings:
    try:
        given = json.loads(text)
        if not isinstance(given, dict):
            raise ValueError('expected a JSON object such as {"whitespace": "compact"}')
        sizes = {name: given.pop(name) for name in ("cache_bytes", "cached_grammars") if name in given}
        for name, size in sizes.items():
            if type(size) is not int or size < 0:
                raise ValueError(f"{name} must be a whole number, 0 or more")
        limits = Limits(**given.pop("limits", {}))
        for name in given:
            if name not in _JSON_OPTIONS:
                known = ", ".join(_JSON_OPTIONS)
                raise ValueError(f"{name!r} is none of {known}, limits, cache_bytes and cached_grammars")
        if compact:
            given.setdefault("whitespace", "compact")
        Grammar.json_schema(True, **given)  # A wrong value is refused now, not with every request.
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"MASKWRIGHT_OPTIONS: {error}") from None
    return Settings(tuple(given.items()), limits, **sizes)
