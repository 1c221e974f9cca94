"""All that one chat template says about tool calls and reasoning."""

from __future__ import annotations

import warnings
from dataclasses import replace
from functools import cached_property
from typing import Any

from maskwright._native import LimitError, UnsupportedError, Vocabulary
from maskwright.tools._derive import sentinels as s
from maskwright.tools._derive.assemble import assemble
from maskwright.tools._derive.calls import find_calls
from maskwright.tools._derive.instructions import response_format, response_markers, spelled_format, spells
from maskwright.tools._derive.proof import prove
from maskwright.tools._derive.reasoning import Block, find_block
from maskwright.tools._derive.turns import Misfit, Turns
from maskwright.tools._derive.units import Units
from maskwright.tools._format.families import FAMILIES
from maskwright.tools._format.format import Conventions, Format
from maskwright.tools._prompt.template import ChatTemplate

# These know what models write but templates never show, such as channels and `<|python_tag|>`.
# So they are preferred wherever they pass the proof.
_WIDER_THAN_TEMPLATES = ("harmony", "llama3")
_BY_HAND = "describe the model's calls with a maskwright.tools.Format (see docs/tools.md), or name a format"


class Reading:
    """A template's reasoning block, the conventions of its input, and its format."""

    def __init__(self, template: ChatTemplate, vocabulary: Vocabulary, response_template: Any = None) -> None:
        self.turns = Turns(template, Units(vocabulary))
        self._response_template = response_template
        hint = response_markers(response_template, "reasoning_content", "thinking", "reasoning")
        self.block: Block = find_block(self.turns, hint)

    @cached_property
    def conventions(self) -> Conventions:
        on, off = (tuple(options.items()) for options in self.turns.thinking_switch)
        header = self.turns.header
        for marker in reversed(self.block.think or ()):
            header = header.rstrip().removesuffix(marker)
        units = self.turns.units.split(header)
        last_tag = max((at for at, unit in enumerate(units) if self.turns.units.is_tag(unit)), default=0)
        opener = "".join(units[last_tag:]).strip()
        conventions = replace(self.turns.conventions, thinking_on=on, thinking_off=off, turn_opener=opener)
        if conventions.reasoning_key is None and on:
            thinking = Turns(self.turns.template.with_options(dict(on)), self.turns.units)
            conventions = replace(conventions, reasoning_key=thinking.conventions.reasoning_key)
        return conventions

    @cached_property
    def format(self) -> Format | None:
        """None if the template neither shows calls nor describes them. Raises if it cannot be followed."""
        if not self.conventions.shows_calls:
            described = spelled_format(self.turns) or response_format(self._response_template)
            return described and self.with_reasoning(replace(described, _conventions=self.conventions))
        for format in map(FAMILIES.__getitem__, _WIDER_THAN_TEMPLATES):
            if self.agrees_with(format):
                separator = format.separator if self.turns.written(s.TWO_CALLS) else None
                return replace(format, separator=separator, _conventions=self.conventions)
        try:
            calls = find_calls(self.turns, self.block)
            format = assemble(self.turns, self.block, calls)
            prove(format, self.turns, self.block)
        except LimitError:
            raise
        except (Misfit, ValueError) as misfit:
            raise UnsupportedError(f"no tool format fits this chat template: {misfit}; {_BY_HAND}") from None
        return replace(format, _conventions=self.conventions)

    def required_format(self) -> Format:
        if self.format is not None:
            return self.format
        error = self.turns.error_on_call()
        cause = f" (given one, it raises {type(error).__name__}: {error})" if error else ""
        raise UnsupportedError(
            f"this chat template does not show tool calls{cause}, "
            f"and its instructions spell no known format; {_BY_HAND}"
        )

    def agrees_with(self, format: Format) -> bool:
        """Whether the template writes, or else asks for, calls that `format` reads."""
        if not self.conventions.shows_calls:
            return spells(self.turns, format)
        try:
            prove(format, self.turns, self.block)
        except Misfit:
            return False
        return self.turns.written(s.ONE_CALL) is not None

    def with_reasoning(self, format: Format) -> Format:
        """`format` with the template's reasoning block, if it has one."""
        if self.block.think is None:
            return format
        # As in a derived format, an open block that someone else closes leaves its padding to the model.
        lead = format._longest_gap if self.block.state == "open" else ""
        answer = format.answer or ((lead, "") if format.padding else None)
        return replace(format, think=self.block.think, reasoning=self.block.state, answer=answer)


def own_format(reading: Reading) -> Format:
    """The template's format or, where it has none, hermes, which the prompt will then teach."""
    if reading.format is not None:
        return reading.format
    if reading.conventions.shows_tools:
        warnings.warn(
            "the chat template lists tools but does not show how the model calls them; "
            "the prompt teaches the hermes format instead, unless you give a format",
            stacklevel=2,
        )
    return reading.with_reasoning(_taught(FAMILIES["hermes"], reading))


def chosen_format(reading: Reading, format: Format) -> Format:
    """A format that the caller chose, with what is known of the template."""
    conventions = reading.conventions
    try:
        own = reading.format
    except UnsupportedError:
        own = None
    if own == format or reading.agrees_with(format):
        return replace(format, _conventions=conventions)
    if own is None and not conventions.shows_calls:
        return replace(format, _conventions=replace(conventions, teaches_format=False))
    name = next((f"the {name}" for name, named in FAMILIES.items() if named == format), "this")
    advice = "; leave the format out to use that" if own else ""
    warnings.warn(
        f"{name} format contradicts the chat template, so the prompt teaches it "
        f"and not the model's own{advice}",
        stacklevel=2,
    )
    return _taught(format, reading)


def _taught(format: Format, reading: Reading) -> Format:
    # Without the calls, a template may refuse their results.
    conventions = replace(reading.conventions, shows_tools=False, shows_calls=False, shows_results=False)
    return replace(format, _conventions=conventions)
