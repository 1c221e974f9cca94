"""Forward passes through an mlx-lm model, with its cache."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import mlx.core as mx
import numpy as np
from mlx_lm.models.cache import BatchKVCache, KVCache, RotatingKVCache, make_prompt_cache

from maskwright.generation._host import Logits

# The most tokens of prompts that one pass reads, as in the library's own loop.
_PROMPT_STEP = 2048


def can_rewind(model: Any) -> bool:
    """Whether every layer is attention, over all tokens or a sliding window of them."""
    return all(
        type(layer) is KVCache or (type(layer) is RotatingKVCache and not layer.keep)
        for layer in make_prompt_cache(model)
    )


class ModelCache:
    """A pass pads its rows on the right. The next one first moves them until all end in the same column."""

    def __init__(self, model: Any, batches: bool, prompt: Sequence[int]) -> None:
        self._model, self._layers, self.can_rewind = model, make_prompt_cache(model), can_rewind(model)
        if self.can_rewind:
            # A window's own cache forgets what leaves it, and then cannot take a token back.
            make: Any = partial(BatchKVCache, [0]) if batches else KVCache
            self._layers = [make() for _ in self._layers]
        #: For each row, its tokens, and the entries after them: padding, and tokens that were taken back.
        self._lengths, self._surplus = [0], [0]

    def rewind(self, rows: Sequence[int], lengths: Sequence[int]) -> None:
        if list(rows) != list(range(len(self._lengths))):
            for layer in self._layers:
                layer.filter(list(rows))
        ends = [self._lengths[row] + self._surplus[row] for row in rows]
        self._lengths = list(lengths)
        self._surplus = [end - length for end, length in zip(ends, lengths, strict=True)]

    def forward(self, tokens: Sequence[Sequence[int]], keep: Sequence[int]) -> Sequence[Logits]:
        heads = [new[:-count] for new, count in zip(tokens, keep, strict=True)]
        step = max(_PROMPT_STEP // len(tokens), 1)
        for start in range(0, max(map(len, heads)), step):
            # MLX is lazy, so the logits of these tokens are never computed.
            self._pass([head[start : start + step] for head in heads])
            mx.eval([layer.state for layer in self._layers])
        logits = self._pass([new[-count:] for new, count in zip(tokens, keep, strict=True)])
        return [row[:count] for row, count in zip(np.array(logits.astype(mx.float32)), keep, strict=True)]

    def _pass(self, tokens: Sequence[Sequence[int]]) -> mx.array:
        common = min(self._surplus)
        shifts = [surplus - common for surplus in self._surplus]
        for layer in self._layers:
            if common:
                layer.trim(common)
            if any(shifts):
                layer.prepare(right_padding=shifts)
                layer.finalize()
                layer.filter(list(range(len(shifts))))  # That drops the columns which are all padding.
        width = max(map(len, tokens))
        self._lengths = [length + len(new) for length, new in zip(self._lengths, tokens, strict=True)]
        self._surplus = [width - len(new) for new in tokens]
        padded = mx.array([[*new, *[0] * (width - len(new))] for new in tokens])
        logits: mx.array = self._model(padded, cache=self._layers)
        return logits
