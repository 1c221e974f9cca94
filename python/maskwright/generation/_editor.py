"""Writes a value of a JSON answer again, where masks or greedy decoding would get it wrong."""

from __future__ import annotations

from collections.abc import Generator

from maskwright import Masker, Matcher

from ._answer import Answer, Step
from ._held import Held, Place, Revised
from ._host import Logits
from ._nulls import NullJudge, may_become_null
from ._numbers import whole_number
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
        self._evidence, self._overrules = answer.evidence, options.temperature == 0
        self._nulls = NullJudge(answer, self.held, masker.vocabulary, written, self._overrules)
        #: Only a `Generation` shows confidence, so no other call pays for finding doubts.
        self._wants_doubts = options.stream

    def instead_of(
        self, step: Step, matcher: Matcher, logits: Logits, can_rewind: bool
    ) -> Generator[None, Logits, Revised | None]:
        """What the text has in place of the held steps and of `step`, which was just picked from `logits`."""
        if self._overrules and (number := whole_number(self.held, self._evidence, matcher, step)):
            return number
        return (yield from self._nulls.revision(matcher, step, logits, self._wants_doubts and can_rewind))


def _is_open(place: Place, steps: list[Step]) -> bool:
    return has_spellings(place.cases) or may_become_null(place, steps)
