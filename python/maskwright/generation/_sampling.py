"""Picks one token from masked logits."""

from __future__ import annotations

import numpy as np

from ._host import Logits
from ._options import Options

# The top-p set is looked for among this many tokens first, since sorting a whole vocabulary is slow.
_USUAL_CANDIDATES = 256


class Sampler:
    """Greedy at temperature 0. It has a random stream of its own."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._random = np.random.default_rng(None if options.seed is None else options.seed % 2**64)

    def __call__(self, logits: Logits) -> int:
        options, best = self._options, int(logits.argmax())
        if not np.isfinite(logits[best]):
            raise ValueError(
                "the model gave no finite score to any token that the grammar allows; check that the "
                "tokenizer is the model's own, and that its dtype does not overflow"
            )
        if options.temperature == 0:
            return best
        tokens = likeliest(logits, options.top_k) if options.top_k else np.flatnonzero(logits > -np.inf)
        with np.errstate(over="ignore"):
            weights = np.exp((logits[tokens] - logits[best]) / options.temperature, dtype=np.float64)
        if options.top_p is not None:
            wanted, order = options.top_p * weights.sum(), likeliest(weights, _USUAL_CANDIDATES)
            if weights[order].sum() < wanted:
                order = np.argsort(-weights)
            order = order[: np.searchsorted(weights[order].cumsum(), wanted) + 1]
            tokens, weights = tokens[order], weights[order]
        sums = weights.cumsum()
        return int(tokens[np.searchsorted(sums, self._random.random() * sums[-1], side="right")])


def likeliest(scores: np.ndarray, count: int) -> np.ndarray:
    """The places of the `count` greatest scores, the greatest first."""
    places = np.argpartition(scores, -min(count, len(scores)))[-count:]
    return places[np.argsort(-scores[places], kind="stable")]


def log_total(logits: Logits) -> float:
    """The logarithm of the sum of their exponentials."""
    best = logits.max()
    # Most of a vocabulary is too unlikely to change the sum.
    return (
        float(best + np.log(np.exp(logits[logits > best - 20] - best).sum()))
        if np.isfinite(best)
        else float(best)
    )
