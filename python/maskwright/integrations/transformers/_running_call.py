"""Finds the `model.generate()` call that a logits processor is running in.

transformers gives a processor no signal when a call starts, and token ids cannot stand in for one:
a new prompt can equal an earlier prompt plus one token, or an earlier output. Each call does work
on its own copy of the generation config, so that object, found on the stack, identifies it.
"""

from __future__ import annotations

import sys
from types import FrameType
from typing import Any


def running_call() -> tuple[Any, bool]:
    """The call's config, which is `None` in a hand-written loop, and whether the ids are a foreign draft.

    An assistant's drafts belong to the call that asked for them. Those of an assistant with a
    tokenizer of its own are foreign: its ids are not ours to judge.
    """
    calls = []
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if frame.f_code.co_name == "generate" and frame.f_globals["__name__"].startswith(
            "transformers.generation"
        ):
            calls.append(frame)
        frame = frame.f_back
    # A call that only hands over to a `custom_generate` has the caller's config, and no copy of its own.
    while calls and "prepared_logits_processor" not in (names := calls[-1].f_locals):
        calls.pop()
    if not calls:
        return None, False
    has_own_tokenizer = names.get("generation_mode_kwargs", {}).get("assistant_tokenizer") is not None
    return names["generation_config"], len(calls) > 1 and has_own_tokenizer
