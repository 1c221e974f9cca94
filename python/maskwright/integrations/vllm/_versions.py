"""The releases of vLLM whose source this adapter was read against."""

from __future__ import annotations

import re

_KNOWN = range(32, 37)
KNOWN_VERSIONS = f"0.{_KNOWN[0]} to 0.{_KNOWN[-1]}"


def known_series() -> int:
    """The 32 of vLLM 0.32.1. An extra asks for it if it relies on behaviour that no check can see.

    Raises `AttributeError` for any other version. A nightly build is one, since it is numbered after
    the last release and not the next.
    """
    import vllm

    release = re.fullmatch(r"0\.(\d+)\.\d+(\.post\d+)?(\+.*)?", vllm.__version__)
    if release is None or int(release[1]) not in _KNOWN:
        raise AttributeError(f"vLLM {vllm.__version__} is none of {KNOWN_VERSIONS}")
    return int(release[1])
