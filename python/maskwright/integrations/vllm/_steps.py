"""A scheduler's step without vLLM's Python for each row: all masks in one native call.

That serves the requests whose answer has begun. Those that still reason go to vLLM's own code, which
knows where reasoning ends.

These functions run for every request at every step, so they are written flat, and read `_grammar`
instead of the property `grammar`, which a scheduled request has already resolved.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any

from maskwright import allocate_bitmask

from .._serving import fill_step
from .._serving.hooks import check_parameters, replace, run_after
from ._backend import manager_class
from ._versions import known_series


def install() -> None:
    series, manager = known_series(), manager_class()
    trim = "validate_tokens" if series < 34 else "trim_spec_tokens"
    check_parameters(getattr(manager, trim), "request", "spec_tokens")
    check_parameters(manager.accept_tokens, "request", "new_token_ids")
    check_parameters(
        manager.grammar_bitmask, "requests", "structured_output_request_ids", "scheduled_spec_decode_tokens"
    )
    # From 0.36 on, a server that only prefills may draft tokens that it never verifies.
    width = attrgetter("num_speculative_tokens" if series < 36 else "num_spec_tokens_for_verification")
    run_after(manager, "grammar_init", _open_answer)
    replace(manager, trim, _trimming(getattr(manager, trim), keeps_refused=series >= 34))
    replace(manager, "accept_tokens", _accepting(manager.accept_tokens))
    replace(manager, "grammar_bitmask", _filling(manager.grammar_bitmask, width, is_packed=series < 33))


def _open_answer(manager: Any, request: Any) -> None:
    """Where nothing reasons, the answer begins at once. vLLM would note that only at its first token."""
    if manager.reasoner_cls is None and request.structured_output_request is not None:
        request.structured_output_request.reasoning_ended = True


def _trimming(theirs: Callable[..., list[int]], keeps_refused: bool) -> Callable[..., list[int]]:
    """From 0.34 on, a draft keeps its first refused token, though no padding."""

    def trim(self: Any, request: Any, spec_tokens: list[int]) -> list[int]:
        state = request.structured_output_request
        if state is None or not state.reasoning_ended or (matcher := state._grammar).live is None:
            return theirs(self, request, spec_tokens)
        count = matcher.count_valid(spec_tokens)
        if keeps_refused and count < len(spec_tokens) and spec_tokens[count] >= 0:
            count += 1
        return spec_tokens[:count]

    return trim


def _accepting(theirs: Callable[..., bool]) -> Callable[..., bool]:
    def accept_tokens(self: Any, request: Any, new_token_ids: list[int]) -> bool:
        state = request.structured_output_request
        if state is not None and state.reasoning_ended and new_token_ids:
            matcher, token = state._grammar, new_token_ids[-1]
            if token not in matcher.stops:
                # A token that is refused or raises changes nothing, and `accept_all` then deals with it.
                try:
                    if len(new_token_ids) == 1 and matcher.live.accept_token(token):
                        return True
                except Exception:
                    pass
                return matcher.accept_all(new_token_ids)  # type: ignore[no-any-return]
        return theirs(self, request, new_token_ids)

    return accept_tokens


def _filling(theirs: Callable[..., Any], width: Callable[[Any], int], is_packed: bool) -> Callable[..., Any]:
    def layout(manager: Any, ids: Sequence[str], drafts: dict[str, list[int]]) -> list[int]:
        """Where each request's rows start, and where the last end. From 0.33 on, all have as many."""
        if is_packed and drafts:
            return [0, *itertools.accumulate([len(drafts.get(id, ())) + 1 for id in ids])]
        stride = 1 if is_packed else width(manager.vllm_config) + 1
        return list(range(0, len(ids) * stride + 1, stride))

    def grammar_bitmask(
        self: Any,
        requests: dict[str, Any],
        structured_output_request_ids: list[str],
        scheduled_spec_decode_tokens: dict[str, list[int]],
    ) -> Any:
        ids, drafts = structured_output_request_ids, scheduled_spec_decode_tokens
        if not ids or self.vllm_config.model_config.is_diffusion:
            return theirs(self, requests, ids, drafts)
        *rows, height = layout(self, ids, drafts)
        bitmask = _bitmask(self)[:height]
        states = [requests[id].structured_output_request for id in ids]

        if self.reasoner_cls is not None:
            answering = [bool(state.reasoning_ended) for state in states]
            gated = {id: row for id, row, answers in zip(ids, rows, answering, strict=True) if not answers}
            filled = theirs(self, requests, list(gated), drafts)
            if len(gated) == len(ids):
                return filled
            for (id, row), start in zip(gated.items(), layout(self, list(gated), drafts), strict=False):
                count = len(drafts.get(id, ())) + 1
                bitmask[row : row + count] = filled[start : start + count]
            ids = list(itertools.compress(ids, answering))
            rows = list(itertools.compress(rows, answering))
            states = list(itertools.compress(states, answering))

        matchers = [state._grammar for state in states]
        chains = [drafts.get(id) or [] for id in ids] if drafts else None
        fill_step(self._maskwright.masker, matchers, bitmask, rows, chains)
        return bitmask

    return grammar_bitmask


def _bitmask(manager: Any) -> Any:
    """Apart from vLLM's own, in which it goes on filling the rows of requests that reason."""
    if not hasattr(manager, "_maskwright_bitmask"):
        config = manager.vllm_config
        height = config.scheduler_config.max_num_seqs * (config.num_speculative_tokens + 1)
        manager._maskwright_bitmask = allocate_bitmask(height, config.model_config.get_vocab_size())
    return manager._maskwright_bitmask
