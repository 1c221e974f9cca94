"""Logits in each type and layout, and what masking them must give."""

import numpy as np
import torch

DTYPES = [torch.float32, torch.float16, torch.bfloat16]


def example(width, dtype=torch.float32, words=70):
    """Logits, a bitmask whose rows go from sparse to dense, and the result."""
    densities = np.array([0, 0.01, 0.5, 0.99, 1])[:, None]
    chosen = np.random.default_rng(width).random((len(densities), words * 32)) < densities
    bitmask = np.packbits(chosen, axis=1, bitorder="little").view(np.int32)
    logits = torch.randn(len(densities), width, generator=torch.Generator().manual_seed(0)).to(dtype)
    keep = torch.from_numpy(np.pad(chosen, ((0, 0), (0, width)))[:, :width])
    return logits, bitmask, torch.where(keep, logits, -torch.inf)


def spread(logits):
    return logits.new_zeros(*logits.shape, 3)[:, :, 1].copy_(logits)


LAYOUTS = {
    "contiguous": torch.clone,
    "column-major": lambda logits: logits.T.contiguous().T,
    "spread": spread,
    "last position": lambda logits: torch.stack([logits, logits], dim=1)[:, -1],
    "recording gradients": lambda logits: logits.clone().requires_grad_() * 1,
}
