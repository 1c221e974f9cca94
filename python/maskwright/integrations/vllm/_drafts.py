"""Under n-gram speculation, a constrained request is given its grammar's draft where there is one.

That is sound where the worker verifies the very tokens that the scheduler sends it, as certain guesses.
vLLM's first model runner does. Its second, the only one from 0.34 on, keeps its drafts on the device
and takes only their number from the scheduler, so it would verify other tokens than were masked for.
"""

from __future__ import annotations

from typing import Any

from .._serving.hooks import check_parameters, replace, run_after
from ._backend import Grammar, logger, manager_class, text_of


def install() -> None:
    from vllm.v1.core.sched.scheduler import Scheduler

    check_parameters(Scheduler.update_draft_token_ids, "draft_token_ids")
    theirs = Scheduler.update_draft_token_ids

    def update_draft_token_ids(self: Any, draft_token_ids: Any) -> Any:
        if self.structured_output_manager._maskwright_drafts:
            _substitute(self.structured_output_manager, self.requests, draft_token_ids)
        return theirs(self, draft_token_ids)

    run_after(manager_class(), "__init__", _decide)
    replace(Scheduler, "update_draft_token_ids", update_draft_token_ids)


def _decide(manager: Any, *_: Any, **__: Any) -> None:
    config, compiler = manager.vllm_config, manager._maskwright
    method = config.speculative_config and config.speculative_config.method
    is_wanted = method == "ngram" and compiler is not None and compiler.settings.drafts
    manager._maskwright_drafts = is_wanted and not getattr(config, "use_v2_model_runner", True)
    if manager._maskwright_drafts:
        logger.info("maskwright drafts for constrained requests")
    elif is_wanted:
        logger.info("maskwright is serving without grammar drafts: this model runner verifies only its own")


def _substitute(manager: Any, requests: dict[str, Any], proposed: Any) -> None:
    matchers, contexts = [], []
    for id in proposed.req_ids:
        request = requests.get(id)
        state: Any = request and request.structured_output_request
        is_answering = state and state.reasoning_ended
        matchers.append(state.grammar.live if is_answering else None)
        contexts.append(_context(state.grammar, request) if is_answering else None)
    if not any(matchers):
        return
    try:
        drafts = manager._maskwright.masker.draft(
            matchers, manager.vllm_config.num_speculative_tokens, contexts=contexts
        )
    except Exception:
        # A request whose matcher fails is ended by its next mask. The others only lose a draft.
        logger.debug("maskwright could not draft", exc_info=True)
        return
    pairs = zip(drafts, proposed.draft_token_ids, strict=True)
    proposed.draft_token_ids = [ours or theirs for ours, theirs in pairs]


def _context(grammar: Grammar, request: Any) -> bytes:
    if grammar.context is None:
        grammar.context = text_of(grammar.compiled.vocabulary, request.prompt_token_ids or ())
    return grammar.context
