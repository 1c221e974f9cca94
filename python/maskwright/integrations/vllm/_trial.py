"""Decides at start-up whether our step may stand in for that of vLLM's manager, on any release.

`measure` learns how the manager lays its masks out. `compare` then plays a few requests through both
steps, with drafts that are right, wrong and padded, and on past their stop tokens.
"""

from __future__ import annotations

import itertools
import random
import time
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

# Each place allows other tokens than the one before it, so a row that is out of place shows.
_PATTERN = "([0-4][a-e][5-9][f-j]){1,2}"
_REQUESTS, _STEPS = 3, 12
_PADDING = -1


class Layout(NamedTuple):
    #: The rows of each request. At 1, a request with a draft has one more for each of its tokens.
    stride: int
    #: Whether a trimmed draft keeps its first refused token.
    keeps_refused: bool

    def first_rows(self, ids: Sequence[str], drafts: Mapping[str, Sequence[int]]) -> list[int]:
        """Where each request's rows start, and where the last end."""
        if self.stride == 1 and drafts:
            return [0, *itertools.accumulate([len(drafts.get(id, ())) + 1 for id in ids])]
        return list(range(0, len(ids) * self.stride + 1, self.stride))


def trim_name(manager: Any) -> str:
    return "trim_spec_tokens" if hasattr(manager, "trim_spec_tokens") else "validate_tokens"


def measure(manager: Any) -> Layout:
    request = _new_request(manager, "0")
    rows = manager.grammar_bitmask({"0": request}, ["0"], {})
    trimmed = getattr(manager, trim_name(manager))(request, [_refused(request)])
    return Layout(len(rows), bool(trimmed))


def compare(ours: Any, theirs: Any) -> None:
    """Raises `ValueError` at the first difference between the two managers."""
    config, generator, trim = theirs.vllm_config, random.Random(0), trim_name(theirs)
    # A server that only prefills may draft tokens that it never verifies.
    width = getattr(config, "num_spec_tokens_for_verification", config.num_speculative_tokens)
    layout = measure(theirs)
    ids = [str(index) for index in range(min(_REQUESTS, config.scheduler_config.max_num_seqs))]
    mine, twins = ({id: _new_request(manager, id) for id in ids} for manager in (ours, theirs))

    def both(method: str, id: str, tokens: list[int]) -> Any:
        result = getattr(theirs, method)(twins[id], list(tokens))
        if getattr(ours, method)(mine[id], list(tokens)) != result:
            raise ValueError(f"vLLM's {method} gives another result than ours")
        return result

    for step in range(_STEPS):
        batch = generator.sample(ids, max(len(ids) - step % 2, 1))
        ahead = {id: _continuation(twins[id], width + 1, generator) for id in batch}
        drafts, correct = {}, dict.fromkeys(batch, 0)
        for index, id in enumerate(batch if width else ()):
            correct[id] = generator.randint(0, min(width, len(ahead[id]) - 1))
            ending = [[], [_refused(twins[id])], [_PADDING]][(step + index) % 3]
            draft = both(trim, id, [*ahead[id][: correct[id]], *ending][:width])
            drafts[id] = draft + [_PADDING] * generator.randint(0, width - len(draft))

        found, expected = (
            ours.grammar_bitmask(mine, batch, drafts),
            theirs.grammar_bitmask(twins, batch, drafts),
        )
        if (type(found), found.dtype, found.shape) != (type(expected), expected.dtype, expected.shape):
            raise ValueError("vLLM's bitmask has another type or shape than ours")
        for id, first in zip(batch, layout.first_rows(batch, drafts), strict=False):
            # No sampler reads the rows after a refused token.
            rows = slice(first, first + correct[id] + 1)
            if not np.array_equal(found[rows], expected[rows]):
                raise ValueError("vLLM's masks differ from ours")
            both("accept_tokens", id, [_refused(twins[id])])
            for request in (mine[id], twins[id]):
                request.append_output_token_ids(ahead[id][: correct[id] + 1])
            both("accept_tokens", id, ahead[id][: correct[id] + 1])


def _new_request(manager: Any, id: str) -> Any:
    """One whose answer has begun. Until then a request is vLLM's own affair."""
    from vllm.sampling_params import SamplingParams, StructuredOutputsParams
    from vllm.v1.request import Request

    params = SamplingParams(max_tokens=100, structured_outputs=StructuredOutputsParams(regex=_PATTERN))
    request = Request(id, [0], params, None)
    request.structured_output_request.reasoning_ended = True
    manager.grammar_init(request)
    while request.structured_output_request.grammar is None:
        time.sleep(0.001)
    return request


def _continuation(request: Any, count: int, generator: random.Random) -> list[int]:
    """Up to `count` valid tokens, and at least one."""
    grammar = request.structured_output_request.grammar
    if grammar.live is None:
        return [_refused(request)]  # As under `ignore_eos`.
    matcher = grammar.live.fork()
    tokens: list[int] = []
    row = np.empty((grammar.compiled.vocabulary.size + 31) // 32, np.int32)
    while len(tokens) < count and not matcher.is_finished:
        matcher.fill_bitmask(row)
        allowed = np.flatnonzero(np.unpackbits(row.view(np.uint8), bitorder="little"))
        tokens.append(generator.choice(allowed.tolist()))
        matcher.accept_token(tokens[-1])
    return tokens


def _refused(request: Any) -> int:
    """A token that the pattern allows nowhere."""
    vocabulary = request.structured_output_request.grammar.compiled.vocabulary
    return next(token for token in range(vocabulary.size) if vocabulary.token_bytes(token) == b"z")
