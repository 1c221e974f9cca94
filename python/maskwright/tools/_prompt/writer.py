"""Writes calls as text in a `Format`, for a prompt whose template does not."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any

from maskwright._block import Block
from maskwright.tools._format.format import Format, Parameters, Part, Pattern, Piece, Slot, parts_of

#: A call's id, its tool's name and its arguments.
Call = tuple[str, str, Mapping[str, Any]]

_TYPE_NAMES = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}


def write_calls(format: Format, calls: Sequence[Call]) -> str:
    written = []
    for index, (id, name, arguments) in enumerate(calls):
        id = "" if format.optional_id else id or "abcdefghi"
        slots = {Slot.NAME: name, Slot.ID: id, Slot.INDEX: str(index)}
        begin = (format.call_begin, format.before_name, name, format.after_name, format.before_arguments)
        body = _members(arguments, format.parameters) if format.parameters else _json(arguments)
        written.append("".join(_text(piece, slots) for piece in (*begin, body, format.call_end)))
    begin_section = (
        "" if format.unmarked and format._holds_marker(format.section_begin) else format.section_begin
    )
    separator = "\n" if format.separator is None else _text(format.separator, {})
    return _text(begin_section, {}) + separator.join(written) + _text(format.section_end, {})


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _members(members: Mapping[str, Any], parameters: Parameters) -> str:
    def member(key: str, value: Any) -> str:
        pieces = (
            parameters.before_key,
            key,
            parameters.before_value,
            _value(value, parameters),
            parameters.after_value,
        )
        return "".join(_text(piece, {Slot.KEY: key}) for piece in pieces)

    return _text(parameters.separator, {}).join(member(key, value) for key, value in members.items())


def _value(value: Any, parameters: Parameters) -> str:
    if isinstance(value, str) and not parameters.quoted_strings:
        needs_guard = parameters.closing_tag and parameters.closing_tag in value
        text = value.join(parameters.guard) if parameters.guard and needs_guard else value
    elif parameters.values == "nested" and isinstance(value, dict):
        text = _members(value, parameters)
    elif parameters.values == "nested" and isinstance(value, list):
        items = (_value(item, parameters).join(parameters.item) for item in value)
        text = _text(parameters.separator, {}).join(items)
    elif parameters.values == "python" and isinstance(value, (bool, type(None))):
        text = repr(value)
    else:
        text = _json(value)
    return text.join(parameters._frame(_TYPE_NAMES.get(type(value), "null")))


def _text(piece: Piece, slots: Mapping[Slot, str]) -> str:
    def text(part: Part) -> str:
        if isinstance(part, Slot):
            return slots.get(part, "0")
        return (
            part.sample(seed=0)
            if isinstance(part, Block)
            else part.usual
            if isinstance(part, Pattern)
            else part
        )

    return "".join(map(text, parts_of(piece)))
