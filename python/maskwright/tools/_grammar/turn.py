"""The grammar of one assistant turn in a `Format`: reasoning, and then an answer or calls."""

from __future__ import annotations

from functools import cached_property

from maskwright._block import Block
from maskwright.tools._format.format import Format
from maskwright.tools._grammar.blocks import any_of, if_token, marker, sequence, stop_token, text_unless
from maskwright.tools._grammar.calls import Calls
from maskwright.tools._grammar.marks import Label
from maskwright.tools._grammar.pieces import Pieces
from maskwright.tools._request.request import Request


class Turn:
    """Writes the grammar of `request` in `format`.

    Padding has one way to be read, so that no parse is doubled: next to free text it is part of
    that text, which a stream trims, and elsewhere it is a gap.
    """

    def __init__(self, format: Format, request: Request) -> None:
        self._format, self._request, self._pieces = format, request, Pieces(format)
        self._calls = Calls(self._pieces, request)
        self._answer_begin, self._answer_end = (it.lstrip(format.padding) for it in format.answer or ("", ""))

    def grammar(self) -> Block:
        format, request = self._format, self._request
        if request.reasoning == "open" and format.think is None:
            raise ValueError('this format has no reasoning block, so reasoning cannot be "open"')
        is_padded = format.answer is not None
        direct = self._reply(is_padded)
        if request.reasoning == "off" or format.think is None:
            return direct
        begin, end = format.think
        text = Block.text(excluding=[*format.markers, begin, end], max_tokens=request.max_reasoning_tokens)
        reply = direct if is_padded else self._reply(is_padded=True)
        reasoned = sequence(Label.REASONING, text, Label.FRAME, marker(end), reply)
        if request.reasoning == "open":
            return reasoned
        blocks = [sequence(marker(begin), reasoned)]
        if format.empty_think:
            blocks.append(sequence(marker(format.empty_think), Label.REASONING, Label.FRAME, reply))
        either = any_of(sequence(self._pieces.gap if is_padded else "", any_of(*blocks)), direct)
        return either if format.reasoning else if_token(begin, either, direct)

    def _reply(self, is_padded: bool) -> Block:
        """The answer or the calls. `is_padded` says whether padding may come first."""
        format, request, calls = self._format, self._request, self._calls
        gap = self._pieces.gap if is_padded else sequence()
        marked, unmarked = [], []
        if calls and self._has_marked_calls:
            marked.append(sequence(Label.FRAME, gap, calls.after(format.section_begin)))
        if calls and format.unmarked is not None:
            unmarked.append(sequence(Label.FRAME, gap, calls.unmarked()))
        # Where a text is both an unmarked call and a valid answer, the call comes first.
        if request.choice.must_call:
            return any_of(*marked, *unmarked)
        if request.answer is not None:
            return any_of(*marked, *unmarked, self._formatted_answer(request.answer, gap, is_padded))
        # Calls without content need no parse of their own where they are calls after empty content.
        is_covered = self._preamble is not None and (
            format.preamble is None or "".join(format.preamble) == format.section_begin
        )
        return any_of(*([] if is_covered else marked), *unmarked, *self._texts(gap))

    @cached_property
    def _has_marked_calls(self) -> bool:
        format = self._format
        return format.unmarked is None or format._holds_marker(format.section_begin or format.call_begin)

    @cached_property
    def _preamble(self) -> tuple[str, Block] | None:
        """What opens content that calls follow, and those calls."""
        format = self._format
        if not self._calls or not self._has_marked_calls:
            return None
        if format.preamble is not None:
            return format.preamble[0], self._calls.after(format.preamble[1])
        return None if self._answer_begin else ("", self._calls.after(format.section_begin))

    def _texts(self, gap: Block) -> list[Block]:
        """Free text, as an answer and before calls. Where both open alike, it is read only once."""
        endings = {self._answer_begin: [self._stop]}
        if self._preamble is not None:
            begin, calls = self._preamble
            endings.setdefault(begin, []).insert(0, sequence(Label.FRAME, calls))
        return [
            sequence(
                *((gap, self._pieces(begin)) if begin else ()), Label.CONTENT, self._content, any_of(*rest)
            )
            for begin, rest in endings.items()
        ]

    def _formatted_answer(self, answer: Block, gap: Block, is_padded: bool) -> Block:
        format, stop = self._format, self._stop
        if answer._json and format.answer is not None:
            stop = sequence(Label.FRAME, self._pieces.gap, stop)
        if self._answer_begin:
            return sequence(
                gap, self._pieces(self._answer_begin), Label.EXACT_CONTENT, Label.ANSWER, answer, stop
            )
        padding = format.padding[:1] if is_padded else ""
        if padding and answer._json and (answer._mismatch(padding) or (0,))[0] == len(padding):
            # The padding passes as the JSON's own leading whitespace.
            return sequence(Label.CONTENT, Label.ANSWER, answer, stop)
        return sequence(gap, Label.EXACT_CONTENT, Label.ANSWER, answer, stop)

    @cached_property
    def _stop(self) -> Block:
        """From the end of an answer's text to the stop token."""
        end = (self._pieces(self._answer_end), self._pieces.gap) if self._answer_end else ()
        return sequence(Label.FRAME, *end, stop_token(self._format.stop_after_answer))

    @cached_property
    def _content(self) -> Block:
        format, request = self._format, self._request

        def text(excluding: list[str]) -> Block:
            if format.unmarked is None or self._answer_begin or not request.tools:
                return Block.text(excluding=excluding)
            return text_unless(format.unmarked, excluding)

        guarded = text([*format.markers, *(format.think or ())])
        if format.think is None or format.reasoning or request.reasoning == "open":
            return guarded
        return if_token(format.think[0], guarded, text([*format.markers]))
