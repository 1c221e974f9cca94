"""Making bitmasks, and applying them to logits wherever those live.

NumPy is imported on first use, and torch never: whoever passes a tensor has imported it.
"""

from __future__ import annotations

import functools
import importlib.util
import operator
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, TypeAlias, TypeGuard, cast

from maskwright import _native

if TYPE_CHECKING:
    import numpy as np
    import torch
    from numpy.typing import NDArray

    Array: TypeAlias = NDArray[Any] | torch.Tensor

_CACHE_LINE_WORDS = 16


def allocate_bitmask(batch: int, size: int) -> NDArray[np.int32]:
    """A bitmask for `batch` sequences and `size` token ids, with everything allowed."""
    import numpy as np

    batch, size = operator.index(batch), operator.index(size)
    if batch < 0 or size < 0:
        raise ValueError(f"a bitmask's batch and size cannot be negative: {batch} and {size}")
    words = (size + 31) // 32
    # Rows are copied faster to the start of a cache line.
    memory = np.full(batch * words + _CACHE_LINE_WORDS, -1, np.int32)
    start = -(memory.ctypes.data // memory.itemsize) % _CACHE_LINE_WORDS
    return memory[start : start + batch * words].reshape(batch, words)


def apply_bitmask(logits: Array, bitmask: Array, *, rows: Iterable[int] | None = None) -> None:
    """Sets the logits of forbidden tokens to `-inf`, in place.

    `logits` is a NumPy array or a torch tensor on any device: 1-D or 2-D; float32, float16 or
    bfloat16. Columns past the bitmask are forbidden. `rows` selects the same rows of both arrays.
    """
    format = _check(logits, "logits", ("float32", "float16", "bfloat16"))
    _check(bitmask, "bitmask", ("int32",))
    chosen = _choose_rows(_height(logits), _height(bitmask), rows)
    if _is_tensor(logits):
        import torch

        if not logits.is_cpu or (logits.requires_grad and torch.is_grad_enabled()):
            return _apply_with_torch(logits, bitmask, chosen)
        logits = logits.detach()
        logits = (logits.view(torch.int16) if format == "bfloat16" else logits).numpy()
    elif format == "bfloat16":
        logits = cast("NDArray[Any]", logits).view("int16")
    _native.apply_bitmask(logits, format, bitmask.cpu() if _is_tensor(bitmask) else bitmask, chosen)


def view_tensor(tensor: object, name: str) -> NDArray[Any]:
    """A CPU tensor's memory as an array. The extension calls this for a bitmask that is not one."""
    if not _is_tensor(tensor):
        raise _not_an_array(tensor, name)
    if not tensor.is_cpu:
        raise ValueError(f"{name} must be on the CPU to be filled, not on {tensor.device}")
    if tensor.is_floating_point() or tensor.is_complex():
        _check(tensor, name, ("int32",))
    return tensor.numpy()


def _is_tensor(value: object) -> TypeGuard[torch.Tensor]:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def _not_an_array(value: object, name: str) -> TypeError:
    return TypeError(f"{name} must be a NumPy array or a torch tensor, not {type(value).__name__}")


@functools.lru_cache(maxsize=32)
def _type_name(dtype: object) -> str:
    return str(dtype).removeprefix("torch.")


def _check(array: Array, name: str, types: tuple[str, ...]) -> str:
    """The name of the array's element type, which must be one of `types`."""
    import numpy as np

    if not (isinstance(array, np.ndarray) or _is_tensor(array)):
        raise _not_an_array(array, name)
    found = _type_name(array.dtype)
    if found not in types:
        raise TypeError(f"{name} must be {' or '.join(types)} in native byte order, not {found}")
    if array.ndim not in (1, 2):
        raise ValueError(f"{name} must have one or two dimensions, not shape {tuple(array.shape)}")
    return found


def _height(array: Array) -> int:
    return array.shape[0] if array.ndim == 2 else 1


def _choose_rows(in_logits: int, in_bitmask: int, rows: Iterable[int] | None) -> list[int]:
    heights = f"logits has {in_logits} rows and bitmask has {in_bitmask}"
    if rows is None:
        if in_logits != in_bitmask:
            raise ValueError(f"{heights}; slice one of them, or pass rows")
        return list(range(in_logits))
    chosen = sorted({operator.index(row) for row in (rows.tolist() if hasattr(rows, "tolist") else rows)})
    for row in chosen[:1] + chosen[-1:]:
        if not 0 <= row < min(in_logits, in_bitmask):
            raise IndexError(f"row {row} is out of range: {heights}")
    return chosen


def _apply_with_torch(logits: torch.Tensor, bitmask: Array, rows: list[int]) -> None:
    """For logits on another device, and those whose gradients are being recorded."""
    import torch

    records_gradients = logits.requires_grad and torch.is_grad_enabled()
    if records_gradients and logits.is_leaf:
        raise ValueError("logits is a leaf that requires gradients, so it cannot change in place; clone it")
    if any(step == 0 and length > 1 for step, length in zip(logits.stride(), logits.shape, strict=True)):
        raise ValueError("logits must not overlap itself in memory; clone an expanded tensor")
    if not rows or not logits.numel():
        return
    logits = torch.atleast_2d(logits)
    # Indexing by a list copies, so the caller may refill the bitmask while the transfer is under way.
    words = _send(torch.as_tensor((bitmask if bitmask.ndim == 2 else bitmask[None])[rows]), logits.device)
    if logits.is_cuda and not records_gradients and _has_triton():
        from maskwright._triton import mask_rows

        return mask_rows(logits, words, _send(torch.tensor(rows), logits.device))
    bits = torch.arange(32, dtype=torch.int32, device=logits.device)
    allowed = ((words[:, :, None] >> bits) & 1).flatten(1)[:, : logits.shape[1]].bool()
    forbidden = torch.zeros(logits.shape, dtype=torch.bool, device=logits.device)
    forbidden[rows] = True
    forbidden[rows, : allowed.shape[1]] = ~allowed
    logits.masked_fill_(forbidden, float("-inf"))


def _send(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """From pinned memory, a copy to a GPU is queued behind the forward pass instead of awaiting it."""
    if device.type == "cuda" and tensor.is_cpu:
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


@functools.cache
def _has_triton() -> bool:
    return importlib.util.find_spec("triton") is not None
