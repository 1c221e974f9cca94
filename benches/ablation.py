"""Measures what each fast path gains, and prints the table of docs/architecture.md.

Each workload runs on a new Masker with every path on, and again with one path off. A gain is the
second time over the first, so 1.0 means that the path does nothing there. A step is one fill and one
accept. The two take turns request by request, and each step counts with its quickest time of several
rounds, which keeps out most noise. A cell is empty where the workload never takes the path. In the two
batch workloads, a step is that of all sequences at once, on two threads.
"""

import argparse
import json
import math
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from time import perf_counter, thread_time
from typing import NamedTuple

import compare
import numpy as np
import slow_steps

import maskwright as mw
from support import workloads

SOURCE = Path(__file__).parents[1] / "crates/maskwright/src/fast_path.rs"
# Without some paths a workload would take minutes. It is then cut short, and the steps so far count.
GIVE_UP_SECONDS = 3
BATCH, BATCH_STEPS = 256, 48
PROSE = "The committee met on a rainy morning to review the budget and agreed to publish its plan"

# Constraints that are short to write, but ambiguous or counted: a kind, a source and a valid text.
HARD_CASES = [
    *slow_steps.CASES.values(),
    (
        "gbnf",
        'root ::= span+\nspan ::= [^_]+ | "__" span+ "__" | "_" span+ "_"',
        "a _soft_ or __bold__ word, " * 6,
    ),
    ("lark", 'start: (A | B | "(" start ")")+\nA: /[^ae()]+/\nB: /[^st()]+/', PROSE),
    ("lark", 'start: (WORD | "[" start "]")~1..60\nWORD: /\\w+/\n%ignore " "', PROSE),
    ("json_schema", json.dumps({"type": "string", "maxLength": 100}), json.dumps(PROSE)),
    ("json_schema", json.dumps({"type": "string", "maxLength": 5000}), json.dumps(PROSE * 8)),
    ("regex", r"[^\n]{1,100}", PROSE),
    (
        "json_schema",
        json.dumps(
            {"properties": {f"{a}_{b}": {"type": "null"} for a in PROSE.split() for b in PROSE.split()}}
        ),
        '{"rainy_morning": null, "budget_plan": null, "publish_review": null}',
    ),
]


class Request(NamedTuple):
    grammar: mw.Grammar
    tokens: list[int]
    max_tokens: int | None = None


class Workload(NamedTuple):
    requests: list[Request]
    # Whether the steps that count are those of a second matcher of each grammar.
    warm: bool = False
    summary: Callable[..., np.ndarray] = np.sum
    # Whether each request is measured by itself, and the greatest gain is given.
    is_split: bool = False
    # Whether the requests run side by side, in batch calls on two threads.
    is_batch: bool = False


def make_workloads(data: Path, count: int) -> tuple[mw.Vocabulary, dict[str, Workload]]:
    encoding, stop = workloads.load_vocabulary("llama3")
    vocabulary = mw.Vocabulary.from_tokenizer(encoding, stop_token_ids=stop)
    masker = mw.Masker(vocabulary, threads=1)

    def requests(cases: list[tuple[str, str, str]]) -> Iterator[Request]:
        for kind, source, text in cases:
            try:
                grammar, tokens = getattr(mw.Grammar, kind)(source), encoding.encode_ordinary(text)
                if masker.compile(grammar).matcher().validate_tokens(tokens) == len(tokens):
                    yield Request(grammar, tokens)
            except mw.GrammarError:
                continue

    def of_tasks(tasks: list[compare.Task]) -> list[Request]:
        return list(requests([(task.kind, task.source, task.valid[0]) for task in tasks]))

    schemas = of_tasks(compare.schema_tasks(data, count))
    budgeted = [it._replace(max_tokens=len(it.tokens) + 8) for it in schemas[: count // 5]]
    long = [it._replace(tokens=it.tokens[:BATCH_STEPS]) for it in schemas if len(it.tokens) >= BATCH_STEPS]
    prose = list(requests([("json_schema", '{"items": {"type": "string"}}', json.dumps([PROSE * 4]))]))
    return vocabulary, {
        "new schemas": Workload(schemas),
        "their median step": Workload(schemas, summary=np.median),
        "seen schemas": Workload(schemas, warm=True),
        "grammars": Workload(of_tasks(compare.grammar_tasks())),
        "one hard case": Workload(list(requests(HARD_CASES)), is_split=True),
        "budgets": Workload(budgeted),
        "a batch": Workload((long * BATCH)[:BATCH], is_batch=True),
        "a batch in strings": Workload(prose * BATCH, is_batch=True),
    }


def replay(masker: mw.Masker, request: Request, warm: bool) -> list[float]:
    """The seconds of each step, as far as the request came. A step that passes a limit ends it."""
    bitmask, compiled = mw.allocate_bitmask(1, masker.vocabulary.size), masker.compile(request.grammar)
    for _ in range(2 if warm else 1):
        matcher, times = compiled.matcher(max_tokens=request.max_tokens), []
        for token in request.tokens:
            cpu, start = thread_time(), perf_counter()
            try:
                matcher.fill_bitmask(bitmask)
                accepted = matcher.accept_token(token)  # A budget may turn the text aside.
            except mw.LimitError:
                accepted = False
            # The first clock is the finer one, and the second leaves out other processes' turns.
            times.append(min(perf_counter() - start, thread_time() - cpu))
            if not accepted or sum(times) > GIVE_UP_SECONDS:
                break
    return times


def replay_together(masker: mw.Masker, requests: list[Request]) -> Iterator[float]:
    """The seconds of each step of a batch."""
    bitmask = mw.allocate_bitmask(len(requests), masker.vocabulary.size)
    matchers = [masker.compile(request.grammar).matcher() for request in requests]
    give_up = perf_counter() + GIVE_UP_SECONDS
    for tokens in zip(*(request.tokens for request in requests), strict=True):
        if (start := perf_counter()) > give_up:
            break
        masker.fill_bitmasks(matchers, bitmask)
        masker.accept_tokens(matchers, tokens)
        yield perf_counter() - start


def gain(vocabulary: mw.Vocabulary, workload: Workload, path: str, rounds: int) -> float:
    if workload.is_split:
        return max(gain(vocabulary, Workload([it]), path, rounds) for it in workload.requests)
    quickest: dict[tuple[int, int], list[float]] = {}
    was_cut = False
    for turn in range(rounds):
        maskers = [
            mw.Masker._tuned(vocabulary, off=off, threads=1 + workload.is_batch) for off in ([], [path])
        ]
        began = thread_time()
        for index, request in enumerate(workload.requests[: 1 if workload.is_batch else None]):
            # The second of the two finds the vocabulary in the processor's cache, so they alternate.
            for side in (0, 1) if (index + turn) % 2 else (1, 0):
                times = (
                    replay_together(maskers[side], workload.requests)
                    if workload.is_batch
                    else replay(maskers[side], request, workload.warm)
                )
                for step, time in enumerate(times):
                    best = quickest.setdefault((index, step), [math.inf, math.inf])
                    best[side] = min(best[side], time)
            if was_cut := thread_time() - began > GIVE_UP_SECONDS:
                break
        if was_cut:
            break
    on, off = workload.summary([pair for pair in quickest.values() if max(pair) < math.inf], axis=0)
    return off / on


def shown(ratio: float) -> str:
    return f"{ratio:.2f}" if ratio < 10 else f"{ratio:.0f}"


def descriptions() -> dict[str, str]:
    """Each path's comment in the engine's list."""
    listed = SOURCE.read_text().split("\nfast_paths! {")[1].split("\n}")[0]
    entries = re.findall(r"((?: *///.*\n)+) *(\w+),", listed)
    return {name: " ".join(comment.replace("///", "").split()) for comment, name in entries}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", nargs="?", type=Path, default=workloads.CORPORA / "maskbench.tar.xz")
    parser.add_argument("--count", type=int, default=150, help="MaskBench schemas")
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--paths", nargs="+", choices=descriptions(), default=descriptions())
    arguments = parser.parse_args()
    try:
        vocabulary, loads = make_workloads(arguments.data, arguments.count)
    except FileNotFoundError as error:
        parser.error(str(error))

    taken = {}
    for name, workload in loads.items():
        masker = mw.Masker._tuned(vocabulary, counting=True)
        for request in workload.requests:
            replay(masker, request, workload.warm)
        taken[name] = dict(masker._times_taken())
    print(f"| fast path | what it does | {' | '.join(loads)} |\n|---|---|{'--:|' * len(loads)}")
    for path in arguments.paths:
        gains = [
            shown(gain(vocabulary, workload, path, arguments.rounds)) if taken[name][path] else ""
            for name, workload in loads.items()
        ]
        print(f"| `{path}` | {descriptions()[path]} | {' | '.join(gains)} |", flush=True)


if __name__ == "__main__":
    main()
