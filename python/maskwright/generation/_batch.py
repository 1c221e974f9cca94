"""The decoding loop: one forward pass verifies a draft for each output of a batch."""

from __future__ import annotations

from collections.abc import Sequence

from ._decoder import Decoder
from ._output import Output

# The share of drafted tokens that are kept.
_KEPT = 0.7


class Batch:
    """Outputs that share their forward passes. A fault in one ends that one alone."""

    def __init__(self, decoder: Decoder, outputs: Sequence[Output]) -> None:
        self._decoder, self._outputs = decoder, list(outputs)
        #: What each output's sequence starts with, while the decoder has a row for it.
        self._starts: list[list[int]] | None = None

    def step(self) -> None:
        """Runs the model once, and gives every unfinished output the tokens that this settles."""
        starts, self._starts = self._starts, None  # After a pass that raised, everything is read again.
        if starts is None:
            self._outputs = [output for output in self._outputs if not output.is_over]
            starts = self._decoder.begin([output.prompt for output in self._outputs])
            for output in self._outputs:
                output.can_rewind = self._decoder.takes_drafts
        rows = [row for row, output in enumerate(self._outputs) if not output.is_over]
        outputs, starts = [self._outputs[row] for row in rows], [starts[row] for row in rows]

        drafts = [output.draft() if output.can_rewind else [] for output in outputs]
        longest = self._best_length(drafts)
        drafts = [draft[:longest] for draft in drafts]
        sequences = [a + it.written + b for a, it, b in zip(starts, outputs, drafts, strict=True)]
        logits = self._decoder.run(rows, sequences, [1 + len(draft) for draft in drafts])
        for output, draft, own in zip(outputs, drafts, logits, strict=True):
            output.verify(draft, own)
        self._outputs, self._starts = outputs, starts

    def _best_length(self, drafts: Sequence[Sequence[int]]) -> int:
        """Where to cut the drafts. On a CPU, the padding of a few long ones can cost more than they save."""

        def tokens_for_cost(length: int) -> float:
            gain = sum(1 + _KEPT * min(len(draft), length) for draft in drafts)
            return gain / (self._decoder.host.pass_cost + len(drafts) * (1 + length))

        return max(range(1 + max(map(len, drafts))), key=tokens_for_cost)
