"""For a template that shows no calls: the format that it, or its tokenizer, describes."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from maskwright.tools._derive import sentinels as s
from maskwright.tools._derive.turns import Turns
from maskwright.tools._format.families import FAMILIES
from maskwright.tools._format.format import Format
from maskwright.tools._prompt.writer import write_calls

_PLACEHOLDERS = (s.NAME, s.COUNT, str(s.NUMBER))


def spells(turns: Turns, format: Format) -> bool:
    """Whether the prompt has the tags and words of a call in `format`, in order and close together."""
    example = write_calls(format, [("", s.NAME, {s.COUNT: s.NUMBER})])
    units = [unit for unit in turns.units.split(example) if unit not in _PLACEHOLDERS and not unit.isdigit()]
    words = [re.escape(unit) for unit in units if turns.units.is_tag(unit) or unit.isalpha()]
    # Any description of tools has "name" and "parameters", so only a tag is evidence.
    if len(words) < 2 or not any(map(turns.units.is_tag, units)):
        return False
    return re.search(".{0,80}?".join(words), turns.whole_prompt, re.DOTALL) is not None


def spelled_format(turns: Turns) -> Format | None:
    """The named format that the template's own instructions spell."""
    return next((format for format in FAMILIES.values() if spells(turns, format)), None)


def response_markers(response_template: Any, *names: str) -> tuple[str, str] | None:
    """The texts around the first of these fields of a `response_template`, if they are plain texts."""
    field = _field(response_template, *names)
    begin, end = _anchor(field, "open"), _anchor(field, "close")
    return (begin, end) if begin and end else None


def response_format(response_template: Any) -> Format | None:
    """The format of a `response_template` that reads each call as JSON with a name and arguments."""
    field, markers = (
        _field(response_template, "tool_calls"),
        response_markers(response_template, "tool_calls"),
    )
    is_whole_call = field.get("transform") == {"type": "function", "function": "{content}"}
    if not markers or field.get("content") != "json" or not is_whole_call:
        return None
    begin, end = markers
    hermes = replace(FAMILIES["hermes"], markers=markers, call_begin=begin)
    if field.get("transform_each"):
        listed: dict[str, Any] = {"call_begin": "", "before_name": '{"name": "', "call_end": "}"}
        return replace(hermes, **listed, section_begin=f"{begin}[", separator=", ", section_end=f"]{end}")
    return replace(hermes, call_end=f"}}\n{end}", separator="\n" if field.get("repeats") else None)


def _field(response_template: Any, *names: str) -> Mapping[str, Any]:
    fields = response_template.get("fields") if isinstance(response_template, Mapping) else None
    found = (fields.get(name) for name in names) if isinstance(fields, Mapping) else ()
    return next((field for field in found if isinstance(field, Mapping)), {})


def _anchor(field: Mapping[str, Any], side: str) -> str | None:
    if isinstance(text := field.get(side), str):
        return text.strip()
    # A pattern is plain text too if all that it adds is optional whitespace and escapes.
    pattern = str(field.get(f"{side}_pattern", "")).removeprefix(r"\s*").removesuffix(r"\s*")
    is_plain = re.fullmatch(r"(?:[^\\.^$*+?()\[\]{}|]|\\\W)+", pattern)
    return re.sub(r"\\(.)", r"\1", pattern) if is_plain else None
