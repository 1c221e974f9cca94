"""The logits processor for `model.generate()`."""

from __future__ import annotations

import functools
import inspect
import threading
import weakref
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import torch
from transformers import LogitsProcessor

from maskwright import Matcher, allocate_bitmask
from maskwright._vocabulary.table import as_token_ids
from maskwright.generation._constraint import warn
from maskwright.generation._follower import Constraints, EmptiedError
from maskwright.generation._hub_tokenizer import HubTokenizer

from ._running_call import running_call
from ._tensor_follower import TensorFollower


class _ThreadState(threading.local):
    """The generation that a thread last ran, and the config of the call that it belongs to."""

    follower: TensorFollower | None = None
    config: weakref.ref[Any] | None = None


class GrammarLogitsProcessor(LogitsProcessor):
    """Makes `model.generate()` write only what `constraint` allows, under any decoding strategy.

    `constraint` is a JSON schema, a Python type, a list of tools, a `Grammar` or a `CompiledGrammar`,
    or a list with one of those for each prompt. With `max_tokens` (give `generate` at least as many
    new tokens), every output is steered to a valid end; without it, one that is cut off is warned of.
    `stop_token_ids` defaults to those of the tokenizer and its model's generation config. Every
    `generate()` call starts a new output.
    """

    # Continuous batching packs requests together and does not pass their histories.
    supports_continuous_batching = False

    def __init__(
        self,
        constraint: Any,
        tokenizer: Any,
        *,
        max_tokens: int | None = None,
        stop_token_ids: int | Iterable[int] | None = None,
    ) -> None:
        is_several = isinstance(constraint, (list, tuple)) and not any(map(_is_tool, constraint))
        if is_several and not constraint:
            raise ValueError("the list of constraints is empty; pass one for each prompt")
        self._constraints = Constraints(
            constraint if is_several else [constraint], HubTokenizer(tokenizer, stop_token_ids), max_tokens
        )
        stops = set(self._constraints.masker.vocabulary.stop_token_ids)
        if stop_token_ids is not None and any(set(own) != stops for own in self._constraints.stops):
            raise ValueError("a CompiledGrammar has its own stop tokens; leave out stop_token_ids")
        self._state = _ThreadState()

    @property
    def budget_was_binding(self) -> list[bool]:
        """For each row of the latest step, whether `max_tokens` shaped its output."""
        return self._state.follower.budget_was_binding() if self._state.follower else []

    def reset(self) -> None:
        """Starts a new output at the next step. Only a hand-written loop needs this."""
        self._state.follower = None

    def __deepcopy__(self, memo: dict[int, Any]) -> GrammarLogitsProcessor:
        """Pipelines copy their arguments. Only the state of a generation is not immutable."""
        clone = object.__new__(type(self))
        vars(clone).update(vars(self), _state=_ThreadState())
        return clone

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        config, is_foreign_draft = running_call()
        if is_foreign_draft:
            return scores
        try:
            follower, masked = self._step(input_ids, scores, config)
        except EmptiedError as error:
            raise ValueError(
                f"{error}. Look for min_new_tokens, min_length, no_repeat_ngram_size, bad_words_ids, "
                "suppress_tokens, forced_bos_token_id or forced_eos_token_id, also in the model's "
                "generation config, and unset it"
            ) from None
        if config is not None and follower.length + 1 == config.max_length:
            self._warn_of_cut_rows(follower, masked, config)
        return masked

    def _step(
        self, ids: torch.Tensor, scores: torch.Tensor, config: Any
    ) -> tuple[TensorFollower, torch.Tensor]:
        state = self._state
        follower, in_call = state.follower, config is not None
        if follower and (state.config and state.config() is config if in_call else state.config is None):
            leaps = ids.shape[1] > follower.longest + 1
            masked = follower.mask(ids, scores, same_prompts=in_call)
            # A leap that leaves nothing to continue is a longer prompt, such as a chat's next turn.
            if masked is not None and not (leaps and len(follower.rows.ended) == len(ids)):
                return follower, masked
        stops = as_token_ids(getattr(config, "eos_token_id", None))
        follower = TensorFollower(self._constraints, ids, stops)
        state.follower, state.config = follower, weakref.ref(config) if in_call else None
        masked = follower.mask(ids, scores, same_prompts=True)
        assert masked is not None, "these are the follower's own prompts"
        return follower, masked

    def _warn_of_cut_rows(self, follower: TensorFollower, masked: torch.Tensor, config: Any) -> None:
        """Runs at a call's last step. A processor never sees the token that is chosen there."""
        is_greedy = not config.do_sample and (config.num_beams or 1) == 1
        ended, likeliest = follower.rows.ended, masked.argmax(dim=-1).tolist()
        cut = []
        for row, (matcher, _) in enumerate(follower.rows.matchers()):
            if is_greedy:
                matcher.accept_token(likeliest[row])
            if row not in ended and not self._must_stop(matcher):
                cut.append(row)
        if cut:
            warn(
                f"the output of row {', '.join(map(str, cut))} {'is' if is_greedy else 'may be'} cut off "
                f"unfinished after {config.max_length - follower.prompt_length} tokens. Raise "
                "max_new_tokens, or give GrammarLogitsProcessor that number as max_tokens, which "
                "shortens an output to a valid one"
            )

    def _must_stop(self, matcher: Matcher) -> bool:
        bitmask = allocate_bitmask(1, self._constraints.size)
        matcher.fill_bitmask(bitmask)
        allowed = np.unpackbits(bitmask.view(np.uint8), bitorder="little")
        allowed[[id for stops in self._constraints.stops for id in stops]] = 0
        return not allowed.any()


def _is_tool(item: Any) -> bool:
    """Whether `item` can only be a tool. A class can be a prompt's own constraint, and is taken for one."""
    if not isinstance(item, Mapping):
        return inspect.isroutine(item) or isinstance(item, functools.partial)
    has_arguments = any(key in item for key in ("parameters", "input_schema", "inputSchema"))
    return item.get("type") in ("function", "custom", "namespace") or ("name" in item and has_arguments)
