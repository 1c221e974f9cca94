"""Applying a bitmask to a tensor that is not in main memory, or whose gradients are being recorded.

Nothing here waits for a GPU. That rules out indexing by a Python list, whose copy to the device does.
"""

from __future__ import annotations

import functools
import logging
from types import ModuleType
from typing import TYPE_CHECKING

import torch

if TYPE_CHECKING:
    from maskwright._bitmask import Array

logger = logging.getLogger("maskwright")

# Each bit of a word by itself. Apple's GPUs cannot shift by a tensor before torch 2.5.
_BITS = torch.tensor([1 << bit for bit in range(31)] + [-(1 << 31)], dtype=torch.int32, device="cpu")
# The devices on which the Triton kernel has failed to start.
_without_triton: set[torch.device] = set()


def mask_tensor(logits: torch.Tensor, bitmask: Array, rows: list[int]) -> None:
    """`rows` are distinct, in order, and in range for both."""
    records_gradients = logits.requires_grad and torch.is_grad_enabled()
    if records_gradients and logits.is_leaf:
        raise ValueError("logits is a leaf that requires gradients, so it cannot change in place; clone it")
    strides = logits.stride()
    if 0 in strides and any(step == 0 and n > 1 for step, n in zip(strides, logits.shape, strict=True)):
        raise ValueError("logits must not overlap itself in memory; clone an expanded tensor")
    if not rows or not logits.numel():
        return
    logits = logits if logits.ndim == 2 else logits[None]
    bitmask = bitmask if bitmask.ndim == 2 else bitmask[None]
    device, indices = logits.device, None
    if len(rows) == bitmask.shape[0] == logits.shape[0]:
        words = _send(bitmask, device)
    elif rows[-1] - rows[0] + 1 == len(rows):
        # Adjacent rows are a view of each array, and need no index.
        span = slice(rows[0], rows[-1] + 1)
        logits, words = logits[span], _send(bitmask[span], device)
    else:
        indices = _send(torch.tensor(rows, device="cpu"), device)
        if isinstance(bitmask, torch.Tensor) and not bitmask.is_cpu:
            words = bitmask.to(device).index_select(0, indices)
        else:
            words = _send(bitmask[rows], device)
    if records_gradients or not try_triton("mask_rows", logits, words, indices):
        _mask_with_operators(logits, words, indices)


def _send(source: Array, device: torch.device) -> torch.Tensor:
    """From pinned memory, a copy to a GPU is queued behind the forward pass instead of awaiting it."""
    dtype, is_pinned = torch.int32, device.type == "cuda"
    if isinstance(source, torch.Tensor):
        if not source.is_cpu:
            return source.to(device)
        dtype = source.dtype
        source = source.numpy()
    # A buffer of its own, so that the caller may refill the bitmask while the transfer is under way.
    buffer = torch.empty(source.shape, dtype=dtype, device="cpu", pin_memory=is_pinned)
    buffer.numpy()[...] = source
    return buffer.to(device, non_blocking=is_pinned)


def try_triton(kernel: str, logits: torch.Tensor, *arguments: torch.Tensor | None) -> bool:
    """Having Triton is not enough: its first launch needs a C compiler, and a GPU that it supports."""
    if not logits.is_cuda or logits.device in _without_triton:
        return False
    try:
        getattr(_kernels(), kernel)(logits, *arguments)
    except Exception as error:
        _without_triton.add(logits.device)
        logger.warning(
            "Triton cannot mask logits on %s (%r); masking with torch instead", logits.device, error
        )
        return False
    return True


@functools.cache
def _kernels() -> ModuleType:
    from maskwright import _triton

    return _triton


def _mask_with_operators(logits: torch.Tensor, words: torch.Tensor, rows: torch.Tensor | None) -> None:
    height, width = logits.shape
    words = torch.nn.functional.pad(words, (0, (width + 31) // 32 - words.shape[1]))
    if rows is not None:
        words = words.new_full((height, words.shape[1]), -1).index_copy_(0, rows, words)
    forbidden = (words[:, :, None] & _send(_BITS, logits.device)) == 0
    logits.masked_fill_(forbidden.flatten(1)[:, :width], float("-inf"))
