"""A scheduler's step without vLLM's Python for each row: all masks in one native call.

That serves the requests whose answer has begun. Those that still reason go to vLLM's own code, which
knows where reasoning ends. A manager is given these functions only if they pass the `_trial`.

They run for every request at every step, so they are written flat, and read `_grammar` instead of the
property `grammar`, which a scheduled request has already resolved.
"""

from __future__ import annotations

import copy
import itertools
from collections.abc import Callable, Sequence
from typing import Any

from maskwright import allocate_bitmask

from .._serving import fill_step
from .._serving.hooks import check_parameters, run_after
from . import _trial
from ._backend import logger, manager_class

NAME = "one call a step"


def install() -> None:
    manager = manager_class()
    check_parameters(getattr(manager, _trial.trim_name(manager)), "request", "spec_tokens")
    check_parameters(manager.accept_tokens, "request", "new_token_ids")
    check_parameters(
        manager.grammar_bitmask, "requests", "structured_output_request_ids", "scheduled_spec_decode_tokens"
    )
    run_after(manager, "__init__", _start)


def _start(manager: Any, *_: Any, **__: Any) -> None:
    if manager._maskwright is None or manager.vllm_config.model_config.is_diffusion:
        return
    # Copies, so that nothing of the trial stays in the manager.
    theirs, ours = copy.copy(manager), copy.copy(manager)
    try:
        layout = _trial.measure(theirs)
        _take_over(ours, layout)
        _trial.compare(ours, theirs)
    except Exception as error:  # On a release that has changed, vLLM's code may raise anything.
        logger.warning("maskwright is serving without %s: %s: %s", NAME, type(error).__name__, error)
    else:
        _take_over(manager, layout)


def _take_over(manager: Any, layout: _trial.Layout) -> None:
    trim = _trial.trim_name(manager)
    setattr(manager, trim, _trimming(getattr(manager, trim), layout.keeps_refused))
    manager.grammar_init = _starting(manager, manager.grammar_init)
    manager.accept_tokens = _accepting(manager.accept_tokens)
    manager.grammar_bitmask = _filling(manager, manager.grammar_bitmask, layout)


def _starting(manager: Any, theirs: Callable[..., Any]) -> Callable[..., Any]:
    """Where nothing reasons, the answer begins at once. vLLM would note that only at its first token."""

    def grammar_init(request: Any, *arguments: Any, **keywords: Any) -> Any:
        if manager.reasoner_cls is None and request.structured_output_request is not None:
            request.structured_output_request.reasoning_ended = True
        return theirs(request, *arguments, **keywords)

    return grammar_init


def _trimming(theirs: Callable[..., list[int]], keeps_refused: bool) -> Callable[..., list[int]]:
    def trim(request: Any, spec_tokens: list[int]) -> list[int]:
        state = request.structured_output_request
        if state is None or not state.reasoning_ended or (matcher := state._grammar).live is None:
            return theirs(request, spec_tokens)
        count = matcher.count_valid(spec_tokens)
        if keeps_refused and count < len(spec_tokens) and spec_tokens[count] >= 0:
            count += 1
        return spec_tokens[:count]

    return trim


def _accepting(theirs: Callable[..., bool]) -> Callable[..., bool]:
    def accept_tokens(request: Any, new_token_ids: list[int]) -> bool:
        state = request.structured_output_request
        if state is None or not state.reasoning_ended or not new_token_ids:
            return theirs(request, new_token_ids)
        matcher, token = state._grammar, new_token_ids[-1]
        if token not in matcher.stops and (live := matcher.live) is not None:
            try:
                if live.accept_token(token) if len(new_token_ids) == 1 else matcher.accept_all(new_token_ids):
                    return True
            except Exception as error:
                matcher.fail(error)
                return False
        # Budgets and the tool parser have hooks there, for a stop and for a token that was refused.
        return theirs(request, new_token_ids)

    return accept_tokens


def _filling(manager: Any, theirs: Callable[..., Any], layout: _trial.Layout) -> Callable[..., Any]:
    config, masker = manager.vllm_config, manager._maskwright.masker
    most_rows = config.scheduler_config.max_num_seqs * max(layout.stride, config.num_speculative_tokens + 1)
    # Apart from vLLM's own, in which it goes on filling the rows of requests that reason.
    all_rows = allocate_bitmask(most_rows, config.model_config.get_vocab_size())

    def grammar_bitmask(
        requests: dict[str, Any],
        structured_output_request_ids: list[str],
        scheduled_spec_decode_tokens: dict[str, list[int]],
    ) -> Any:
        ids: Sequence[str] = structured_output_request_ids
        drafts = scheduled_spec_decode_tokens
        if not ids:
            return theirs(requests, ids, drafts)
        *rows, height = layout.first_rows(ids, drafts)
        bitmask = all_rows[:height]
        states = [requests[id].structured_output_request for id in ids]

        if manager.reasoner_cls is not None:
            answering = [bool(state.reasoning_ended) for state in states]
            gated = {id: row for id, row, answers in zip(ids, rows, answering, strict=True) if not answers}
            filled = theirs(requests, list(gated), drafts)
            if len(gated) == len(ids):
                return filled
            for (id, row), start in zip(gated.items(), layout.first_rows(list(gated), drafts), strict=False):
                count = len(drafts.get(id, ())) + 1
                bitmask[row : row + count] = filled[start : start + count]
            ids = list(itertools.compress(ids, answering))
            rows = list(itertools.compress(rows, answering))
            states = list(itertools.compress(states, answering))

        matchers = [state._grammar for state in states]
        chains = [drafts.get(id) or [] for id in ids] if drafts else None
        fill_step(masker, matchers, bitmask, rows, chains)
        return bitmask

    return grammar_bitmask
