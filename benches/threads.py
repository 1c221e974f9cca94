"""The steps a second of two Python threads, with a matcher each, over those of one thread.

Run it on free-threaded Python, on two idle cores: PROFILE=release .ci/free-threaded benches/threads.py
"""

import json
import sys
import threading
import time

import maskwright as mw
from support import workloads

SCHEMA = {
    "type": "object",
    "properties": {
        "city": {"type": "string"},
        "days": {"type": "array", "items": {"type": "integer"}},
        "note": {"type": "string"},
    },
    "required": ["city", "days", "note"],
}
ANSWER = {"city": "Oslo", "days": [3, 14, 25], "note": "The cat sat on the mat, and then it left. " * 5}
SECONDS, ROUNDS = 0.2, 15


def steps_a_second(compiled: mw.CompiledGrammar, tokens: list[int], threads: int) -> float:
    rates, start = [], threading.Barrier(threads)

    def work() -> None:
        matcher, bitmask = compiled.matcher(), mw.allocate_bitmask(1, compiled.vocabulary.size)
        # Threads that count references to the same objects would wait for each other.
        own, steps = json.loads(json.dumps(tokens)), 0
        start.wait()
        began = time.perf_counter()
        while (elapsed := time.perf_counter() - began) < SECONDS:
            for token in own:
                matcher.fill_bitmask(bitmask)
                assert matcher.accept_token(token)
            matcher.reset()
            steps += len(own)
        rates.append(steps / elapsed)

    workers = [threading.Thread(target=work) for _ in range(threads)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    assert len(rates) == threads
    return sum(rates)


def main() -> None:
    encoding, stops = workloads.load_vocabulary("llama3")
    masker = mw.Masker(mw.Vocabulary.from_tokenizer(encoding, stop_token_ids=stops))
    compiled, tokens = masker.compile(mw.Grammar.json_schema(SCHEMA)), encoding.encode(json.dumps(ANSWER))
    rounds = [[steps_a_second(compiled, tokens, threads) for threads in (1, 2)] for _ in range(ROUNDS)]
    one, two = map(max, zip(*rounds, strict=True))
    has_gil = getattr(sys, "_is_gil_enabled", lambda: True)()
    print(f"GIL {'on' if has_gil else 'off'}; best of {ROUNDS}: {one:,.0f} and {two:,.0f}, {two / one:.2f}x")


if __name__ == "__main__":
    main()
