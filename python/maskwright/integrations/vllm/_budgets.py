"""Steers an answer to finish within the tokens that its request, the context and its reasoning leave."""

from __future__ import annotations

import contextlib
import importlib
from collections.abc import Sequence
from typing import Any

from .._serving import Settings
from .._serving.hooks import check_parameters, check_uses, replace
from ._backend import PACKAGE, manager_class


def wants_budget(params: Any, settings: Settings) -> bool:
    fields = params.extra_args or {}
    # Where another server decodes, this one is given a limit of one token, which is not the real one.
    is_prefill_only = (fields.get("kv_transfer_params") or {}).get("do_remote_decode")
    return settings.wants_budget(fields) and not is_prefill_only


def install() -> None:
    from vllm.v1.request import RequestStatus

    manager = manager_class()
    check_uses(manager.grammar_init, "_create_grammar")
    check_parameters(manager._create_grammar, "request")
    check_parameters(manager._get_constraint_bounds, "request", "spec_tokens", "spec_tokens_committed")
    check_parameters(manager.accept_tokens, "request", "new_token_ids")
    check_uses(manager.accept_tokens, "_get_constraint_bounds", "reasoning_ended")
    if importlib.import_module(PACKAGE).ConstraintBounds._fields != ("grammar_start", "constraint_start"):
        raise AttributeError("ConstraintBounds has other fields")
    stopped, capped = RequestStatus.FINISHED_STOPPED, RequestStatus.FINISHED_LENGTH_CAPPED
    their_create, their_bounds = manager._create_grammar, manager._get_constraint_bounds
    their_accept = manager.accept_tokens

    def create_grammar(first: Any, second: Any, *arguments: Any, **keywords: Any) -> Any:
        # These are the manager and the request or, from 0.35 on, the request and the backend.
        request, owner = (second, first) if isinstance(first, manager) else (first, second)
        grammar = their_create(first, second, *arguments, **keywords)
        # The front end has refused what it could know to be too small. The rest is cut off, as ever.
        with contextlib.suppress(ValueError):
            if wants_budget(request.sampling_params, Settings.from_environment()):
                room = owner.vllm_config.model_config.max_model_len - request.num_prompt_tokens
                grammar.set_budget(min(request.max_tokens, room))
        return grammar

    def constraint_bounds(
        self: Any, request: Any, spec_tokens: Sequence[int], spec_tokens_committed: bool = False
    ) -> Any:
        """vLLM asks where among some tokens the answer starts before each use of a request's grammar."""
        bounds = their_bounds(self, request, spec_tokens, spec_tokens_committed)
        state = request.structured_output_request
        if not state.reasoning_ended and bounds.grammar_start <= len(spec_tokens):
            earlier = request.num_output_tokens - (len(spec_tokens) if spec_tokens_committed else 0)
            unmasked = spec_tokens[bounds.grammar_start : bounds.constraint_start]
            state.grammar.start_answer(earlier + bounds.grammar_start, unmasked)
        return bounds

    def accept_tokens(self: Any, request: Any, new_token_ids: list[int]) -> bool:
        """The scheduler has just judged the request by these tokens, and is about to send both on."""
        is_accepted: bool = their_accept(self, request, new_token_ids)
        state = request.structured_output_request
        if is_accepted and state and request.status == stopped and state.grammar.was_shaped:
            request.status = capped
            # Only under "stop" does vLLM leave the last token out of the text.
            if request.num_output_tokens > 1:
                del new_token_ids[-1]
        return is_accepted

    replace(manager, "_create_grammar", create_grammar)
    replace(manager, "_get_constraint_bounds", constraint_bounds)
    replace(manager, "accept_tokens", accept_tokens)
