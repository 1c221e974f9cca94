"""A format as plain JSON, in which a server's front end hands it to its engine. It is never stored."""

from __future__ import annotations

import dataclasses
from typing import Any

from maskwright.tools._families import FAMILIES
from maskwright.tools._format import Conventions, Format, Parameters, Slot


def to_data(format: Format) -> dict[str, Any]:
    """A named format is given by its name and its changes, since its pieces may be grammars."""
    fields = _fields(format)
    if format._name is not None:
        named = _fields(FAMILIES[format._name])
        fields = {key: value for key, value in fields.items() if key == "_name" or value != named[key]}
    return {key: _encode(value) for key, value in fields.items()}


def from_data(data: dict[str, Any]) -> Format:
    fields = {key: _decode(value) for key, value in data.items()}
    for key, kind in (("parameters", Parameters), ("_conventions", Conventions)):
        if fields.get(key) is not None:
            fields[key] = kind(**fields[key])
    name = fields.get("_name")
    return Format(**fields) if name is None else dataclasses.replace(FAMILIES[name], **fields)


def _fields(value: Any) -> dict[str, Any]:
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}


def _encode(value: Any) -> Any:
    if isinstance(value, Slot):
        return {"slot": value.value}
    if isinstance(value, (tuple, list)):
        return [_encode(item) for item in value]
    if isinstance(value, dict) or dataclasses.is_dataclass(value):
        return {
            key: _encode(item) for key, item in (value if isinstance(value, dict) else _fields(value)).items()
        }
    if not isinstance(value, (str, int, type(None))):
        raise TypeError(f"a format that holds a {type(value).__name__} cannot be sent as JSON")
    return value


def _decode(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(map(_decode, value))
    if isinstance(value, dict):
        return Slot(value["slot"]) if "slot" in value else {key: _decode(item) for key, item in value.items()}
    return value
