"""The tool format of a served model."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from maskwright import Vocabulary
from maskwright.tools import Format
from maskwright.tools._adapters import Source, chosen_format, format_for, read, read_format


def served_format(
    template: str, vocabulary: Vocabulary, options: Mapping[str, Any], chosen: str | Format | None
) -> Format:
    """The template's own format, or the `chosen` one. Prompts teach one that the template does not show."""
    if chosen is None:
        return format_for(template, vocabulary, options)
    reading = read(Source(template, {}, None), vocabulary, options, "this model")
    return chosen_format(reading, read_format(chosen))
