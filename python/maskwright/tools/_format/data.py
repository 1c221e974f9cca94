"""A format as plain JSON, in which a server's front end hands it to its engine. It is never stored."""

from __future__ import annotations

import dataclasses
from typing import Any

from maskwright.tools._format.format import Conventions, Format, Harmony, Parameters, Pattern, Slot

_CLASSES = {kind.__name__: kind for kind in (Conventions, Format, Harmony, Parameters, Pattern, Slot)}


def to_data(value: Any) -> Any:
    """A format, or a part of one. An object names its class, and leaves out what has its default."""
    if isinstance(value, Slot):
        return {"class": "Slot", "value": value.value}
    if dataclasses.is_dataclass(value):
        changed = (it.name for it in dataclasses.fields(value) if getattr(value, it.name) != it.default)
        return {"class": type(value).__name__, **{name: to_data(getattr(value, name)) for name in changed}}
    if isinstance(value, (tuple, list)):
        return [to_data(item) for item in value]
    if isinstance(value, dict):
        return {key: to_data(item) for key, item in value.items()}
    if not isinstance(value, (str, int, type(None))):
        raise TypeError(f"a format that holds a {type(value).__name__} cannot be sent as JSON")
    return value


def from_data(data: Any) -> Any:
    if isinstance(data, list):
        return tuple(map(from_data, data))
    if not isinstance(data, dict):
        return data
    fields = {key: from_data(item) for key, item in data.items()}
    return _CLASSES[fields.pop("class")](**fields) if "class" in fields else fields
