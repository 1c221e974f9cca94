"""The logits processor."""

from __future__ import annotations

from collections import deque
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from maskwright import allocate_bitmask, apply_bitmask
from maskwright.generation._follower import Constraints, Follower, sampled_though_forbidden

from ._tokenizer import tokenizer_for

if TYPE_CHECKING:
    import mlx.core

# Several times the batch that mlx-lm decodes at once, by default 32.
_KEPT_OUTPUTS = 256


class GrammarLogitsProcessor:
    """Keeps mlx-lm's output within `constraint`: a schema, a type, tools, a `Grammar` or a compiled one.

    Pass it last in `logits_processors`. It starts again with each new prompt, and the sequences of a
    batch may share it. With `max_tokens`, the output is steered to finish within that many tokens.
    """

    def __init__(self, constraint: Any, tokenizer: Any, *, max_tokens: int | None = None) -> None:
        self._constraints = Constraints([constraint], tokenizer_for(tokenizer), max_tokens)
        self._outputs: deque[Follower] = deque(maxlen=_KEPT_OUTPUTS)  # The newest first.
        self._latest: Follower | None = None

    @property
    def budget_was_binding(self) -> bool:
        """Whether `max_tokens` shaped the output of the latest step."""
        return self._latest is not None and self._latest.budget_was_binding()[0]

    def __call__(self, tokens: mlx.core.array, logits: mlx.core.array) -> mlx.core.array:
        # The logits are not yet computed, and masking only adds to the graph that will do that.
        masked, bitmask = logits[:], allocate_bitmask(1, self._constraints.size)
        self._fill(np.asarray(tokens)[None], bitmask)
        apply_bitmask(masked, bitmask)
        return masked

    def reset(self) -> None:
        """Starts a new output at the next call, even if its prompt looks like an earlier one's next step."""
        self._outputs.clear()

    def _fill(self, ids: NDArray[Any], bitmask: NDArray[np.int32]) -> None:
        # Under speculation an output goes back and forth, but never ahead by more than a token.
        length = ids.shape[1]
        candidates = [it for it in self._outputs if it.prompt_length <= length <= it.longest + 1]
        for output in candidates:
            # The prompts of a batch may differ only in their first tokens.
            skipped = output.skippable(length) if len(candidates) == 1 else 0
            if output.fill(ids[:, skipped:], skipped, bitmask) and _is_continued(output, ids):
                self._latest = output
                return
        self._latest = Follower(self._constraints, ids)
        self._outputs.appendleft(self._latest)
        self._latest.fill(ids[:, length:], length, bitmask)


def _is_continued(output: Follower, ids: NDArray[Any]) -> bool:
    """False if the grammar refused one of the tokens after the prompt, so that they are another prompt."""
    if not output.rows.ended:
        return True
    ((matcher, accepted),) = output.rows.matchers()
    refused = output.length - output.prompt_length - accepted
    # Only the newest token of an output under way can have been sampled against the mask.
    if refused == 1 and accepted and not matcher.is_finished:
        raise sampled_though_forbidden(ids[0, -1])
    return not refused
