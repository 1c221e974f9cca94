"""A matcher that fails closed."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from maskwright import CompiledGrammar

logger = logging.getLogger("maskwright")


class RequestMatcher:
    """One request's matcher. It never raises, since that would take down a whole batch or server.

    After any error, `error` is set for good: masks allow only stop tokens, so that the sampler still
    has a choice, and no token is accepted, so that the engine ends the request as failed.

    `stop_token_ids` may go beyond the model's. Those too are allowed only where the output is complete.
    """

    def __init__(
        self,
        compiled: CompiledGrammar,
        stop_token_ids: Iterable[int] = (),
        on_error: Callable[[], None] = lambda: None,
    ) -> None:
        self.error: Exception | None = None
        self._compiled = compiled
        self._matcher = compiled.matcher()
        self._on_error = on_error
        self._stops = compiled.vocabulary.stop_token_ids
        size = compiled.vocabulary.size
        self._extra_stops = {token for token in stop_token_ids if 0 <= token < size} - set(self._stops)
        self._extra_words, self._extra_bits = _words_and_bits(self._extra_stops)
        # Accepted tokens that the matcher has not seen: an extra stop, and whatever follows any stop.
        self._past_end = 0

    def fresh(self) -> RequestMatcher:
        return RequestMatcher(self._compiled, self._extra_stops, self._on_error)

    @property
    def is_finished(self) -> bool:
        """Engines stop masking once this is true, so a failed request is never finished."""
        return self.error is None and (self._past_end > 0 or self._matcher.is_finished)

    def accept(self, token: int) -> bool:
        if self.error is not None:
            return False
        try:
            if not self.is_finished:
                if token not in self._extra_stops:
                    return self._matcher.accept_token(token)
                if not self._matcher.is_complete:
                    return False
        except IndexError:
            return False
        except Exception as error:
            self._fail(error)
            return False
        self._past_end += 1
        return True

    def count_valid(self, draft: Sequence[int]) -> int:
        """How many tokens at the start of `draft` would be accepted, up to and including a stop."""
        count = 0
        while count < len(draft) and not self.is_finished and self.accept(draft[count]):
            count += 1
        self.rollback(count)
        return count

    def rollback(self, count: int) -> None:
        unseen = min(count, self._past_end)
        try:
            self._matcher.rollback(count - unseen)
            self._past_end -= unseen
        except Exception as error:
            self._fail(error)

    def fill(self, bitmask: Any, row: int) -> None:
        if self.error is None:
            try:
                self._matcher.fill_bitmask(bitmask, row)
                if self._extra_stops:
                    self._place_extra_stops(np.asarray(bitmask)[row].view(np.uint32))
                return
            except Exception as error:
                self._fail(error)
        words, bits = _words_and_bits(self._stops)
        mask = np.asarray(bitmask)[row].view(np.uint32)
        mask[:] = 0
        mask[words] = bits

    def _place_extra_stops(self, mask: Any) -> None:
        if self._matcher.is_complete:
            mask[self._extra_words] |= self._extra_bits
        else:
            mask[self._extra_words] &= ~self._extra_bits
            if not mask.any():
                raise ValueError("the output can only go on with one of the request's stop_token_ids")

    def _fail(self, error: Exception) -> None:
        if self.error is None:
            self.error = error
            logger.error("maskwright is ending a request with an error: %s", error)
            self._on_error()


def _words_and_bits(tokens: Iterable[int]) -> tuple[Any, Any]:
    """The indices of the bitmask words that hold `tokens`, and their bits in each."""
    bits: dict[int, int] = {}
    for token in tokens:
        bits[token // 32] = bits.get(token // 32, 0) | 1 << token % 32
    return np.array(list(bits), np.intp), np.array(list(bits.values()), np.uint32)
