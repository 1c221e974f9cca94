"""The grammar of one call's arguments: a JSON object, or delimited parameters."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from maskwright._block import Block, make
from maskwright._schema import SchemaOptions, json_text
from maskwright.tools._format.format import JSON_TYPES, Parameters, Part, Piece, Slot, parts_of
from maskwright.tools._grammar.blocks import any_of, json_escaped, sequence
from maskwright.tools._grammar.marks import Label
from maskwright.tools._grammar.pieces import Pieces
from maskwright.tools._request.declarations import CUSTOM_KEY

_SPACE = Block.literal(" ").optional()


class JsonArguments:
    @staticmethod
    def of_function(schema: dict[str, Any], options: SchemaOptions) -> Block:
        return sequence(
            Label.ARGUMENTS, make("arguments", json_text(schema, "schema", options.limits), options)
        )

    @staticmethod
    def of_custom_tool(grammar: Block | None, named: Block) -> Block:
        """A call with one string, whose text is the tool's input. `named` marks where that begins."""
        return sequence(f'{{"{CUSTOM_KEY}": ', _quoted_input(grammar, named), "}")


class DelimitedArguments:
    """Writes arguments as `parameters` say. The delimiters are made once, for all of a request's tools.

    A mask that refuses a delimiter inside a raw string would turn it into text. So whitespace
    between a value and its delimiters is optional, and a string that lacks it cannot have it.
    """

    def __init__(self, pieces: Pieces, parameters: Parameters) -> None:
        self._pieces, self._parameters = pieces, parameters
        self._is_nested = parameters.values == "nested"
        # That whitespace moves from these two pieces into the frame of each type.
        self._after_key = list(parts_of(parameters.before_value))
        self._after_value = list(parts_of(parameters.after_value))
        self._lead = self._trail = ""
        if not self._is_nested and _text_at(self._after_key, -1).strip():
            self._after_key[-1], self._lead = _split_end(_text_at(self._after_key, -1))
        if not self._is_nested and _text_at(self._after_value, 0).strip():
            self._trail, self._after_value[0] = _split_start(_text_at(self._after_value, 0))
        self._delimiters: list[Block] = []

    def of_function(self, schema: dict[str, Any], options: SchemaOptions) -> Block:
        text, notation = json_text(schema, "schema", options.limits), self._notation
        members = make("parameters", text, options, notation, operands=self._delimiters)
        return sequence(Label.OBJECT, members, Label.CLOSE)

    def of_custom_tool(self, grammar: Block | None, named: Block) -> Block:
        pieces, parameters = self._pieces, self._parameters
        opening, closing = self._frame("string")
        if parameters.quoted_strings:
            value = sequence(_quoted_input(grammar, named), pieces(closing))
        else:
            text = grammar or Block.text(excluding=filter(None, [parameters.closing_tag]))
            # Of two parses the first counts, in which a last line break is the template's.
            ends = (sequence(text, Label.FRAME, pieces(end)) for end, _ in self._closings(closing))
            value = sequence(named, Label.ARGUMENTS, any_of(*ends))
        key = (pieces(parameters.before_key), CUSTOM_KEY, pieces(self._after_key))
        return sequence(*key, pieces(opening), value, pieces(self._after_value, name=CUSTOM_KEY))

    @cached_property
    def _notation(self) -> str:
        """The grammar crate's `Parameters` as JSON. Its delimiters hold the marks that a stream reads."""
        pieces, parameters, add = self._pieces, self._parameters, self._add
        before_key, after_key = pieces(parameters.before_key), pieces(self._after_key)
        separator, end_of_key = pieces(parameters.separator), re.escape(_text_at(self._after_key, 0)[:1])
        if parameters.values == "python" and parameters.before_key == '"':  # The keys of a dict.
            before_key, keys = any_of('"', "'"), r"""[^"'\\\n]+"""
            after_key = sequence(before_key, pieces(_text_at(self._after_key, 0).removeprefix('"')))
        elif isinstance(parameters.before_key, Block) or "<" in str(parameters.before_key):
            keys = rf"[^<>\n{end_of_key or chr(34)}]+"
        else:
            # A bare key cannot start as the end of its object does, and spaces around it are no part of it.
            inner = rf"[^\s{end_of_key}]" if self._is_nested else rf"[^\s,(){{}}\[\]{end_of_key}]"
            keys = rf"""[^\s<>"',(){{}}\[\]{end_of_key}]( *{inner})*"""
            if parameters.separator in (",", ", ") and (
                parameters.quoted_strings or self._frame("string")[0]
            ):
                after_key = sequence(_SPACE, after_key, "" if self._lead else _SPACE)
                separator = sequence(",", _SPACE)

        labels = dict.fromkeys(JSON_TYPES, (Label.VALUE, Label.FRAME))
        if not parameters.quoted_strings:
            labels["string"] = (Label.STRING, Label.FRAME)
        if self._is_nested:
            labels |= {"array": (Label.ARRAY, Label.CLOSE), "object": (Label.OBJECT, Label.CLOSE)}
        frames = {kind: (*self._frame(kind), *labels[kind]) for kind in JSON_TYPES}
        # Types with equal frames get the very same delimiters, so that the frame is read only once.
        added = {frame: self._add_frame(*frame) for frame in dict.fromkeys(frames.values())}
        closing = self._after_value
        repeat = closing.index(Slot.KEY) if Slot.KEY in closing else len(closing)
        notation = {
            "before_key": add(before_key, Label.KEY),
            "after_key": add(Label.FRAME, after_key),
            "frames": {kind: added[frame] for kind, frame in frames.items()},
            "after_value": add(pieces(closing[:repeat])),
            "after_repeated_key": add(pieces(closing[repeat + 1 :])) if repeat < len(closing) else None,
            "separator": add(separator),
            "item": [add(pieces(parameters.item[0]), Label.ITEM), add(pieces(parameters.item[1]))],
            "raw_strings": list(self._raw_strings()),
            "values": parameters.values,
            "quoted_strings": parameters.quoted_strings,
            "python_scalars": parameters.python_scalars,
            # Inside the quotes of a JSON string, a closing tag is data.
            "closing_tag": parameters.closing_tag if self._is_nested else "",
            "keys": keys,
        }
        return json.dumps(notation)

    def _raw_strings(self) -> Iterator[dict[str, Any]]:
        parameters, (opening, closing) = self._parameters, self._frame("string")
        guard, tag = parameters.guard, "" if self._is_nested else parameters.closing_tag

        def way(begin: str, end: str, ends: list[str], starts: list[str], trail: str) -> dict[str, Any]:
            frame = [self._add(self._pieces(begin), Label.STRING), self._add(Label.FRAME, self._pieces(end))]
            rules = {"not_containing": ends, "not_starting": starts, "not_ending": [trail]}
            return {"frame": frame, **{rule: list(filter(None, texts)) for rule, texts in rules.items()}}

        if guard:
            ends = self._ends_of_quote(guard[1]) if parameters.quoted_strings else [guard[1]]
            yield way(opening + guard[0], guard[1] + closing, ends, [], "") | {"is_labelled": True}
        if parameters.quoted_strings:
            return
        is_labelled = all(self._frame(kind)[0] != opening for kind in JSON_TYPES if kind != "string")
        shared: dict[str, Any] = {"is_labelled": is_labelled}
        if self._after_value[:2] == [tag, Slot.KEY]:
            shared["after_repeated_key"] = _start_of(self._after_value[2:])
        for begin, lead in dict.fromkeys([(opening, ""), _split_end(opening)]):
            for end, trail in self._closings(closing):
                yield way(begin, end, [tag], [lead, guard[0] if guard else ""], trail) | shared

    def _closings(self, closing: str) -> list[tuple[str, str]]:
        """The ways to write the end of a raw string's frame, each with the whitespace that it leaves out."""
        trail, rest = _split_start(closing)
        tag = self._parameters.closing_tag
        is_optional = trail and tag and (rest + _text_at(self._after_value, 0)).startswith(tag)
        return [(closing, ""), (rest, trail)] if is_optional else [(closing, "")]

    def _ends_of_quote(self, quote: str) -> list[str]:
        """Where nothing is escaped, a quote ends a string only if an argument's or a call's end follows."""
        format = self._pieces.format
        calls = [_start_of(format.section_end), _start_of(format.separator or format.section_end)]
        followers = [
            _start_of(self._parameters.separator),
            *(_start_of(format.call_end) + it for it in calls),
        ]
        return [quote + _start_of(self._after_value) + follower for follower in dict.fromkeys(followers)]

    def _frame(self, kind: str) -> tuple[str, str]:
        opening, closing = self._parameters._frame(kind)
        return self._lead + opening, closing + self._trail

    def _add_frame(self, opening: str, closing: str, first: Label, last: Label) -> list[int]:
        (begin, lead), (trail, end) = _split_end(opening), _split_start(closing)
        lead_or_not, trail_or_not = (any_of(space, "") if space else "" for space in (lead, trail))
        return [
            self._add(self._pieces(begin), lead_or_not, first),
            self._add(last, trail_or_not, self._pieces(end)),
        ]

    def _add(self, *parts: Block | Label | str) -> int:
        self._delimiters.append(sequence(*parts))
        return len(self._delimiters) - 1


def _quoted_input(grammar: Block | None, named: Block) -> Block:
    text = json_escaped(grammar or Block.text())
    return sequence('"', named, Label.ESCAPED_ARGUMENTS, text, Label.FRAME, '"')


def _text_at(parts: list[Part], index: int) -> str:
    """That part, if it is plain text."""
    part = parts[index] if parts else ""
    return part if isinstance(part, str) else ""


def _start_of(piece: Piece) -> str:
    return _text_at(list(parts_of(piece)), 0)[:1]


def _split_start(text: str) -> tuple[str, str]:
    """The whitespace that `text` starts with, and the rest."""
    rest = text.lstrip()
    return text[: len(text) - len(rest)], rest


def _split_end(text: str) -> tuple[str, str]:
    """`text` without the whitespace that it ends with, and that."""
    rest = text.rstrip()
    return rest, text[len(rest) :]
