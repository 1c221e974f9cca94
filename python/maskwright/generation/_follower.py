"""What the logits processors share: their constraints, and following the token ids that a host passes.

No host tells a processor when an output starts, or which tokens it took back. A `Follower` works
that out from the ids, and its step is one native call that moves the matchers, fills and applies.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from maskwright import Matcher, _native

from ._constraint import compile_constraint
from ._host import Tokenizer

# A step that adds one token to an output under way compares only this many of a prompt's last ids.
# In a batch each row costs cache misses, and all rows would have to match by chance, so it takes fewer.
# Any other step compares the prompts whole.
_COMPARED_ALONE, _COMPARED_IN_BATCH = 8192, 16


class EmptiedError(ValueError):
    """The scores that a processor was given leave no token that the grammar allows."""

    def __init__(self, row: int, length: int) -> None:
        super().__init__(
            f"row {row}, after {length} new tokens: another logits processor removed every token that "
            "the grammar allows"
        )


class Constraints:
    """A processor's compiled constraints, each with a matcher that new outputs are forked from."""

    def __init__(self, constraints: Iterable[Any], tokenizer: Tokenizer, max_tokens: int | None) -> None:
        self.masker = tokenizer.masker
        self.compiled = [compile_constraint(constraint, tokenizer) for constraint in constraints]
        self.starts = [compiled.matcher(max_tokens=max_tokens) for compiled in self.compiled]
        self.stops = [compiled.vocabulary.stop_token_ids for compiled in self.compiled]
        self.size = max(compiled.vocabulary.size for compiled in self.compiled)


class Follower:
    """The rows of one generation. Ids have a row for each sequence, and start with its prompt.

    A row that has had a stop token, or a token that its mask forbade, is left with only stop tokens:
    those of `preferred_stops`, if its vocabulary has any of them.
    """

    def __init__(
        self, constraints: Constraints, prompts: NDArray[Any], preferred_stops: Sequence[int] = ()
    ) -> None:
        self._constraints = constraints
        endings = [[id for id in stops if id in preferred_stops] or stops for stops in constraints.stops]
        self.rows = _native.Follower(constraints.masker, constraints.starts, endings, _as_ids(prompts))
        #: The columns of the prompts, of the latest step, and of the longest step.
        self.prompt_length = self.length = self.longest = prompts.shape[1]
        compared = max(_COMPARED_IN_BATCH, _COMPARED_ALONE // len(prompts) ** 2)
        self._tail = max(0, self.prompt_length - compared)

    def skippable(self, length: int) -> int:
        """How many of `length` columns a step can leave out, so that a long prompt costs nothing."""
        return self._tail if self.prompt_length < self.length == length - 1 else 0

    def step(self, ids: NDArray[Any], skipped: int, scores: NDArray[np.float32]) -> Any:
        """A masked copy of `scores`, or `None` if `ids` have other prompts.

        `ids` lack their first `skipped` columns, which must be as they were.
        """
        masked, emptied = self.rows.mask(_as_ids(ids), skipped, scores) or (None, None)
        if masked is not None:
            self._reach(skipped + ids.shape[1])
        if emptied is not None:
            raise EmptiedError(emptied, self.length - self.prompt_length)
        return masked

    def fill(self, ids: NDArray[Any], skipped: int, bitmask: NDArray[np.int32]) -> bool:
        """As `step`, for scores that are elsewhere. False if `ids` have other prompts."""
        if is_filled := self.rows.fill(_as_ids(ids), skipped, bitmask):
            self._reach(skipped + ids.shape[1])
        return is_filled

    def _reach(self, length: int) -> None:
        self.length, self.longest = length, max(self.longest, length)

    def budget_was_binding(self) -> list[bool]:
        matchers, stops = self.rows.matchers(), self._constraints.stops
        repeats = len(matchers) // len(stops)
        return [_was_binding(matcher, stops[row // repeats]) for row, (matcher, _) in enumerate(matchers)]


def sampled_though_forbidden(token: int) -> ValueError:
    return ValueError(f"token {token} was sampled though forbidden; put this processor last")


def _was_binding(matcher: Matcher, stops: Sequence[int]) -> bool:
    # A processor may never be shown the last token, which can be a stop that the budget forced.
    any(matcher.accept_token(stop) for stop in stops)
    return matcher.budget_was_binding


def _as_ids(ids: NDArray[Any]) -> NDArray[np.int64]:
    return ids if ids.strides[-1] == 8 else np.ascontiguousarray(ids, np.int64)
