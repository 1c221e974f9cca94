"""Reading bitmasks in tests, without the code under test."""

from typing import Any

import numpy as np

import maskwright as mw

STOP = 256
"""The toy vocabulary's stop token."""


def bits(bitmask: Any) -> np.ndarray:
    """One bool for each bit, along the last axis."""
    words = np.ascontiguousarray(bitmask, "<i4")
    return np.unpackbits(words.view(np.uint8), axis=-1, bitorder="little").astype(bool)


def ids(row: Any) -> set[int]:
    return set(np.flatnonzero(bits(row)).tolist())


def allowed(matcher: mw.Matcher, vocabulary: mw.Vocabulary) -> set[int]:
    bitmask = mw.allocate_bitmask(1, vocabulary.size)
    matcher.fill_bitmask(bitmask)
    return ids(bitmask[0])
