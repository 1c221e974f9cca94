"""From the pieces of a `Format` to grammars."""

from __future__ import annotations

import re

from maskwright._block import Block
from maskwright.tools._format.format import Format, Part, Pattern, Piece, Slot, parts_of
from maskwright.tools._grammar.blocks import any_of, marker, sequence
from maskwright.tools._grammar.marks import Label

_SHORT_ID, _ANY_ID, _INDEX = "[A-Za-z0-9]{9}", "[A-Za-z0-9_.:-]{1,64}", "[0-9]{1,5}"


class Pieces:
    """Turns one format's pieces into grammars, by recognizing its markers and filling its slots."""

    def __init__(self, format: Format) -> None:
        self.format = format
        longest_first = sorted(format.markers, key=len, reverse=True)
        self._markers = re.compile(f"({'|'.join(map(re.escape, longest_first)) or '(?!)'})")
        #: Any run of padding that the format allows.
        self.gap = any_of(*format.padding).repeat(0, format.longest_padding) if format.padding else sequence()

    def __call__(self, piece: Piece, *, name: str = "") -> Block:
        """`name` is the tool's name or the argument's key, for a piece that repeats it."""
        return sequence(*(self._part(part, name) for part in parts_of(piece)))

    def is_padding(self, piece: Piece) -> bool:
        return bool(self.format.padding) and isinstance(piece, str) and not piece.strip(self.format.padding)

    def _part(self, part: Part, name: str) -> Block | str:
        if isinstance(part, Block):
            return part
        if isinstance(part, Pattern):
            return Block.regex(part.regex)
        if isinstance(part, str):
            texts = self._markers.split(part)
            return sequence(
                *(marker(text) if index % 2 else text for index, text in enumerate(texts) if text)
            )
        if part is Slot.INDEX:
            return Block.regex(_INDEX)
        return self._id() if part is Slot.ID else name

    def _id(self) -> Block:
        format = self.format
        id = Block.regex(_SHORT_ID if format.call_ids == "short" else _ANY_ID)
        if format.call_ids != "written":
            id = sequence(Label.CALL_ID, id, Label.FRAME)
        if format.optional_id is None:
            return id
        before, after = format.optional_id
        return sequence(self(before), id, self(after)).optional()
