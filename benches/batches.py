"""Times batch steps: beside a plain loop, beside llguidance's parallel calls, and on new schemas.

A step is one mask and one accepted token for each sequence. Each sequence has its own MaskBench
schema, and replays a valid instance of it. With --in-string, each is inside a string of prose instead,
where every mask is wide and writing the rows is nearly all of the work.
"""

import argparse
import gc
import json
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any

import llguidance
import llguidance.numpy
import llguidance.tiktoken

import maskwright as mw
from support import workloads

TEXT_SCHEMA = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}
PROSE = " the committee met on a rainy morning to review the budget"

Step = Callable[[list[Any], list[int]], None]


class Bench:
    def __init__(self, arguments: argparse.Namespace) -> None:
        encoding, stop = workloads.load_vocabulary(arguments.vocabulary)
        self.vocabulary = mw.Vocabulary.from_tokenizer(encoding, stop_token_ids=stop)
        self.rival_tokenizer = llguidance.tiktoken.lltokenizer_from_encoding(encoding, eos_token=stop[0])
        self.bitmask = mw.allocate_bitmask(arguments.batch, self.vocabulary.size)
        self.schemas: list[str] = []
        outputs = []
        self.opening: list[int] = []
        masker = mw.Masker(self.vocabulary)
        if arguments.in_string:
            self.opening = encoding.encode_ordinary('{"text": "')
            self.schemas = [json.dumps(TEXT_SCHEMA)] * arguments.batch
            tokens = encoding.encode_ordinary(PROSE * (arguments.batch + arguments.steps))
            outputs = [tokens[row : row + arguments.steps] for row in range(arguments.batch)]
        for case in () if outputs else workloads.load_cases(arguments.data, 8 * arguments.batch):
            tokens = encoding.encode_ordinary(case.valid[0])[: arguments.steps] if case.valid else []
            schema = json.dumps(case.schema)
            is_wanted = len(tokens) == arguments.steps and len(outputs) < arguments.batch
            if is_wanted and self.both_accept(masker, schema, tokens):
                self.schemas.append(schema)
                outputs.append(tokens)
        self.steps = [list(step) for step in zip(*outputs, strict=True)]

    def rival_matcher(self, schema: str) -> llguidance.LLMatcher:
        grammar = f'{{"grammars": [{{"json_schema": {schema}}}]}}'
        return llguidance.LLMatcher(self.rival_tokenizer, grammar, log_level=0)

    def both_accept(self, masker: mw.Masker, schema: str, tokens: list[int]) -> bool:
        try:
            matcher = masker.compile(mw.Grammar.json_schema(schema)).matcher()
        except mw.GrammarError:
            return False
        rival = self.rival_matcher(schema)
        return matcher.validate_tokens(tokens) == len(tokens) and rival.consume_tokens(tokens)

    def replay(self, matchers: list[Any], step: Step) -> list[float]:
        """The mean seconds of a step: the first time through, and again with every table built."""
        seconds = []
        for _ in range(2):
            for token in self.opening:
                step(matchers, [token] * len(matchers))
            began = perf_counter()
            for tokens in self.steps:
                step(matchers, tokens)
            seconds.append((perf_counter() - began) / len(self.steps))
            for matcher in matchers:
                matcher.reset()
        return seconds

    def ours(self, threads: int, batched: bool = True) -> list[float]:
        masker, bitmask = mw.Masker(self.vocabulary, threads=threads), self.bitmask

        def batch(matchers: list[mw.Matcher], tokens: list[int]) -> None:
            masker.fill_bitmasks(matchers, bitmask)
            assert all(masker.accept_tokens(matchers, tokens))

        def loop(matchers: list[mw.Matcher], tokens: list[int]) -> None:
            for row, matcher in enumerate(matchers):
                matcher.fill_bitmask(bitmask, row)
            assert all(map(mw.Matcher.accept_token, matchers, tokens))

        matchers = [masker.compile(mw.Grammar.json_schema(schema)).matcher() for schema in self.schemas]
        return self.replay(matchers, batch if batched else loop)

    def rival(self, threads: int) -> list[float]:
        executor = llguidance.LLExecutor(threads)
        matchers = [self.rival_matcher(schema) for schema in self.schemas]
        rows = [(matcher, row) for row, matcher in enumerate(matchers)]

        def batch(matchers: list[llguidance.LLMatcher], tokens: list[int]) -> None:
            llguidance.numpy.fill_next_token_bitmask_par(executor, rows, self.bitmask)
            assert all(executor.consume_token_par(list(zip(matchers, tokens, strict=True))))

        return self.replay(matchers, batch)

    def admission(self, threads: int) -> list[float]:
        """The seconds to compile every schema from Python threads, and then to fill the first masks."""
        masker = mw.Masker(self.vocabulary, threads=threads)
        began = perf_counter()
        with ThreadPoolExecutor(threads) as executor:
            compiled = list(
                executor.map(lambda text: masker.compile(mw.Grammar.json_schema(text)), self.schemas)
            )
        matchers = [grammar.matcher() for grammar in compiled]
        ready = perf_counter()
        masker.fill_bitmasks(matchers, self.bitmask)
        return [ready - began, perf_counter() - ready]


def compare(columns: list[str], runs: dict[str, Callable[[], list[float]]], repeats: int) -> None:
    """Prints each run's medians, and their ratios to the first run's. The runs take turns."""
    samples: dict[str, list[list[float]]] = {name: [] for name in runs}
    for _ in range(repeats):
        for name, run in runs.items():
            gc.collect()
            samples[name].append(run())
    medians = {name: [median(column) for column in zip(*rows, strict=True)] for name, rows in samples.items()}
    first = next(iter(medians.values()))
    print(f"\n{'median us (ratio)':28}" + "".join(f"{column:>24}" for column in columns))
    for name, row in medians.items():
        cells = (
            f"{seconds * 1e6:,.1f} ({seconds / base:.2f})" for seconds, base in zip(row, first, strict=True)
        )
        print(f"{name:28}" + "".join(f"{cell:>24}" for cell in cells))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?", default=workloads.CORPORA / "maskbench.tar.xz")
    parser.add_argument("--vocabulary", choices=workloads.VOCABULARIES, default="llama3")
    parser.add_argument("--batch", type=int, default=256)
    parser.add_argument("--steps", type=int, default=32)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--in-string", action="store_true")
    arguments = parser.parse_args()
    bench, threads = Bench(arguments), arguments.threads

    print(f"{len(bench.schemas)} sequences, {len(bench.steps)} steps")
    steps = {
        f"batch calls, {threads} threads": lambda: bench.ours(threads),
        "batch calls, 1 thread": lambda: bench.ours(1),
        "plain loop": lambda: bench.ours(1, batched=False),
        f"llguidance, {threads} threads": lambda: bench.rival(threads),
    }
    compare(["step, new schemas", "step, seen before"], steps, arguments.repeats)
    admissions = {
        f"{threads} threads": lambda: bench.admission(threads),
        "1 thread": lambda: bench.admission(1),
    }
    compare(["compile all", "first masks"], admissions, arguments.repeats)


if __name__ == "__main__":
    main()
