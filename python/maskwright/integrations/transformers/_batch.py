"""The decoding loop: one forward pass verifies a draft for each output of a batch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ._decoder import Decoder
from ._output import Output

# A pass costs about as much as this many tokens in it, before it reads any: the time to fetch the
# weights. On a CPU, the padding of a few long drafts can cost a batch more than they save.
_PASS_IN_TOKENS = {"cpu": 20}
_PASS_IN_TOKENS_ON_ACCELERATORS = 200
# The share of drafted tokens that are kept.
_KEPT = 0.7


class Batch:
    """Outputs that share their forward passes. A fault in one ends that one alone."""

    def __init__(self, model: Any) -> None:
        self._model = model
        self._running: list[Output] = []
        self._decoder: Decoder | None = None

    def add(self, output: Output) -> None:
        """The next pass reads every prompt anew, so outputs should be added before the first."""
        self._running.append(output)
        self._decoder = None

    def step(self) -> None:
        """Runs the model once, and gives every unfinished output the tokens that this settles."""
        # A pass that raises leaves the cache half written, so the next one starts a new cache.
        decoder, self._decoder = self._decoder, None
        outputs = self._running = [output for output in self._running if not output.is_over]
        if decoder is None:
            decoder = Decoder(self._model, [output.prompt for output in outputs])
            decoder.append([output.written for output in outputs])

        drafts = [output.draft() if decoder.takes_drafts else [] for output in outputs]
        longest = self._best_length(drafts)
        drafts = [draft[:longest] for draft in drafts]
        logits = decoder.run(drafts)
        new = list(map(Output.verify, outputs, drafts, logits))
        if not all(output.is_over for output in outputs):
            decoder.append([None if it.is_over else tokens for it, tokens in zip(outputs, new, strict=True)])
            self._decoder = decoder

    def _best_length(self, drafts: Sequence[Sequence[int]]) -> int:
        """Where to cut the drafts, so that the pass gives the most tokens for its cost."""
        fixed = _PASS_IN_TOKENS.get(self._model.device.type, _PASS_IN_TOKENS_ON_ACCELERATORS)

        def tokens_for_cost(length: int) -> float:
            gain = sum(1 + _KEPT * min(len(draft), length) for draft in drafts)
            return gain / (fixed + len(drafts) * (1 + length))

        return max(range(1 + max(map(len, drafts))), key=tokens_for_cost)
