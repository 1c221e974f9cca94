"""The grammar of one call's arguments: a JSON object, or delimited parameters."""

from __future__ import annotations

from functools import cached_property
from typing import Any

from maskwright._block import Block, make, schema_options
from maskwright._schema import json_text
from maskwright.tools._format.format import JSON_TYPES, Slot, parts_of
from maskwright.tools._grammar.blocks import any_of, json_escaped, sequence
from maskwright.tools._grammar.marks import Label
from maskwright.tools._grammar.pieces import Pieces
from maskwright.tools._request.declarations import CUSTOM_KEY

# What an undeclared key cannot contain: inside a tag, and where it stands bare among punctuation.
_NOT_IN_TAGS = '<>"\n'
_NOT_IN_BARE_KEYS = _NOT_IN_TAGS + " \t\r':=,(){}[]"


def json_arguments(schema: dict[str, Any], **options: Any) -> Block:
    return make("arguments", json_text(schema, "schema", options.get("limits")), schema_options(**options))


class Arguments:
    """Writes arguments in one format. The delimiters are made once, for all of a request's tools."""

    def __init__(self, pieces: Pieces) -> None:
        self._pieces, self._parameters = pieces, pieces.format.parameters

    def of_function(self, schema: dict[str, Any], **options: Any) -> Block:
        if self._parameters is None:
            return sequence(Label.ARGUMENTS, json_arguments(schema, **options))
        text = json_text(schema, "schema", options.get("limits"))
        operands = list(self._delimiters.values())
        members = make("parameters", text, schema_options(**options), self._notation, operands=operands)
        return sequence(Label.OBJECT, members, Label.CLOSE)

    def of_custom_tool(self, grammar: Block | None, named: Block) -> Block:
        """A call with one string, whose text is the tool's input. `named` marks where that begins."""
        pieces, parameters = self._pieces, self._parameters
        if parameters is None:
            return sequence(f'{{"{CUSTOM_KEY}": ', _quoted_input(grammar, named), "}")
        if parameters.quoted_strings:
            value = _quoted_input(grammar, named)
        else:
            text = grammar or Block.text(excluding=filter(None, [parameters.closing_tag]))
            value = sequence(named, Label.ARGUMENTS, text, Label.FRAME)
        opening, closing = parameters._frame("string")
        return sequence(
            *(pieces(parameters.before_key), CUSTOM_KEY, pieces(parameters.before_value)),
            *(pieces(opening), value, pieces(closing), pieces(parameters.after_value, name=CUSTOM_KEY)),
        )

    @cached_property
    def _delimiters(self) -> dict[str, Block]:
        """By the names that the native constructor knows, with the marks that a stream reads."""
        pieces, parameters = self._pieces, self._parameters
        assert parameters is not None
        closing = list(parts_of(parameters.after_value))
        repeat = closing.index(Slot.KEY) if Slot.KEY in closing else len(closing)
        before_key, after_key = pieces(parameters.before_key), pieces(parameters.before_value)
        if parameters.values == "python" and parameters.before_key == '"':  # The keys of a dict.
            before_key = any_of('"', "'")
            after_key = sequence(before_key, pieces(str(parameters.before_value).removeprefix('"')))
        delimiters = {
            "before_key": sequence(before_key, Label.KEY),
            "after_key": sequence(Label.FRAME, after_key),
            "after_value": pieces(closing[:repeat]),
            "separator": pieces(parameters.separator),
            "before_item": sequence(pieces(parameters.item[0]), Label.ITEM),
            "after_item": pieces(parameters.item[1]),
        }
        if repeat < len(closing):
            delimiters["after_repeated_key"] = pieces(closing[repeat + 1 :])

        labels = dict.fromkeys(JSON_TYPES, (Label.VALUE, Label.FRAME))
        if not parameters.quoted_strings:
            labels["string"] = (Label.STRING, Label.FRAME)
        if parameters.values == "nested":
            labels |= {"array": (Label.ARRAY, Label.CLOSE), "object": (Label.OBJECT, Label.CLOSE)}
        frames = {kind: (*parameters._frame(kind), *labels[kind]) for kind in JSON_TYPES}
        if parameters.guard:
            opening, end = parameters._frame("string")
            frames["guard"] = (opening + parameters.guard[0], parameters.guard[1] + end, *labels["string"])
        # Types with equal frames get the very same grammars, so that the frame is read only once.
        grammars = {
            frame: (sequence(pieces(frame[0]), frame[2]), sequence(frame[3], pieces(frame[1])))
            for frame in set(frames.values())
        }
        for kind, frame in frames.items():
            delimiters[f"before_{kind}"], delimiters[f"after_{kind}"] = grammars[frame]
        return delimiters

    @cached_property
    def _notation(self) -> dict[str, Any]:
        parameters = self._parameters
        assert parameters is not None
        is_in_tag = isinstance(parameters.before_key, Block) or "<" in str(parameters.before_key)
        after_key = parameters.before_value[:1] if isinstance(parameters.before_value, str) else ""
        other_openings = [parameters._frame(kind)[0] for kind in JSON_TYPES if kind != "string"]
        return {
            "values": parameters.values,
            "quoted_strings": parameters.quoted_strings,
            "python_scalars": parameters.python_scalars,
            "strings_are_labelled": parameters._frame("string")[0] not in other_openings,
            "closing_tag": parameters.closing_tag,
            "key_excludes": (_NOT_IN_TAGS if is_in_tag else _NOT_IN_BARE_KEYS) + after_key,
            "guard": parameters.guard and tuple(parameters.guard),
            "delimiters": list(self._delimiters),
        }


def _quoted_input(grammar: Block | None, named: Block) -> Block:
    text = json_escaped(grammar or Block.text())
    return sequence('"', named, Label.ESCAPED_ARGUMENTS, text, Label.FRAME, '"')
