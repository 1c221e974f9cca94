"""The grammar of a turn's calls in a `Format`, from the first one to the stop token."""

from __future__ import annotations

from functools import cached_property
from itertools import compress

from maskwright._block import Block
from maskwright.tools._format.format import Piece, Slot, parts_of
from maskwright.tools._grammar.arguments import DelimitedArguments, JsonArguments
from maskwright.tools._grammar.blocks import any_of, mark, sequence, stop_token
from maskwright.tools._grammar.marks import Label
from maskwright.tools._grammar.pieces import Pieces
from maskwright.tools._request.declarations import Tool
from maskwright.tools._request.fields import for_function, for_tool
from maskwright.tools._request.request import Request


class Calls:
    """Writes the calls that `request` allows. Pieces that every tool shares are made once."""

    def __init__(self, pieces: Pieces, request: Request) -> None:
        self._pieces, self._format, self._request = pieces, pieces.format, request
        parameters = self._format.parameters
        self._arguments = DelimitedArguments(pieces, parameters) if parameters else JsonArguments()
        # Every tool is read, so that a bad one is an error whatever tool_choice says.
        named = [self._named_call(index, tool) for index, tool in enumerate(request.tools)]
        self._named = list(compress(named, (tool.name in request.choice.names for tool in request.tools)))

    def __bool__(self) -> bool:
        return bool(self._named)

    def after(self, opening: Piece) -> Block:
        """The calls, after `section_begin` or what stands in for it."""
        section = sequence(self._pieces(opening), Label.CALL) if opening else ""
        return sequence(section, self._call, self._rest)

    def unmarked(self) -> Block:
        """The calls as they stand where an answer could, with no marker to tell them from one."""
        format, request = self._format, self._request
        opening = "" if format._holds_marker(format.section_begin) else format.section_begin
        has_rival = request.answer is not None and not request.choice.must_call
        label = Label.ANSWER if has_rival else Label.UNUSUAL
        begin = sequence(self._pieces(opening), self._pieces(format.call_begin), label)
        return sequence(begin, self._after_begin, self._rest)

    @cached_property
    def _call(self) -> Block:
        format, pieces = self._format, self._pieces
        call = sequence(pieces(format.call_begin), self._after_begin)
        if format.bare_call is None:
            return call
        begin, end = map(pieces, format.bare_call)
        bare = (begin, Label.UNUSUAL, Label.CALL, self._any_tool, any_of(self._end, end), Label.CALL_END)
        return any_of(call, sequence(*bare))

    @cached_property
    def _after_begin(self) -> Block:
        start_of_id = Label.CALL_ID if self._format.call_ids == "written" else ""
        before_name = self._pieces(self._format.before_name)
        return sequence(Label.CALL, start_of_id, before_name, self._any_tool, self._end, Label.CALL_END)

    @cached_property
    def _any_tool(self) -> Block:
        return sequence(Label.NAME, any_of(*self._named))

    @cached_property
    def _end(self) -> Block:
        """The end of a call, unless it repeats the name and so belongs to each tool."""
        end = self._format.call_end
        return sequence() if _repeats_name(end) else sequence(Label.ARGUMENTS_END, self._pieces(end))

    @cached_property
    def _rest(self) -> Block:
        """What follows the first call: any further ones, the end of the section, and the stop."""
        format, pieces, separator = self._format, self._pieces, self._format.separator
        more: Block | str = ""
        if self._request.parallel and separator is not None:
            # Templates of one family disagree on the newlines between calls, and so do its models.
            between = pieces.gap if pieces.is_padding(separator) else pieces(separator)
            more = sequence(between, self._call).repeat()
        return sequence(more, pieces(format.section_end), pieces.gap, stop_token(format.stop_after_calls))

    def _named_call(self, index: int, tool: Tool) -> Block:
        """A call from its name to the end of its arguments. Names come first, to share one trie."""
        format, name, named = self._format, tool.name, mark(Label.FIRST_TOOL + index)
        is_own = _repeats_name(format.after_name) or _repeats_name(format.before_arguments)
        parts: list[Block | Label | str] = [name, self._header_end(name) if is_own else self._shared_header]
        if tool.parameters is None:
            parts.append(for_tool(name, self._arguments.of_custom_tool, tool.grammar, named))
        else:
            options = self._request.schema_options
            parts += [named, for_function(name, self._arguments.of_function, tool.parameters, options)]
        if _repeats_name(format.call_end):
            parts += [Label.ARGUMENTS_END, self._pieces(format.call_end, name=name)]
        return sequence(*parts)

    @cached_property
    def _shared_header(self) -> Block:
        return self._header_end("")

    def _header_end(self, name: str) -> Block:
        format, pieces = self._format, self._pieces
        end_of_id = Label.FRAME if format.call_ids == "written" else ""
        return sequence(
            pieces(format.after_name, name=name), end_of_id, pieces(format.before_arguments, name=name)
        )


def _repeats_name(piece: Piece) -> bool:
    return Slot.NAME in parts_of(piece)
