"""What a forward pass does differently on a CUDA device."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import torch
from torch.backends import cuda

from maskwright.generation._host import Logits


@contextlib.contextmanager
def without_cudnn_attention(device: torch.device) -> Iterator[None]:
    """cuDNN plans anew for each shape, which takes longer than the pass, and few passes share a shape."""
    applies = device.type == "cuda" and cuda.cudnn_sdp_enabled() and cuda.math_sdp_enabled()
    with contextlib.ExitStack() as stack:
        if applies:
            stack.callback(cuda.enable_cudnn_sdp, True)
            cuda.enable_cudnn_sdp(False)
        yield


def in_main_memory(rows: list[torch.Tensor]) -> list[Logits]:
    """A copy from CUDA that does not block goes to pinned memory, which is several times quicker."""
    is_cuda = rows[0].is_cuda
    copies = [row.to("cpu", non_blocking=is_cuda) for row in rows]
    if is_cuda:
        torch.cuda.current_stream(rows[0].device).synchronize()
    return [copy.numpy() for copy in copies]
