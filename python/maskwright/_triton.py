"""The kernel that applies a bitmask to logits on a GPU."""

import torch
import triton
import triton.language as tl

_BLOCK = 2048


@triton.jit  # type: ignore[untyped-decorator]
def _mask_block(  # type: ignore[no-untyped-def]
    logits, words, rows, width, words_in_row, row_stride, column_stride, BLOCK: tl.constexpr
):
    # Offsets are 64-bit, since a large batch of wide logits has more than 2**31 elements.
    entry = tl.program_id(0).to(tl.int64)
    columns = tl.program_id(1).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    places = columns // 32
    word = tl.load(words + entry * words_in_row + places, mask=places < words_in_row, other=0)
    forbidden = ((word >> (columns % 32).to(tl.int32)) & 1) == 0
    row = entry
    # Triton decides this when it compiles the kernel.
    if rows is not None:
        row = tl.load(rows + entry)
    # The logits are never read, and allowed ones never touched.
    targets = logits + row * row_stride + columns * column_stride
    tl.store(targets, float("-inf"), mask=forbidden & (columns < width))


def mask_rows(logits: torch.Tensor, words: torch.Tensor, rows: torch.Tensor | None) -> None:
    """Applies `words[i]` to `logits[rows[i]]`, or else to `logits[i]`. All must be on one device."""
    width = logits.shape[1]
    launch = _mask_block[len(words), triton.cdiv(width, _BLOCK)]
    # Triton launches on the current device, whichever one the tensors are on.
    with torch.cuda.device_of(logits):
        launch(logits, words.contiguous(), rows, width, words.shape[1], *logits.stride(), BLOCK=_BLOCK)
