"""Forward passes through llama.cpp: one sequence in the `Llama`'s own context, or a batch in a second one."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import llama_cpp
import numpy as np

from maskwright.generation._host import Logits

from ._tokenizer import check_open

# The tokens that a batch can hold in all. Each is compared with all others, so more would gain nothing.
_BATCH_TOKENS = 8192

# Two threads in one context would crash the process.
_locks: weakref.WeakKeyDictionary[llama_cpp.Llama, threading.Lock] = weakref.WeakKeyDictionary()


def can_rewind(llm: llama_cpp.Llama) -> bool:
    """Recurrent layers keep no entry for each token. Only newer releases know models that have some."""
    is_hybrid = getattr(llama_cpp, "llama_model_is_hybrid", lambda _: False)
    return not (llama_cpp.llama_model_is_recurrent(llm.model) or is_hybrid(llm.model))


class BatchContext:
    """A context for `size` sequences, on the same weights. A `Llama`'s own has room for only one."""

    def __init__(self, llm: llama_cpp.Llama, size: int) -> None:
        params = llama_cpp.llama_context_params.from_buffer_copy(llm.context_params)
        self.size, self.capacity = size, min(size * llm.n_ctx(), _BATCH_TOKENS)
        params.n_ctx, params.n_seq_max = self.capacity, size
        # In a unified cache, sequences share the entries of their common prefix.
        params.kv_unified = params.swa_full = True
        self.handle = llama_cpp.llama_init_from_model(llm.model, params)
        if self.handle:
            # It is freed with this object, or else just before the model.
            llm._stack.callback(weakref.finalize(self, llama_cpp.llama_free, self.handle))


@dataclass
class _Row:
    #: llama.cpp's number for the sequence.
    id: int
    tokens: list[int]
    #: How many of them the batch context holds.
    held: int


class LlamaCache:
    """Each row knows its tokens, so whatever a context has lost is read again."""

    def __init__(self, llm: llama_cpp.Llama, batch: BatchContext | None, prompt: Sequence[int]) -> None:
        check_open(llm)
        self._llm, self._batch, self._rows = llm, batch, [_Row(0, [], 0)]
        self._lock = _locks.setdefault(llm, threading.Lock())
        self.can_rewind = can_rewind(llm)
        if batch:
            llama_cpp.llama_memory_clear(llama_cpp.llama_get_memory(batch.handle), False)

    def rewind(self, rows: Sequence[int], lengths: Sequence[int]) -> None:
        check_open(self._llm)
        old = [self._rows[row] for row in rows]
        self._rows = [
            _Row(row.id, row.tokens[:length], min(row.held, length))
            for row, length in zip(old, lengths, strict=True)
        ]
        if self._batch is None:
            return
        context = self._batch.handle
        memory, taken = llama_cpp.llama_get_memory(context), set()
        free = sorted(set(range(self._batch.size)) - {row.id for row in old})
        for id in free:
            llama_cpp.llama_memory_seq_rm(memory, id, -1, -1)
        for row in self._rows:
            if row.id in taken:
                source, row.id = row.id, free.pop(0)
                llama_cpp.llama_memory_seq_cp(memory, source, row.id, -1, -1)
            taken.add(row.id)
        for row in self._rows:
            row.held = self._truncate(context, row.id, row.held)

    def forward(self, tokens: Sequence[Sequence[int]], keep: Sequence[int]) -> Sequence[Logits]:
        check_open(self._llm)
        rows, batch = self._rows, self._batch
        for row, new in zip(rows, tokens, strict=True):
            row.tokens += new
        with self._lock:
            if batch is None or (len(rows) == 1 and len(rows[0].tokens) > batch.capacity):
                return [self._in_own_context(rows[0].tokens, keep[0])]
            if sum(len(row.tokens) - row.held for row in rows) > batch.capacity:
                raise MemoryError(f"these prompts have over {batch.capacity} tokens in all")
            return self._decode(batch.handle, rows, keep)

    def _in_own_context(self, tokens: list[int], keep: int) -> Logits:
        """Goes on from what the `Llama` has last read, and leaves it as its own `eval` would."""
        llm, end = self._llm, len(tokens)
        known = min(llm.n_tokens, end - keep)
        differences = np.flatnonzero(llm.input_ids[:known] != tokens[:known])
        start = llm.n_tokens = self._truncate(llm.ctx, 0, int(differences[0]) if len(differences) else known)
        if llm._logits_all and len(llm.scores) >= end:
            # Later completions expect the logits of every token to be there.
            llm.eval(tokens[start:])
            return np.array(llm.scores[end - keep : end])
        [logits] = self._decode(llm.ctx, [_Row(0, tokens, start)], [keep])
        llm.input_ids[start:end], llm.n_tokens, llm._requires_eval = tokens[start:], end, True
        return logits

    def _truncate(self, context: Any, id: int, length: int) -> int:
        """Keeps `length` tokens of a sequence, or none if the model cannot go on from there. Says which."""
        memory = llama_cpp.llama_get_memory(context)
        if llama_cpp.llama_memory_seq_pos_max(memory, id) + 1 == length:
            return length
        # A sliding window may have dropped entries that it now needs again.
        first_needed = max(0, length - llama_cpp.llama_model_n_swa(self._llm.model))
        is_cut = llama_cpp.llama_memory_seq_rm(memory, id, length, -1)
        if is_cut and 0 <= llama_cpp.llama_memory_seq_pos_min(memory, id) <= first_needed:
            return length
        llama_cpp.llama_memory_seq_rm(memory, id, -1, -1)
        return 0

    def _decode(self, context: Any, rows: Sequence[_Row], keep: Sequence[int]) -> list[Logits]:
        """Reads what the context lacks of each row, as many tokens at a time as the `Llama` allows."""
        llm, batch, size = self._llm, self._llm._batch.batch, self._llm.n_vocab()
        entries = [
            (row.id, place, row.tokens[place], place >= len(row.tokens) - count)
            for row, count in zip(rows, keep, strict=True)
            for place in range(row.held, len(row.tokens))
        ]
        logits = np.empty((sum(keep), size), np.float32)
        unfilled = iter(logits)
        for start in range(0, len(entries), llm.n_batch):
            part = entries[start : start + llm.n_batch]
            batch.n_tokens = len(part)
            for i, entry in enumerate(part):
                batch.seq_id[i][0], batch.pos[i], batch.token[i], batch.logits[i] = entry
                batch.n_seq_id[i] = 1
            if code := llama_cpp.llama_decode(context, batch):
                raise RuntimeError(f"llama_decode returned {code}")
            for i in (i for i, entry in enumerate(part) if entry[-1]):
                next(unfilled)[:] = np.ctypeslib.as_array(llama_cpp.llama_get_logits_ith(context, i), (size,))
        for row in rows:
            row.held = len(row.tokens)
        return np.split(logits, np.cumsum(keep)[:-1])
