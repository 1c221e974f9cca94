"""A matcher that fails closed."""

from __future__ import annotations

import functools
import logging
from collections.abc import Iterable, Sequence
from typing import Any, Protocol

import numpy as np

from maskwright import CompiledGrammar, LimitError, Matcher

from .settings import BUDGET_FIELD

logger = logging.getLogger("maskwright")


class Origin(Protocol):
    """The cache entry that a request's grammar came from."""

    def compile(self) -> CompiledGrammar: ...

    def discard(self, compiled: CompiledGrammar) -> None: ...


@functools.lru_cache(maxsize=16)
def _shared(stops: frozenset[int]) -> frozenset[int]:
    """Most requests have the same stop tokens, and one set for them all stays in the processor's cache."""
    return stops


class RequestMatcher:
    """One request's matcher. A step never raises, since that would take down a whole batch or server.

    After any error, `error` is set for good: masks allow only stop tokens, so that the sampler still
    has a choice, and no token is accepted, so that the engine ends the request as failed.

    `stop_token_ids` may go beyond the model's. Those too are allowed only where the output is complete.
    """

    # A step touches hundreds of these, each long gone from the processor's cache, so they are kept compact.
    __slots__ = (
        "_budget",
        "_from_stop",
        "_matcher",
        "_origin",
        "compiled",
        "error",
        "live",
        "max_tokens",
        "stops",
    )

    def __init__(
        self,
        compiled: CompiledGrammar,
        stop_token_ids: Iterable[int] = (),
        origin: Origin | None = None,
    ) -> None:
        self.compiled = compiled
        self.error: Exception | None = None
        #: The tokens that the request may use, reasoning included, if its answer is to fit in them.
        self.max_tokens: int | None = None
        self._origin = origin
        self.set_stop_tokens(stop_token_ids)

    def set_stop_tokens(self, stop_token_ids: Iterable[int]) -> None:
        """Also goes back to the start of the output."""
        vocabulary = self.compiled.vocabulary
        known = (token for token in stop_token_ids if 0 <= token < vocabulary.size)
        self.stops = _shared(frozenset((*vocabulary.stop_token_ids, *known)))
        self._restart(None)

    def set_budget(self, max_tokens: int) -> None:
        """Steers the answer to finish in time. Raises `ValueError` if none can, even without reasoning."""
        try:
            self._restart(max_tokens)
        except LimitError:
            raise
        except ValueError as error:
            raise ValueError(
                f"{error}; or set {BUDGET_FIELD} to false, for an answer that is cut off"
            ) from None
        self.max_tokens = max_tokens

    def start_answer(self, spent: int, unmasked: Sequence[int] = ()) -> None:
        """Leaves the answer what `spent` tokens of reasoning have left of the budget.

        No token may have been accepted. `unmasked` are the answer's first tokens, if they were sampled
        without its masks. Where too little is left, the answer is not steered, and is cut off.
        """
        if self.max_tokens is None or self.error is not None:
            return
        try:
            if (left := self.max_tokens - spent) != self._budget:
                self._restart(left)
            if self._matcher.validate_tokens(unmasked) < len(unmasked):
                self._restart(None)
        except (ValueError, IndexError):
            self._restart(None)
        except Exception as error:
            self.fail(error)

    def _restart(self, budget: int | None) -> None:
        self._matcher = self.compiled.matcher(max_tokens=budget, stop_token_ids=self.stops)
        self._budget = budget
        # The accepted tokens from the stop on. The matcher has seen only the first of them.
        self._from_stop = 0
        self._update_live()

    def _update_live(self) -> None:
        #: The matcher for batch calls, or None once the request has finished or failed.
        self.live: Matcher | None = None if self._from_stop or self.error else self._matcher

    def fresh(self) -> RequestMatcher:
        """A matcher for another request with this constraint, compiled anew if it has passed a limit."""
        try:
            compiled = self._origin.compile() if self._origin else self.compiled
        except ValueError as error:
            failed = RequestMatcher(self.compiled, self.stops)
            failed.fail(error)
            return failed
        return RequestMatcher(compiled, self.stops, self._origin)

    @property
    def is_finished(self) -> bool:
        """Engines stop masking once this is true, so a failed request is never finished."""
        return self.error is None and self._from_stop > 0

    @property
    def was_shaped(self) -> bool:
        """Whether the output has ended, and its budget had a say in it."""
        return self.is_finished and self._matcher.budget_was_binding

    def accept(self, token: int) -> bool:
        return self.accept_all((token,))

    def accept_all(self, tokens: Sequence[int]) -> bool:
        """Accepts every one of `tokens`, or none. After a stop, as under `ignore_eos`, any will do."""
        if self.error is not None:
            return False
        count = 0
        try:
            for token in tokens:
                if self._from_stop:
                    self._from_stop += 1
                elif not self._matcher.accept_token(token):
                    break
                elif token in self.stops:
                    self._from_stop, self.live = 1, None
                count += 1
            else:
                return True
        except IndexError:
            pass
        except Exception as error:
            self.fail(error)
        self.rollback(count)
        return False

    def count_valid(self, draft: Sequence[int]) -> int:
        """How many tokens at the start of `draft` would be accepted, up to and including a stop."""
        if self.live is None:
            return 0
        try:
            count = self.live.validate_tokens(draft)
        except IndexError:
            size = self.compiled.vocabulary.size
            return self.count_valid(draft[: [0 <= token < size for token in draft].index(False)])
        except Exception as error:
            self.fail(error)
            return 0
        while count > 1 and draft[count - 2] in self.stops:
            count -= 1
        return count

    def rollback(self, num_tokens: int) -> None:
        unseen = min(num_tokens, max(self._from_stop - 1, 0))
        try:
            self._matcher.rollback(num_tokens - unseen)
        except Exception as error:
            self.fail(error)
        self._from_stop = max(self._from_stop - num_tokens, 0)
        self._update_live()

    def fill(self, bitmask: Any, row: int) -> None:
        if self.error is None:
            try:
                return self._matcher.fill_bitmask(bitmask, row)
            except Exception as error:
                self.fail(error)
        words = np.asarray(bitmask)[row].view(np.uint32)
        words[:] = 0
        for token in self.compiled.vocabulary.stop_token_ids:
            words[token // 32] |= np.uint32(1 << token % 32)

    def fail(self, error: Exception) -> None:
        if self.error is None:
            self.error, self.live = error, None
            logger.error("maskwright is ending a request with an error: %r", error)
            # A compiled grammar grows as it is used, so one that passed a limit is not given out again.
            if self._origin is not None:
                self._origin.discard(self.compiled)
