"""A `Follower` for torch tensors, on any device."""

from __future__ import annotations

from collections.abc import Sequence

import torch

from maskwright import apply_bitmask
from maskwright.generation._follower import Constraints, EmptiedError, Follower


class TensorFollower(Follower):
    def __init__(self, constraints: Constraints, prompts: torch.Tensor, stops: Sequence[int]) -> None:
        super().__init__(constraints, prompts.cpu().numpy(), stops)
        # For ids on a device: a column's number, and the latest step's ids from that column on.
        self._seen: tuple[int, torch.Tensor] | None = None

    def mask(self, ids: torch.Tensor, scores: torch.Tensor, same_prompts: bool) -> torch.Tensor | None:
        """A masked copy of `scores`, or `None` if `ids` have other prompts."""
        length = ids.shape[1]
        skipped = (
            self.prompt_length if same_prompts and length >= self.prompt_length else self.skippable(length)
        )
        if ids.is_cpu:
            new = ids.numpy()[:, skipped:]
        else:
            skipped = self._unchanged(ids, skipped)
            new = ids[:, skipped:].cpu().numpy()
        if scores.requires_grad:
            scores = scores.detach()
        if scores.is_cpu and scores.dtype is torch.float32 and (array := scores.numpy()).strides[-1] == 4:
            masked = self.step(new, skipped, array)
            return None if masked is None else torch.from_numpy(masked)

        bitmask = self.step(new, skipped)
        if bitmask is None:
            return None
        scores = scores.clone(memory_format=torch.contiguous_format)
        if ended := self.rows.ended:
            # Sampling fails on a row without a finite score, even one whose output is over.
            scores[ended] = 0.0
        apply_bitmask(scores, bitmask)
        emptied = scores.amax(dim=-1) <= torch.finfo(scores.dtype).min
        if emptied.any():
            raise EmptiedError(int(emptied.nonzero()[0]), length - self.prompt_length)
        return scores

    def _unchanged(self, ids: torch.Tensor, known: int) -> int:
        """How many columns are as they were, given that `known` are. The device compares the rest."""
        seen, self._seen = self._seen, (known, ids[:, known:].clone())
        end = min(self.length, ids.shape[1] - 1)
        if seen is None or not seen[0] <= known < end:
            return known
        first, old = seen
        return end if torch.equal(ids[:, known:end], old[:, known - first : end - first]) else known
