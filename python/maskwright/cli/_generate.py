"""`maskwright generate`."""

from __future__ import annotations

import json
import sys
import time
from argparse import Namespace

from ._inputs import build_grammar
from ._model import Session, progress


def generate(arguments: Namespace) -> int:
    session = Session(arguments, build_grammar(arguments, model_writes=True), will_generate=True)
    started = time.perf_counter()
    generation = session.generate()

    # With tools, the result is the parsed message, and the model's own text is only progress.
    live = sys.stdout if arguments.tools is None else sys.stderr
    shown = 0
    for _ in generation:
        print(generation.text[shown:], end="", file=live, flush=True)
        shown = len(generation.text)
    print(generation.text[shown:], file=live, flush=True)
    if arguments.tools is not None:
        print(json.dumps(generation.result(), indent=2, ensure_ascii=False), flush=True)

    seconds = time.perf_counter() - started
    progress(
        f"{len(generation.token_ids)} tokens, {generation.forward_passes} forward passes, {seconds:.1f} s"
    )
    if generation.finish_reason == "length":
        progress(f"The answer was shaped to fit {arguments.max_tokens} tokens; --max-tokens gives it more.")
    return 0
