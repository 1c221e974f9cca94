"""Picks one token from masked logits."""

from __future__ import annotations

import torch
from transformers import TopKLogitsWarper, TopPLogitsWarper


class Sampler:
    """Greedy at temperature 0. A seed gives it its own random stream, and leaves torch's alone."""

    def __init__(self, temperature: float, top_k: int | None, top_p: float | None, seed: int | None) -> None:
        if not 0 <= temperature < float("inf"):
            raise ValueError(f"temperature must be 0 (greedy) or a positive number, got {temperature}")
        self._temperature = temperature
        self._filters = [
            *([] if top_k is None else [TopKLogitsWarper(top_k)]),
            *([] if top_p is None else [TopPLogitsWarper(top_p)]),
        ]
        self._generator = None if seed is None else torch.Generator().manual_seed(seed)

    def __call__(self, logits: torch.Tensor) -> int:
        best, token = logits.max(dim=-1)
        if not best.isfinite():
            raise ValueError(
                "the model gave no finite score to any token that the grammar allows; check that the "
                "tokenizer is the model's own, and that its dtype does not overflow"
            )
        if self._temperature == 0:
            return int(token)
        scores = ((logits - best) / self._temperature).cpu()[None]
        for keep_likeliest in self._filters:
            scores = keep_likeliest(None, scores)
        return int(torch.multinomial(scores.softmax(dim=-1), 1, generator=self._generator))
