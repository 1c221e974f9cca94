"""How a model family writes its calls, as data, and the grammar that follows from it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import get_args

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
from maskwright.tools._declarations import Tool, blame, quote
from maskwright.tools._marks import CallIds, Label
from maskwright.tools._request import Request

CUSTOM_KEY = "input"
"""Outside Harmony, a custom tool is written as a function with this one string parameter."""


@dataclass(frozen=True, kw_only=True)
class Parameters:
    """XML-like arguments: each is `before_key KEY before_value VALUE after_value`.

    A string value is written raw and cannot contain `closing_tag`. Any other value is JSON, or with
    `python_scalars` also `True`, `False` or `None`.
    """

    before_key: str | Grammar
    before_value: str | Grammar
    after_value: str | Grammar
    closing_tag: str
    python_scalars: bool = False


@dataclass(frozen=True, kw_only=True)
class Format:
    """How a model family writes tool calls. A turn's calls are::

        section_begin CALL (separator CALL)* section_end
        CALL = call_begin before_name NAME after_name before_arguments ARGUMENTS call_end

    Each piece is a `Grammar`, or a string in which `markers` are recognized. A marker is its token
    where the vocabulary has one, and its spelling elsewhere. Free text never contains a marker.

    Attributes:
        parameters: For XML-like arguments. Without it they are a JSON object.
        think: The two markers around reasoning.
        padding: Characters that the chat template puts around reasoning and before calls, and that
            a stream leaves out.
        unmarked: A regex. An answer that starts with a match is a call without `section_begin`.
        stop_after_calls, stop_after_answer: The stop tokens that may end each, where the vocabulary
            has the first of them. Otherwise any stop token may.
        call_ids: `"random"` as OpenAI's, `"short"` for nine letters and digits, or `"written"` for
            the text of `before_name NAME after_name`.
    """

    markers: Sequence[str]
    section_begin: str | Grammar = ""
    call_begin: str | Grammar = ""
    before_name: str | Grammar = ""
    after_name: str | Grammar = ""
    before_arguments: str | Grammar = ""
    call_end: str | Grammar = ""
    separator: str | Grammar = ""
    section_end: str | Grammar = ""
    parameters: Parameters | None = None
    think: tuple[str, str] | None = None
    padding: str = ""
    unmarked: str | None = None
    stop_after_calls: Sequence[str] = ()
    stop_after_answer: Sequence[str] = ()
    call_ids: CallIds = "random"

    def __post_init__(self) -> None:
        for name in ("markers", "think", "stop_after_calls", "stop_after_answer"):
            texts = getattr(self, name) or ()
            if isinstance(texts, str) or not all(isinstance(text, str) and text for text in texts):
                raise TypeError(f"{name} must be a list of strings that are not empty")
        opener = self.section_begin or self.call_begin
        if not self.markers or (isinstance(opener, str) and not any(text in opener for text in self.markers)):
            raise ValueError(
                "section_begin, or else call_begin, must hold one of the markers, to tell a call from text"
            )
        if self.call_ids not in get_args(CallIds):
            raise ValueError(f"call_ids must be one of {', '.join(get_args(CallIds))}")

    def _turn(self, request: Request) -> Grammar:
        """The grammar of one assistant turn."""
        calls = self._calls(request)
        direct = self._reply(request, calls, after_reasoning=False)
        if request.reasoning == "open" and self.think is None:
            raise ValueError('this format has no reasoning block, so reasoning cannot be "open"')
        if request.reasoning == "off" or self.think is None:
            return direct
        begin, end = self.think
        text = Grammar.text(excluding=[*self.markers, begin, end], max_tokens=request.max_reasoning_tokens)
        reply = self._reply(request, calls, after_reasoning=True)
        reasoned = sequence(Label.REASONING, text, Label.FRAME, marker(end), reply)
        if request.reasoning == "open":
            return reasoned
        return if_token(begin, any_of(sequence(Grammar.token(begin), reasoned), direct), direct)

    def _reply(self, request: Request, calls: list[Grammar], after_reasoning: bool) -> Grammar:
        """The answer or the calls. Padding has one way to be read, so that no parse is doubled."""
        gap = any_of(*self.padding).repeat(0, 2) if after_reasoning and self.padding else ""
        answer, stop = request.answer, sequence(Label.FRAME, _stop(self.stop_after_answer))
        # Where a text is both an unmarked call and a valid answer, the call comes first.
        options = [sequence(Label.FRAME, gap, call) for call in calls]
        if request.choice.must_call:
            return any_of(*options)
        if answer is None:
            rest = any_of(*(sequence(Label.FRAME, marked) for marked in calls[:1]), stop)
            return any_of(*options[1:], sequence(Label.CONTENT, self._content(request.reasoning), rest))
        if gap and answer._is_json and (answer._mismatch(self.padding) or (0,))[0] == len(self.padding):
            # The padding passes as the JSON's own leading whitespace.
            return any_of(*options, sequence(Label.CONTENT, Label.ANSWER, answer, stop))
        return any_of(*options, sequence(gap, Label.EXACT_CONTENT, Label.ANSWER, answer, stop))

    def _piece(self, piece: str | Grammar) -> Grammar:
        if isinstance(piece, Grammar):
            return piece
        longest_first = sorted(self.markers, key=len, reverse=True)
        parts = re.split(f"({'|'.join(map(re.escape, longest_first))})", piece)
        return sequence(*(marker(part) if index % 2 else part for index, part in enumerate(parts) if part))

    def _content(self, reasoning: str) -> Grammar:
        def text(excluding: list[str]) -> Grammar:
            if self.unmarked is None:
                return Grammar.text(excluding=excluding)
            return text_unless(self.unmarked, excluding)

        guarded = text([*self.markers, *(self.think or ())])
        if self.think is None or reasoning == "open":
            return guarded
        return if_token(self.think[0], guarded, text([*self.markers]))

    def _calls(self, request: Request) -> list[Grammar]:
        """The calls and the stop: with `section_begin`, and if the format allows it, without."""
        # Every tool is read, so that a bad one is an error whatever tool_choice says.
        options = [self._named_call(request, index, tool) for index, tool in enumerate(request.tools)]
        options = list(compress(options, (tool.name in request.choice.names for tool in request.tools)))
        if not options:
            return []
        call = sequence(
            Label.CALL,
            Label.CALL_ID if self.call_ids == "written" else "",
            self._piece(self.before_name),
            Label.NAME,
            any_of(*options),
            Label.ARGUMENTS_END,
            self._piece(self.call_end),
            Label.CALL_END,
        )
        begin = self._piece(self.call_begin)
        more = sequence(self._piece(self.separator), begin, call).repeat() if request.parallel else ""
        rest = sequence(call, more, self._piece(self.section_end), _stop(self.stop_after_calls))
        section = sequence(self._piece(self.section_begin), Label.CALL) if self.section_begin else ""
        marked = sequence(section, begin, rest)
        if self.unmarked is None:
            return [marked]
        has_rival = request.answer is not None and not request.choice.must_call
        return [marked, sequence(begin, Label.ANSWER if has_rival else Label.UNUSUAL, rest)]

    @cached_property
    def _header_end(self) -> Grammar:
        end_of_id = Label.FRAME if self.call_ids == "written" else ""
        return sequence(self._piece(self.after_name), end_of_id, self._piece(self.before_arguments))

    @cached_property
    def _frames(self) -> list[Grammar]:
        assert self.parameters is not None
        before_value = sequence(Label.FRAME, self._piece(self.parameters.before_value))
        return [
            sequence(self._piece(self.parameters.before_key), Label.KEY),
            sequence(before_value, Label.STRING),
            sequence(before_value, Label.VALUE),
            sequence(Label.FRAME, self._piece(self.parameters.after_value)),
            Grammar.literal(""),
        ]

    def _named_call(self, request: Request, index: int, tool: Tool) -> Grammar:
        """A call from its name to the end of its arguments. Names come first, to share one trie."""
        subject, named, xml = f"tool {quote(tool.name)}", mark(Label.FIRST_TOOL + index), self.parameters
        if tool.built_in:
            raise UnsupportedError(f"{subject} is built into the harmony format only; declare a function")
        if tool.parameters is None:
            return sequence(tool.name, self._header_end, blame(subject, self._input, tool.grammar, named))
        if xml is None:
            arguments = blame(subject, Grammar.json_schema, tool.parameters, **request.schema_options)
            return sequence(tool.name, self._header_end, named, Label.ARGUMENTS, arguments)
        layout = (self._frames, xml.closing_tag, xml.python_scalars)
        arguments = blame(subject, xml_parameters, tool.parameters, *layout, **request.schema_options)
        return sequence(tool.name, self._header_end, named, Label.PARAMETERS, arguments)

    def _input(self, grammar: Grammar | None, named: Grammar) -> Grammar:
        if (xml := self.parameters) is None:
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
