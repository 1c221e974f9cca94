"""The options of a server."""

from __future__ import annotations

import functools
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from maskwright import Grammar, Limits

BUDGET_FIELD = "maskwright_budget"

_JSON_OPTIONS = ("whitespace", "key_order", "closed_objects", "assert_formats", "lenient")
_LEAST_SIZES = {"cache_bytes": 0, "cached_grammars": 0, "threads": 1}
_SWITCHES = ("budget", "drafts")


@dataclass(frozen=True)
class Settings:
    """A server's options, from the JSON object in `MASKWRIGHT_OPTIONS`."""

    #: Only those that were given. The defaults are `bare_schema`'s.
    json_options: tuple[tuple[str, Any], ...] = ()
    limits: Limits | None = None
    cache_bytes: int | None = None
    cached_grammars: int = 256
    threads: int | None = None
    budget: bool = False
    drafts: bool = True
    tool_format: str | None = None

    @staticmethod
    def from_environment(*, compact: bool = False) -> Settings:
        """`compact` is the engine's own switch against whitespace, which the variable overrides."""
        return _read_settings(os.environ.get("MASKWRIGHT_OPTIONS") or "{}", compact)

    def wants_budget(self, request_fields: Mapping[str, Any] | None) -> bool:
        """`request_fields` are those that the server passes on without reading them."""
        wanted = (request_fields or {}).get(BUDGET_FIELD)
        if wanted not in (None, True, False):
            raise ValueError(f"{BUDGET_FIELD} must be true or false, not {wanted!r:.40}")
        return self.budget if wanted is None else bool(wanted)


@functools.lru_cache(maxsize=2)
def _read_settings(text: str, compact: bool) -> Settings:
    try:
        given = json.loads(text)
        if not isinstance(given, dict):
            raise ValueError('expected a JSON object such as {"whitespace": "compact"}')
        for name, value in given.items():
            _check(name, value)
        json_options = {"whitespace": "compact"} if compact else {}
        json_options |= {name: given.pop(name) for name in _JSON_OPTIONS if name in given}
        limits = Limits(**given.pop("limits", {}))
        settings = Settings(tuple(json_options.items()), limits, **given)
        # A wrong value is refused now, not with every request.
        Grammar.json_schema(True, **dict(settings.json_options))
        if settings.tool_format is not None:
            Grammar.tools([], format=settings.tool_format)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"MASKWRIGHT_OPTIONS: {error}") from None
    return settings


def _check(name: str, value: object) -> None:
    known = (*_JSON_OPTIONS, *_SWITCHES, *_LEAST_SIZES, "limits", "tool_format")
    if name not in known:
        raise ValueError(f"{name!r} is none of {', '.join(known)}")
    if name in _LEAST_SIZES and (type(value) is not int or value < _LEAST_SIZES[name]):
        raise ValueError(f"{name} must be a whole number, {_LEAST_SIZES[name]} or more")
    if name in _SWITCHES and type(value) is not bool:
        raise ValueError(f"{name} must be true or false")
