"""Measures what each fast path gains, and prints the table of docs/architecture.md.

Each workload runs on a new Masker with every path on, and again with one path off. A gain is the
second time over the first, so 1.0 means that the path does nothing there. A step is one fill and one
accept. Runs take turns, and each step counts with its quickest time, which keeps out most noise.
"""

import argparse
import json
import re
from collections.abc import Iterator
from pathlib import Path
from time import perf_counter
from typing import NamedTuple

import compare
import numpy as np
import workloads

import maskwright as mw

SOURCE = Path(__file__).parents[1] / "crates/maskwright/src/fast_path.rs"
# Without some paths a workload would take minutes. It is then cut short, and its gain is a lower bound.
GIVE_UP_SECONDS = 3
PROSE = "The committee met on a rainy morning to review the budget and agreed to publish its plan"

# Constraints that are short to write, but ambiguous or wide: a kind, a source and a valid text.
AMBIGUOUS = [
    (
        "lark",
        'start: item+\nitem: ATOM | "(" item* ")"\nATOM: /[^\\s()]+/\n%ignore /\\s+/',
        "(let ((width 80) (height (* 2 width))) (draw (box width height)))",
    ),
    (
        "gbnf",
        'root ::= span+\nspan ::= [^_]+ | "__" span+ "__" | "_" span+ "_"',
        "a _soft_ or __bold__ word, " * 6,
    ),
    ("lark", 'start: (A | B | "(" start ")")+\nA: /[^ae()]+/\nB: /[^st()]+/', PROSE),
    ("lark", 'start: (WORD | "[" start "]")~1..60\nWORD: /\\w+/\n%ignore " "', PROSE),
    ("regex", r"(\w+\s?){1,100}", PROSE),
    ("regex", r"(.{1,60}\n?){1,10}", f"{PROSE[:50]}\n" * 3),
    ("regex", r"(?=.*\bplan\b).{1,200}", PROSE),
    ("json_schema", json.dumps({"pattern": r"^(\S+\s+){0,29}\S+$", "maxLength": 300}), json.dumps(PROSE)),
    ("json_schema", json.dumps({"type": "integer", "multipleOf": 3600}), "86400"),
]


class Request(NamedTuple):
    grammar: mw.Grammar
    tokens: list[int]
    max_tokens: int | None = None


class Workload(NamedTuple):
    requests: list[Request]
    # Whether the steps that count are those of a second matcher of each grammar.
    warm: bool = False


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
    return vocabulary, {
        "new schemas": Workload(schemas),
        "seen schemas": Workload(schemas, warm=True),
        "grammars": Workload(of_tasks(compare.grammar_tasks())),
        "ambiguous": Workload(list(requests(AMBIGUOUS))),
        "budgets": Workload(budgeted),
    }


def replay(masker: mw.Masker, workload: Workload) -> np.ndarray:
    """The seconds of each step, as far as the workload came. A step that passes a limit ends it."""
    bitmask, times, began = mw.allocate_bitmask(1, masker.vocabulary.size), [], perf_counter()
    for grammar, tokens, max_tokens in workload.requests:
        compiled = masker.compile(grammar)
        for counts in [False, True] if workload.warm else [True]:
            matcher = compiled.matcher(max_tokens=max_tokens)
            for token in tokens:
                start = perf_counter()
                try:
                    matcher.fill_bitmask(bitmask)
                    accepted = matcher.accept_token(token)
                except mw.LimitError:
                    return np.array([*times, perf_counter() - start])
                end = perf_counter()
                if counts:
                    times.append(end - start)
                if end - began > GIVE_UP_SECONDS:
                    return np.array(times)
                if not accepted:  # A budget may turn the text aside.
                    break
    return np.array(times)


def gain(vocabulary: mw.Vocabulary, workload: Workload, path: str, rounds: int) -> str:
    on, off = [], []
    for _ in range(rounds):
        on.append(replay(mw.Masker._tuned(vocabulary), workload))
        off.append(replay(mw.Masker._tuned(vocabulary, off=[path]), workload))
        if off[-1].sum() > GIVE_UP_SECONDS / 2:
            break

    def total(runs: list[np.ndarray]) -> float:
        return np.min([run[: min(map(len, runs))] for run in runs], axis=0).sum()

    ratio, was_cut = (
        total(off) / total(on),
        off[-1].sum() > GIVE_UP_SECONDS / 2 and len(off[-1]) < len(on[-1]),
    )
    return ("over " if was_cut else "") + (f"{ratio:.2f}" if ratio < 10 else f"{ratio:.0f}")


def descriptions() -> dict[str, str]:
    """Each path's comment in the engine's list."""
    listed = SOURCE.read_text().split("\nfast_paths! {")[1].split("\n}")[0]
    entries = re.findall(r"((?: *///.*\n)+) *(\w+),", listed)
    return {name: " ".join(comment.replace("///", "").split()) for comment, name in entries}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", nargs="?", type=Path, default=workloads.CORPORA / "maskbench.tar.xz")
    parser.add_argument("--count", type=int, default=150, help="MaskBench schemas")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--paths", nargs="+", choices=descriptions(), default=descriptions())
    arguments = parser.parse_args()
    try:
        vocabulary, loads = make_workloads(arguments.data, arguments.count)
    except FileNotFoundError as error:
        parser.error(str(error))

    taken = {}
    for name, workload in loads.items():
        replay(masker := mw.Masker._tuned(vocabulary, counting=True), workload)
        taken[name] = dict(masker._times_taken())
    print(f"| fast path | what it does | {' | '.join(loads)} |\n|---|---|{'--:|' * len(loads)}")
    for path in arguments.paths:
        gains = [
            gain(vocabulary, workload, path, arguments.rounds) if taken[name][path] else ""
            for name, workload in loads.items()
        ]
        print(f"| `{path}` | {descriptions()[path]} | {' | '.join(gains)} |", flush=True)


if __name__ == "__main__":
    main()
