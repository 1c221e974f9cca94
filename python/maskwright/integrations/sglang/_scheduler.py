"""What SGLang's interface for backends has no place for: a request's own fields, and trees of drafts."""

from __future__ import annotations

import functools
import logging
from typing import Any

from sglang.srt.constrained.reasoner_grammar_backend import ReasonerGrammarObject

from .._serving import fill_step
from .._serving.hooks import check_parameters, check_uses, replace, run_after
from ._backend import Grammar, answering

logger = logging.getLogger("maskwright")


@functools.cache
def install() -> None:
    for name, extra in (("budgets", _install_budgets), ("one call for trees of drafts", _install_trees)):
        try:
            extra()
        except (ImportError, AttributeError) as error:
            logger.warning("maskwright is serving without %s: %s", name, error)


def _ours(request: Any) -> Grammar | None:
    grammar = request.grammar
    grammar = grammar.grammar if isinstance(grammar, ReasonerGrammarObject) else grammar
    return grammar if isinstance(grammar, Grammar) else None


def _install_budgets() -> None:
    from sglang.srt.constrained.grammar_manager import GrammarManager
    from sglang.srt.disaggregation.utils import DisaggregationMode
    from sglang.srt.managers.req import Req
    from sglang.srt.managers.req_types import FINISH_LENGTH, FINISH_MATCHED_TOKEN

    # Both ways to a grammar, from the cache and from the compiler, end in this method.
    for method in (GrammarManager.process_req_with_grammar, GrammarManager.get_ready_grammar_requests):
        check_uses(method, "_apply_request_reasoning_config")
    check_parameters(GrammarManager._apply_request_reasoning_config, "req")
    check_uses(ReasonerGrammarObject.accept_token, "_num_accepted")
    check_uses(Req.update_finish_state, "finished_reason", "finished_len")

    def read_request(manager: Any, req: Any) -> None:
        if (grammar := _ours(req)) is None:
            return
        params = req.sampling_params
        # Where another server decodes, this one is given a limit of one token, which is not the real one.
        is_prefill_only = manager.scheduler.disaggregation_mode == DisaggregationMode.PREFILL
        try:
            grammar.matcher.set_stop_tokens(params.stop_token_ids or ())
            if grammar.compiler.settings.wants_budget(params.custom_params) and not is_prefill_only:
                # The scheduler has cut this down to what the context leaves.
                grammar.matcher.set_budget(params.max_new_tokens)
                grammar.gate = req.grammar if req.grammar is not grammar else None
        except ValueError as error:
            req.set_finish_with_abort(f"maskwright: {error}")

    def report_length(req: Any, *_: Any, **__: Any) -> None:
        has_stopped = isinstance(req.finished_reason, FINISH_MATCHED_TOKEN)
        if has_stopped and (grammar := _ours(req)) and grammar.matcher.was_shaped:
            # Only after a match does SGLang leave the last token out of the text.
            req.finished_len = (req.finished_len or len(req.output_ids)) - 1
            req.finished_reason = FINISH_LENGTH(length=req.finished_len)

    run_after(GrammarManager, "_apply_request_reasoning_config", read_request)
    run_after(Req, "update_finish_state", report_length)


def _install_trees() -> None:
    from sglang.srt.sampling import grammar_mask

    theirs = grammar_mask._generate_token_bitmask
    check_uses(grammar_mask.build_verify_grammar_mask, "_generate_token_bitmask")
    names = ("retrieve_next_token_cpu", "retrieve_next_sibling_cpu", "draft_tokens_cpu")
    check_parameters(theirs, "grammars", *names, "vocab_size")

    def generate_token_bitmask(grammars: list[Any], *tree_and_size: Any) -> Any:
        """Node 0 of a request's tree is its last token, and node `k` has the request's row `k`."""
        *tree, vocab_size = tree_and_size
        ours, rows, drafts, parents, others = [], [], [], [], []
        lists = (tensor.tolist() for tensor in tree)
        for index, (grammar, children, siblings, tokens) in enumerate(zip(grammars, *lists, strict=True)):
            own = answering(grammar)
            if own is None or (draft := _read_tree(children, siblings, tokens)) is None:
                others.append(grammar)
                continue
            others.append(None)
            ours.append(own)
            rows.append(index * len(tokens))
            drafts.append(draft[0])
            parents.append(draft[1])
        bitmask, handle = theirs(others, *tree_and_size)
        if not ours:
            return bitmask, handle
        if bitmask is None:
            bitmask = ours[0].allocate_vocab_mask(vocab_size, tree[-1].numel(), "cpu")
        fill_step(ours[0].compiler.masker, [own.matcher for own in ours], bitmask, rows, drafts, parents)
        return bitmask, ours[0]

    replace(grammar_mask, "_generate_token_bitmask", generate_token_bitmask)


def _read_tree(
    children: list[int], siblings: list[int], tokens: list[int]
) -> tuple[list[int], list[int]] | None:
    """The nodes but the root, as tokens and parents. None if a parent comes after its child."""
    # A node that nothing leads to is padding.
    draft, parents = [-1] * (len(tokens) - 1), [-1] * (len(tokens) - 1)
    waiting = [(0, children[0])]
    while waiting:
        parent, node = waiting.pop()
        if node != -1:
            if node <= parent:
                return None
            draft[node - 1], parents[node - 1] = tokens[node], parent - 1
            waiting += (parent, siblings[node]), (node, children[node])
    return draft, parents
