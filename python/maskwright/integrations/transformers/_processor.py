"""The logits processor for `model.generate()`."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Iterable
from typing import Any

import torch
from transformers import LogitsProcessor

from maskwright import allocate_bitmask, apply_bitmask
from maskwright._vocabulary.table import as_token_ids

from ._constraints import compile_constraint, masker_for
from ._rows import Batch, Row
from ._running_call import running_call


class _ThreadState(threading.local):
    """The generation that a thread last ran, and the config of the call that it belongs to."""

    batch: Batch | None = None
    config: weakref.ref[Any] | None = None


class GrammarLogitsProcessor(LogitsProcessor):
    """Makes `model.generate()` write only what `constraint` allows, under any decoding strategy.

    `constraint` is a JSON schema, a Python type, a `Grammar` or a `CompiledGrammar`, or a list with
    one of those for each prompt. With `max_tokens` (give `generate` at least as many new tokens),
    every output is complete and ends with a stop token. `stop_token_ids` defaults to those of the
    tokenizer and its model's generation config. Every `generate()` call starts a new output.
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
        constraints = constraint if isinstance(constraint, (list, tuple)) else [constraint]
        if not constraints:
            raise ValueError("the list of constraints is empty; pass one for each prompt")
        self._masker = masker_for(tokenizer, stop_token_ids)
        self._compiled = [compile_constraint(each, self._masker, tokenizer) for each in constraints]
        if stop_token_ids is not None:
            stop = set(self._masker.vocabulary.stop_token_ids)
            if any(set(compiled.vocabulary.stop_token_ids) != stop for compiled in self._compiled):
                raise ValueError("a CompiledGrammar has its own stop tokens; leave out stop_token_ids")
        self._starts = [
            Row(compiled.matcher(max_tokens=max_tokens), index, compiled.vocabulary.size)
            for index, compiled in enumerate(self._compiled)
        ]
        self._sizes = {compiled.vocabulary.size for compiled in self._compiled}
        self._state = _ThreadState()

    @property
    def budget_was_binding(self) -> list[bool]:
        """For each row of the latest step, whether `max_tokens` shaped its output."""
        batch = self._state.batch
        verdicts = []
        for row in batch.rows if batch else ():
            # A processor is never shown the last token, which may be a stop that the budget forced.
            matcher = row.matcher.fork()
            for stop in self._compiled[row.constraint_index].vocabulary.stop_token_ids:
                if not matcher.is_finished:
                    matcher.accept_token(stop)
            verdicts.append(matcher.budget_was_binding)
        return verdicts

    def reset(self) -> None:
        """Starts a new output at the next step. Only a hand-written loop needs this."""
        self._state.batch = None

    def __deepcopy__(self, memo: dict[int, Any]) -> GrammarLogitsProcessor:
        """Pipelines copy their arguments. Only the state of a generation is not immutable."""
        clone = object.__new__(type(self))
        vars(clone).update(vars(self), _state=_ThreadState())
        return clone

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        call = running_call()
        if call and call.is_foreign_draft:
            return scores
        config = call.config if call else None
        rows = self._rows(input_ids.tolist(), config)

        bitmask = allocate_bitmask(len(rows), max(self._sizes))
        if self._sizes == {self._masker.vocabulary.size}:
            self._masker.fill_bitmasks([row.matcher if row.is_live else None for row in rows], bitmask)
        else:
            # A masker batches only its own width, and a CompiledGrammar may be padded to another.
            for index, row in enumerate(rows):
                row.matcher.fill_bitmask(bitmask, index)
        # Prompt lookup passes the same tensor again, so it must not be written to.
        masked = scores.detach().clone(memory_format=torch.contiguous_format)
        apply_bitmask(masked, bitmask)

        # Sampling fails on a row without a finite score, even one whose output is over.
        for index, row in enumerate(rows):
            if not row.is_live:
                masked[index] = -torch.inf
                masked[index, self._ending_ids(row, config, masked.shape[-1])] = 0.0

        emptied = masked.amax(dim=-1) <= torch.finfo(masked.dtype).min
        if emptied.any():
            index = int(emptied.nonzero()[0])
            raise ValueError(
                f"row {index}, after {len(rows[index].tokens)} new tokens: another logits processor removed "
                "every token that the grammar allows. Look for min_new_tokens, min_length, "
                "no_repeat_ngram_size, bad_words_ids, suppress_tokens, forced_bos_token_id or "
                "forced_eos_token_id, also in the model's generation config, and unset it"
            )
        return masked

    def _rows(self, sequences: list[list[int]], config: Any) -> list[Row]:
        state = self._state
        same_call = state.config is None if config is None else state.config and state.config() is config
        if state.batch is None or not same_call or not state.batch.follow(sequences):
            state.batch = Batch(sequences, self._starts)
            state.config = None if config is None else weakref.ref(config)
        return state.batch.rows

    def _ending_ids(self, row: Row, config: Any, width: int) -> list[int]:
        """Our stop tokens, narrowed to those at which this call stops too, if there are any."""
        stop = [i for i in self._compiled[row.constraint_index].vocabulary.stop_token_ids if i < width]
        theirs = as_token_ids(getattr(config, "eos_token_id", None))
        return [i for i in stop if i in theirs] or stop
