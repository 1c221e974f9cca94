"""Writes a value of a JSON answer again, where masks or greedy decoding would get it wrong."""

from __future__ import annotations

from maskwright import Masker

from ._answer import Answer, Step
from ._held import Held, Place
from ._nulls import NullJudge, may_become_null
from ._options import Options
from ._revision import Reviser, has_spellings


class Editor:
    def __init__(
        self, answer: Answer, masker: Masker, room: int | None, options: Options, written: list[int]
    ) -> None:
        """`written` is the sequence after the prompt, for which the model's context has `room`."""
        assert answer.outline is not None
        self.held = Held(answer.outline, _is_open)
        self.reviser = Reviser(answer, self.held, masker, room, written)
        # A sample has to follow the model's own distribution.
        self.nulls = NullJudge(answer, self.held, masker.vocabulary, written, options.temperature == 0)
        #: Only a `Generation` shows confidence, so no other call pays for finding doubts.
        self.wants_doubts = options.stream


def _is_open(place: Place, steps: list[Step]) -> bool:
    return has_spellings(place.cases) or may_become_null(place, steps)
