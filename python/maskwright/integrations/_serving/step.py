"""The masks of all requests in one native call."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from maskwright import Masker

from .matcher import RequestMatcher


def fill_step(
    masker: Masker,
    requests: Sequence[RequestMatcher],
    bitmask: Any,
    rows: Sequence[int],
    drafts: Sequence[Sequence[int]] | None = None,
    parents: Sequence[Sequence[int]] | None = None,
) -> None:
    """Fills the rows from `rows[i]` on for `requests[i]`, as `Masker.fill_draft_bitmasks` does.

    The rows of a finished request allow every token, and those of a failed one only stop tokens.
    """
    matchers = [request.live for request in requests]
    try:
        if drafts is None:
            masker.fill_bitmasks(matchers, bitmask, rows=rows)
        else:
            masker.fill_draft_bitmasks(matchers, drafts, bitmask, parents=parents, rows=rows)
        if all(matchers):
            return
    except Exception as error:
        if len(requests) == 1:
            requests[0].fail(error)
        else:
            # Each is tried alone, to learn its own error. One that names no matcher is a fault of ours.
            for index in getattr(error, "failed", range(len(requests))):
                one = slice(index, index + 1)
                draft, tree = drafts and drafts[one], parents and parents[one]
                fill_step(masker, requests[one], bitmask, rows[one], draft, tree)
    for index, request in enumerate(requests):
        if request.error is not None:
            for offset in range(1 + (len(drafts[index]) if drafts else 0)):
                request.fill(bitmask, rows[index] + offset)
