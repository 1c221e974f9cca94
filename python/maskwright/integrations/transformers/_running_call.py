"""Finds the `model.generate()` call that a logits processor is running in.

transformers gives a processor no signal when a call starts, and token ids cannot stand in for one:
a new prompt can equal an earlier prompt plus one token, or an earlier output. Each call does work
on its own copy of the generation config, so that object, found on the stack, identifies it.
"""

from __future__ import annotations

import inspect
from typing import Any, NamedTuple


class RunningCall(NamedTuple):
    config: Any
    #: An assistant model with a tokenizer of its own is drafting: these ids are not ours to judge.
    is_foreign_draft: bool


def running_call() -> RunningCall | None:
    """`None` in a hand-written loop. An assistant's drafts belong to the call that asked for them."""
    calls = []
    frame = inspect.currentframe()
    while frame is not None:
        if frame.f_code.co_name == "generate" and frame.f_globals["__name__"].startswith(
            "transformers.generation"
        ):
            calls.append(frame)
        frame = frame.f_back
    names = calls[-1].f_locals if calls else {}
    if names.get("generation_config") is None:
        return None
    # Older versions keep this argument in a variable of its own.
    has_own_tokenizer = names.get("generation_mode_kwargs", names).get("assistant_tokenizer") is not None
    return RunningCall(names["generation_config"], len(calls) > 1 and has_own_tokenizer)
