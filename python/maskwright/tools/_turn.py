"""The grammar of one assistant turn in a `Format`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cached_property
from itertools import compress

from maskwright._grammar import Grammar
from maskwright._native import UnsupportedError
from maskwright.tools._blocks import (
    any_of,
    if_token,
    json_escaped,
    mark,
    marker,
    sequence,
    text_unless,
    xml_parameters,
)
from maskwright.tools._declarations import CUSTOM_KEY, Tool
from maskwright.tools._fields import for_tool, quote
from maskwright.tools._format import Format
from maskwright.tools._marks import Label
from maskwright.tools._request import Request


class Turn:
    """Writes the grammar of `request` in `format`. Pieces that every tool shares are made once."""

    def __init__(self, format: Format, request: Request) -> None:
        self._format, self._request = format, request

    def grammar(self) -> Grammar:
        format, request = self._format, self._request
        calls = self._calls()
        direct = self._reply(calls, after_reasoning=False)
        if request.reasoning == "open" and format.think is None:
            raise ValueError('this format has no reasoning block, so reasoning cannot be "open"')
        if request.reasoning == "off" or format.think is None:
            return direct
        begin, end = format.think
        text = Grammar.text(excluding=[*format.markers, begin, end], max_tokens=request.max_reasoning_tokens)
        reply = self._reply(calls, after_reasoning=True)
        reasoned = sequence(Label.REASONING, text, Label.FRAME, marker(end), reply)
        if request.reasoning == "open":
            return reasoned
        return if_token(begin, any_of(sequence(Grammar.token(begin), reasoned), direct), direct)

    def _reply(self, calls: list[Grammar], after_reasoning: bool) -> Grammar:
        """The answer or the calls. Padding has one way to be read, so that no parse is doubled."""
        format, request = self._format, self._request
        gap = any_of(*format.padding).repeat(0, 2) if after_reasoning and format.padding else ""
        answer, stop = request.answer, sequence(Label.FRAME, _stop(format.stop_after_answer))
        # Where a text is both an unmarked call and a valid answer, the call comes first.
        options = [sequence(Label.FRAME, gap, call) for call in calls]
        if request.choice.must_call:
            return any_of(*options)
        if answer is None:
            rest = any_of(*(sequence(Label.FRAME, marked) for marked in calls[:1]), stop)
            return any_of(*options[1:], sequence(Label.CONTENT, self._content(), rest))
        if gap and answer._is_json and (answer._mismatch(format.padding) or (0,))[0] == len(format.padding):
            # The padding passes as the JSON's own leading whitespace.
            return any_of(*options, sequence(Label.CONTENT, Label.ANSWER, answer, stop))
        return any_of(*options, sequence(gap, Label.EXACT_CONTENT, Label.ANSWER, answer, stop))

    def _piece(self, piece: str | Grammar) -> Grammar:
        if isinstance(piece, Grammar):
            return piece
        longest_first = sorted(self._format.markers, key=len, reverse=True)
        parts = re.split(f"({'|'.join(map(re.escape, longest_first))})", piece)
        return sequence(*(marker(part) if index % 2 else part for index, part in enumerate(parts) if part))

    def _content(self) -> Grammar:
        format, request = self._format, self._request

        def text(excluding: list[str]) -> Grammar:
            if format.unmarked is None:
                return Grammar.text(excluding=excluding)
            return text_unless(format.unmarked, excluding)

        guarded = text([*format.markers, *(format.think or ())])
        if format.think is None or request.reasoning == "open":
            return guarded
        return if_token(format.think[0], guarded, text([*format.markers]))

    def _calls(self) -> list[Grammar]:
        """The calls and the stop: with `section_begin`, and if the format allows it, without."""
        format, request = self._format, self._request
        # Every tool is read, so that a bad one is an error whatever tool_choice says.
        options = [self._named_call(index, tool) for index, tool in enumerate(request.tools)]
        options = list(compress(options, (tool.name in request.choice.names for tool in request.tools)))
        if not options:
            return []
        call = sequence(
            Label.CALL,
            Label.CALL_ID if format.call_ids == "written" else "",
            self._piece(format.before_name),
            Label.NAME,
            any_of(*options),
            Label.ARGUMENTS_END,
            self._piece(format.call_end),
            Label.CALL_END,
        )
        begin = self._piece(format.call_begin)
        more = sequence(self._piece(format.separator), begin, call).repeat() if request.parallel else ""
        rest = sequence(call, more, self._piece(format.section_end), _stop(format.stop_after_calls))
        section = sequence(self._piece(format.section_begin), Label.CALL) if format.section_begin else ""
        marked = sequence(section, begin, rest)
        if format.unmarked is None:
            return [marked]
        has_rival = request.answer is not None and not request.choice.must_call
        return [marked, sequence(begin, Label.ANSWER if has_rival else Label.UNUSUAL, rest)]

    @cached_property
    def _header_end(self) -> Grammar:
        format = self._format
        end_of_id = Label.FRAME if format.call_ids == "written" else ""
        return sequence(self._piece(format.after_name), end_of_id, self._piece(format.before_arguments))

    @cached_property
    def _frames(self) -> list[Grammar]:
        format = self._format
        assert format.parameters is not None
        before_value = sequence(Label.FRAME, self._piece(format.parameters.before_value))
        return [
            sequence(self._piece(format.parameters.before_key), Label.KEY),
            sequence(before_value, Label.STRING),
            sequence(before_value, Label.VALUE),
            sequence(Label.FRAME, self._piece(format.parameters.after_value)),
            Grammar.literal(""),
        ]

    def _named_call(self, index: int, tool: Tool) -> Grammar:
        """A call from its name to the end of its arguments. Names come first, to share one trie."""
        name, named = tool.name, mark(Label.FIRST_TOOL + index)
        xml, options = self._format.parameters, self._request.schema_options
        if tool.built_in:
            raise UnsupportedError(
                f"tool {quote(name)} is built into the harmony format only; declare a function"
            )
        if tool.parameters is None:
            return sequence(name, self._header_end, for_tool(name, self._input, tool.grammar, named))
        if xml is None:
            arguments = for_tool(name, Grammar.json_schema, tool.parameters, **options)
            return sequence(name, self._header_end, named, Label.ARGUMENTS, arguments)
        layout = (self._frames, xml.closing_tag, xml.python_scalars)
        arguments = for_tool(name, xml_parameters, tool.parameters, *layout, **options)
        return sequence(name, self._header_end, named, Label.PARAMETERS, arguments)

    def _input(self, grammar: Grammar | None, named: Grammar) -> Grammar:
        if (xml := self._format.parameters) is None:
            text = json_escaped(grammar or Grammar.text())
            return sequence(f'{{"{CUSTOM_KEY}": "', named, Label.ESCAPED_ARGUMENTS, text, Label.FRAME, '"}')
        before = sequence(self._piece(xml.before_key), CUSTOM_KEY, self._piece(xml.before_value))
        text = grammar or Grammar.text(excluding=[xml.closing_tag])
        return sequence(before, named, Label.ARGUMENTS, text, Label.FRAME, self._piece(xml.after_value))


def _stop(names: Sequence[str]) -> Grammar:
    if not names:
        return Grammar.literal("")
    first = Grammar.token(names[0])
    others = (if_token(name, Grammar.token(name), first) for name in names[1:])
    return if_token(names[0], any_of(first, *others), Grammar.literal(""))
