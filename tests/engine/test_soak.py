"""A short run of support/soak.py: threads and eviction change no mask."""

from itertools import chain
from typing import Any

import maskwright as mw
from support.soak import soak

COUNT, CACHE_BYTES = 300, 1 << 20


def test_a_small_shared_cache_gives_the_same_masks(
    llama3: tuple[Any, list[int]], llama3_masker: mw.Masker
) -> None:
    def run(cache_bytes: int, threads: int) -> tuple[tuple[int, ...], int]:
        masker = mw.Masker(llama3_masker.vocabulary, cache_bytes=cache_bytes)
        digests, sizes = zip(*chain(*soak(masker, llama3[0].encode_ordinary, COUNT, threads)), strict=True)
        return digests, max(sizes)

    expected, needed = run(1 << 30, threads=1)
    digests, _ = run(CACHE_BYTES, threads=4)
    assert len(set(expected)) == COUNT
    assert digests == expected
    assert needed > 2 * CACHE_BYTES, "the small cache had nothing to evict"
