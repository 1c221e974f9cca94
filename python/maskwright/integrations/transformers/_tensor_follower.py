"""A `Follower` for torch tensors, on any device."""

from __future__ import annotations

from collections.abc import Sequence

import torch

from maskwright import apply_bitmask
from maskwright._torch import try_triton
from maskwright.generation._follower import Constraints, EmptiedError, Follower

# Up to this many ids are copied from a device sooner than it can tell which of them are new.
_FEW_IDS = 16_384
_KERNEL_TYPES = (torch.float32, torch.float16, torch.bfloat16)


class TensorFollower(Follower):
    def __init__(self, constraints: Constraints, prompts: torch.Tensor, stops: Sequence[int]) -> None:
        super().__init__(constraints, prompts.cpu().numpy(), stops)
        # For ids on a device: a column's number, and the latest step's ids from that column on.
        self._seen: tuple[int, torch.Tensor] | None = None
        self._copier: _Copier | None = None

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
            copy = self.step(new, skipped, array)
            return None if copy is None else torch.from_numpy(copy)

        if self._copier is None or len(self._copier.bitmask) != len(new):
            self._copier = _Copier(len(new), self._constraints.size, is_pinned=scores.is_cuda)
        if not self.fill(new, skipped, self._copier.bitmask):
            return None
        masked, emptied = self._copier.masked(scores, self.rows.ended)
        if 1 in emptied:
            raise EmptiedError(emptied.index(1), length - self.prompt_length)
        return masked

    def _unchanged(self, ids: torch.Tensor, known: int) -> int:
        """How many columns are as they were, given that `known` are. The device compares the rest."""
        if ids.shape[0] * (ids.shape[1] - known) <= _FEW_IDS:
            self._seen = None
            return known
        seen, self._seen = self._seen, (known, ids[:, known:].clone())
        end = min(self.length, ids.shape[1] - 1)
        if seen is None or not seen[0] <= known < end:
            return known
        first, old = seen
        return end if torch.equal(ids[:, known:end], old[:, known - first : end - first]) else known


class _Copier:
    """Makes masked copies of scores that the native step cannot read.

    On CUDA that is one kernel, which reads the bitmask where it was filled and reports there too.
    """

    def __init__(self, rows: int, size: int, is_pinned: bool) -> None:
        self._words, self._flags = (
            torch.empty(rows, columns, dtype=torch.int32, device="cpu", pin_memory=is_pinned)
            for columns in ((size + 31) // 32, 2)
        )
        self.bitmask, self._flag_array = self._words.numpy(), self._flags.numpy()

    def masked(self, scores: torch.Tensor, ended: list[int]) -> tuple[torch.Tensor, list[int]]:
        """The copy, and for each row whether no token is left.

        Sampling fails on a row without a finite score, so the rows that have `ended` get zeros.
        """
        masked, flags = torch.empty_like(scores, memory_format=torch.contiguous_format), self._flag_array
        flags[:] = 0, 1
        if ended:
            flags[ended, 0] = 1
        fits = scores.shape[:-1] == (len(flags),) and scores.dtype in _KERNEL_TYPES
        if fits and try_triton("copy_rows", scores, self._words, masked, self._flags):
            torch.cuda.current_stream(scores.get_device()).synchronize()
            return masked, flags[:, 1].tolist()
        masked.copy_(scores)
        if ended:
            masked[ended] = 0.0
        apply_bitmask(masked, self.bitmask)
        return masked, (masked.amax(dim=-1) <= torch.finfo(scores.dtype).min).flatten().tolist()
