"""The kernels that apply a bitmask to logits on a GPU.

They read and write groups of adjacent logits whole, which is quicker than writing single ones. A group in
which nothing is allowed is not read.
"""

from typing import Any

import torch
import triton
import triton.language as tl

_BLOCK = tl.constexpr(4096)
_GROUP = tl.constexpr(8)
_WHOLE_GROUP = tl.constexpr(255)

# Triton takes longer to look a compiled kernel up than to launch it.
_compiled: dict[tuple[Any, ...], Any] = {}
_MOST_COMPILED = 256


@triton.jit
def _read_block(words, words_in_row):  # type: ignore[no-untyped-def]
    """This program's columns, with a line for each group; each group's bits; and what is allowed."""
    starts = tl.program_id(1) * _BLOCK + tl.arange(0, _BLOCK // _GROUP)[:, None] * _GROUP
    row = words + tl.program_id(0).to(tl.int64) * words_in_row
    word = tl.load(row + starts // 32, mask=starts // 32 < words_in_row, other=0)
    bits, places = (word >> (starts % 32)) & _WHOLE_GROUP, tl.arange(0, _GROUP)[None, :]
    # Offsets are 64-bit, since a large batch of wide logits has more than 2**31 elements.
    return (starts + places).to(tl.int64), bits, ((bits >> places) & 1) != 0


@triton.jit
def _mask_block(logits, words, rows, width, words_in_row, row_stride, column_stride):  # type: ignore[no-untyped-def]
    columns, bits, allowed = _read_block(words, words_in_row)
    row = tl.program_id(0).to(tl.int64)
    # Triton decides this when it compiles the kernel.
    if rows is not None:
        row = tl.load(rows + row)
    targets = logits + row * row_stride + columns * column_stride
    changes = (bits != _WHOLE_GROUP) & (columns < width)
    old = tl.load(targets, mask=changes & (bits != 0))
    tl.store(targets, tl.where(allowed, old, float("-inf")), mask=changes)


@triton.jit
def _copy_block(scores, words, masked, flags, width, words_in_row, row_stride, column_stride, least):  # type: ignore[no-untyped-def]
    row = tl.program_id(0).to(tl.int64)
    has_ended = tl.load(flags + 2 * row) != 0
    columns, bits, allowed = _read_block(words, words_in_row)
    old = tl.load(scores + row * row_stride + columns * column_stride, mask=(bits != 0) & (columns < width))
    new = tl.where(allowed & (columns < width), tl.where(has_ended, 0.0, old.to(tl.float32)), float("-inf"))
    tl.store(masked + row * width + columns, new, mask=columns < width)
    tl.store(flags + 2 * row + 1, 0, mask=tl.min((new <= least).to(tl.int32)) == 0)


def mask_rows(logits: torch.Tensor, words: torch.Tensor, rows: torch.Tensor | None) -> None:
    """Applies `words[i]` to `logits[rows[i]]`, or else to `logits[i]`. All must be on one device."""
    _launch(_mask_block, logits, words.contiguous(), (rows,))


def copy_rows(scores: torch.Tensor, words: torch.Tensor, masked: torch.Tensor, flags: torch.Tensor) -> None:
    """Writes `scores` under `words` to `masked`. `words` and `flags` may be in pinned memory.

    Each row has two flags. If the first is set, its allowed scores become 0. The second is cleared if a
    score above the least finite one is left.
    """
    _launch(_copy_block, scores, words, (masked, flags), torch.finfo(scores.dtype).min)


def _launch(
    kernel: Any, logits: torch.Tensor, words: torch.Tensor, others: tuple[Any, ...], *more: float
) -> None:
    (height, words_in_row), width, device = words.shape, logits.shape[1], logits.get_device()
    tensors, numbers = (logits, words, *others), (width, words_in_row, *logits.stride(), *more)
    grid = height, -(-width // _BLOCK.value), 1
    # All that Triton may specialize a kernel on.
    alignments = [it if it is None else it.data_ptr() % 16 for it in tensors]
    key = (id(kernel), device, logits.dtype, numbers, *alignments)
    # Triton launches on the current device, whichever one the tensors are on.
    with torch.cuda.device(device):
        if (compiled := _compiled.get(key)) is not None:
            compiled[grid](*tensors, *numbers)
            return
        if len(_compiled) >= _MOST_COMPILED:
            _compiled.clear()
        _compiled[key] = kernel[grid](*tensors, *numbers)
