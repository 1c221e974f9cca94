"""Times `apply_bitmask` on CPU logits beside xgrammar's kernel, on one thread."""

import argparse
from functools import partial
from time import perf_counter

import numpy as np
import torch
import xgrammar

import maskwright as mw

# The share of tokens that a mask allows: free text, a JSON string's body, neither, a key or a number.
DENSITIES = {
    "all allowed": 1.0,
    "dense (99.9%)": 0.999,
    "dense (98%)": 0.98,
    "half": 0.5,
    "sparse (0.1%)": 0.001,
}


def random_bitmask(batch: int, size: int, density: float) -> torch.Tensor:
    allowed = np.random.default_rng(0).random((batch, -(-size // 32) * 32)) < density
    return torch.from_numpy(np.packbits(allowed, axis=1, bitorder="little").view(np.int32))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--size", type=int, default=128_256)
    parser.add_argument("--repeats", type=int, default=50)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    kernels = (mw.apply_bitmask, partial(xgrammar.apply_token_bitmask_inplace, backend="cpu"))

    print(f"median us for {arguments.batch} x {arguments.size} logits")
    print(f"{'':26}{'maskwright':>12}{'xgrammar':>12}{'ratio':>8}")
    for dtype in (torch.float32, torch.bfloat16, torch.float16):
        fresh = torch.randn(arguments.batch, arguments.size).to(dtype)
        outputs = [fresh.clone() for _ in kernels]
        for name, density in DENSITIES.items():
            bitmask = random_bitmask(arguments.batch, arguments.size, density)
            seconds = np.empty((arguments.repeats, len(kernels)))
            for repeat, index in np.ndindex(seconds.shape):
                # As after a forward pass, the logits have just been written.
                outputs[index].copy_(fresh)
                began = perf_counter()
                kernels[index](outputs[index], bitmask)
                seconds[repeat, index] = perf_counter() - began
            assert torch.equal(*outputs), "the kernels disagree"
            ours, theirs = np.median(seconds, axis=0) * 1e6
            print(f"{str(dtype)[6:]:10}{name:16}{ours:12,.0f}{theirs:12,.0f}{theirs / ours:8.2f}")


if __name__ == "__main__":
    main()
