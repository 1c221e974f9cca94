"""Reads a tool format off a chat template.

The template is asked to write turns whose contents are `sentinels`. `turns` renders them, and
`reasoning`, `calls` and `parameters` take the delimiters from their differences. `assemble` makes
a format of those, which counts only if it passes the `proof`. `reading` runs these steps.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from maskwright._native import Vocabulary
from maskwright.tools._derive import sources
from maskwright.tools._derive.reading import Reading, chosen_format, own_format
from maskwright.tools._format.families import read_format
from maskwright.tools._format.format import Format
from maskwright.tools._prompt.template import ChatTemplate, Renderer

Options = Mapping[str, Any] | None


def read(
    source: sources.Source, vocabulary: Vocabulary, options: Options, owner: str = "this model"
) -> Reading:
    if not isinstance(vocabulary, Vocabulary):
        raise TypeError(f"vocabulary must be a maskwright.Vocabulary, not {type(vocabulary).__name__}")
    given = ChatTemplate(source.required_template(owner), options)
    # Without its end-of-sequence token, a template that writes `eos_token` would show no stop.
    stop = b"".join(map(vocabulary.token_bytes, vocabulary.stop_token_ids[:1])).decode(errors="replace")
    template = given.with_options({"eos_token": stop, **source.variables, **given.options})
    return Reading(template, vocabulary, source.response_template)


def format_for(
    template: str | Renderer,
    vocabulary: Vocabulary,
    options: Options,
    chosen: str | Format | None = None,
) -> Format:
    """The template's own format, or the `chosen` one. Prompts teach one that the template does not show."""
    reading = read(sources.Source(template, {}, None), vocabulary, options)
    return own_format(reading) if chosen is None else chosen_format(reading, read_format(chosen))
