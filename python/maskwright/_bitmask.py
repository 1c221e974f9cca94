"""Making bitmasks, and applying them to logits wherever those live.

NumPy is imported on first use. torch and MLX are imported only by way of whoever passes their arrays.
"""

from __future__ import annotations

import functools
import operator
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, TypeAlias, TypeGuard, cast

from maskwright import _native

if TYPE_CHECKING:
    import mlx.core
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


def apply_bitmask(
    logits: Array | mlx.core.array, bitmask: Array, *, rows: Iterable[int] | None = None
) -> None:
    """Sets the logits of forbidden tokens to `-inf`, in place.

    `logits` is a NumPy array, an MLX array or a torch tensor on any device: 1-D or 2-D; float32,
    float16 or bfloat16. Columns past the bitmask are forbidden. `rows` selects the same rows of both
    arrays.
    """
    format = _check(logits, "logits", ("float32", "float16", "bfloat16"))
    _check(bitmask, "bitmask", ("int32",))
    chosen = _choose_rows(_height(logits), _height(bitmask), rows)
    if _is_mlx(logits):
        bitmask = _on_host(bitmask)
        _native.check_not_pending(bitmask, chosen)
        return _apply_with_mlx(logits, bitmask, chosen)
    array = cast("Array", logits)
    if _is_tensor(array):
        import torch

        if not array.is_cpu or (array.requires_grad and torch.is_grad_enabled()):
            from maskwright._torch import mask_tensor

            if not _is_tensor(bitmask) or bitmask.is_cpu:
                bitmask = _on_host(bitmask)
                _native.check_not_pending(bitmask, chosen)
            return mask_tensor(array, bitmask, chosen)
        array = array.detach()
        array = (array.view(torch.int16) if format == "bfloat16" else array).numpy()
    elif format == "bfloat16":
        array = cast("NDArray[Any]", array).view("int16")
    _native.apply_bitmask(array, format, _on_host(bitmask), chosen)


def _on_host(bitmask: Array) -> Array:
    if _is_mlx(bitmask):
        import numpy as np

        return np.array(bitmask, order="C")
    return bitmask.cpu() if _is_tensor(bitmask) else bitmask


def _is_mlx(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("mlx.core"), "array", ()))


def _is_tensor(value: object) -> TypeGuard[torch.Tensor]:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


# Typed, because one library's element type may refuse to be compared with another's.
@functools.lru_cache(maxsize=32, typed=True)
def _type_name(dtype: object) -> str:
    return str(dtype).rpartition(".")[2]


def _check(array: Any, name: str, types: tuple[str, ...]) -> str:
    """The name of the array's element type, which must be one of `types`."""
    import numpy as np

    if not (isinstance(array, np.ndarray) or _is_tensor(array) or _is_mlx(array)):
        raise TypeError(f"{name} must be a NumPy or MLX array or a torch tensor, not {type(array).__name__}")
    found = _type_name(array.dtype)
    if found not in types:
        raise TypeError(f"{name} must be {' or '.join(types)} in native byte order, not {found}")
    if array.ndim not in (1, 2):
        raise ValueError(f"{name} must have one or two dimensions, not shape {tuple(array.shape)}")
    return found


def _height(array: Any) -> int:
    return int(array.shape[0]) if array.ndim == 2 else 1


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


def _apply_with_mlx(logits: Any, bitmask: Array, rows: list[int]) -> None:
    """MLX is lazy, so this only adds to the graph that computes the logits."""
    import mlx.core as mx
    import numpy as np

    if not rows or not logits.size:
        return
    width = logits.shape[-1]
    # Rows that were not chosen allow everything, and columns past the bitmask nothing.
    words = np.full((_height(logits), (width + 31) // 32), -1, np.int32)
    given = np.atleast_2d(np.asarray(bitmask))[rows, : words.shape[1]]
    words[rows, : given.shape[1]], words[rows, given.shape[1] :] = given, 0
    bits = (mx.array(words)[:, :, None] >> mx.arange(32)) & 1
    allowed = bits.reshape(len(words), -1)[:, :width].reshape(logits.shape)
    logits[:] = mx.where(allowed, logits, float("-inf"))
