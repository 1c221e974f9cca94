"""A quicker product of a few tokens with a layer's weights, on a CPU.

A matrix product first repacks its second operand, which for `linear` is the weights. With the operands
swapped, only the tokens are repacked. For 4 to 16 tokens, as in a draft, that takes a fifth to a quarter
less time (a 2560 by 960 layer on an AMD EPYC).
"""

from __future__ import annotations

import contextlib
import platform
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

# Two tokens are quicker as they are, and over many the repacking no longer counts.
_TOKENS = range(3, 41)


def quicker_products(model: Any, tokens: int) -> contextlib.AbstractContextManager[Any]:
    """The context for a pass over this many tokens in all."""
    applies = (
        tokens in _TOKENS
        and (model.device.type, model.dtype) == ("cpu", torch.float32)
        and platform.machine().lower() in ("x86_64", "amd64")
        and torch.backends.mkldnn.is_available()
        and not hasattr(model, "_orig_mod")  # torch.compile chooses its own kernels.
    )
    return _SwappedLinear() if applies else contextlib.nullcontext()


class _SwappedLinear(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        # A subclass of tensors, as a quantized weight is, has its own product.
        if func is not torch.nn.functional.linear or kwargs or type(args[1]) is not torch.nn.Parameter:
            return func(*args, **kwargs or {})
        tokens, weight, *rest = args
        is_plain = weight.is_cpu and weight.dim() == 2 and tokens.dtype == weight.dtype == torch.float32
        # An expert of a mixture may get no token at all.
        if not is_plain or tokens.numel() < _TOKENS.start * weight.shape[1]:
            return func(*args)
        rows = tokens.reshape(-1, tokens.shape[-1])
        swapped = torch.ops.mkldnn._linear_pointwise(weight, rows, None, "none", [], "")
        product = swapped.T.contiguous().view(*tokens.shape[:-1], len(weight))
        return product if not rest or rest[0] is None else product + rest[0]
