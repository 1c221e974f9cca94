"""Times each public feature through each interface, at a usual size and at ten times that.

python benches/features.py [--only WORD]

A figure is the least of three runs, in ms. A growth well above 10 means that a cost outgrows its job.
Beside the engine stands llguidance, and beside the logits processor xgrammar's. Beside `generate` stands the
library's own loop, unconstrained, for as many tokens. The models are tiny and random, so that what is timed
is the code around them. The command line runs in a new process each time, and in a bulk run a stand-in
answers for the model.
"""

import argparse
import itertools
import json
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
import pydantic
import tables
from contenders import ENGINES, Compiler

import maskwright as mw
from support import hosts, workloads

TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROSE = "The committee met on a rainy morning to review the budget, and agreed to publish its plan. "
KINDS = [({"type": "string"}, "north wing"), ({"type": "integer"}, 120), ({"enum": ["low", "high"]}, "low")]

#: Given a size, prepares what is not to be timed, and returns the call that is.
Job = Callable[[int], Callable[[], object]]


class Seconds(float):
    """What a call returns that has timed itself."""


class Feature(NamedTuple):
    name: str
    usual: int
    job: Job
    rival: Job | None = None


def names(count: int) -> list[str]:
    words = itertools.product(
        dict.fromkeys(PROSE.lower().replace(",", "").replace(".", "").split()), repeat=3
    )
    return ["_".join(it) for it in itertools.islice(words, count)]


def record(count: int) -> tuple[dict[str, Any], str]:
    """A schema with this many properties, and an instance's text."""
    kinds = dict(zip(names(count), itertools.cycle(KINDS), strict=False))
    properties = {name: schema for name, (schema, _) in kinds.items()}
    schema = {"type": "object", "properties": properties, "required": list(kinds)}
    return schema | {"additionalProperties": False}, json.dumps({name: it[1] for name, it in kinds.items()})


#: For a size, the source of a constraint and a text that it allows.
SOURCES: dict[str, Callable[[int], tuple[str, str]]] = {
    "json_schema": lambda n: (json.dumps(record(n)[0]), record(n)[1]),
    "regex": lambda n: (": [0-9]+;".join(names(n)), ": 7;".join(names(n))),
    "gbnf": lambda n: (
        "root ::= (" + " | ".join(f"r{k}" for k in range(n)) + ")+\n"
        + "".join(f'r{k} ::= "{it}(" [0-9]+ root? ")"\n' for k, it in enumerate(names(n))),
        "".join(f"{it}(7)" for it in names(n)),
    ),
    "lark": lambda n: (
        "start: (" + " | ".join(f'"{it}" "(" N start? ")"' for it in names(n))
        + ')+\nN: /[0-9]+/\n%ignore " "',
        " ".join(f"{it}(7)" for it in names(n)),
    ),
}  # fmt: skip


class Engine:
    """Each method with a size is a `Job`. A request is compiling, and a mask and an accept for each token."""

    def __init__(self) -> None:
        self.encoding, self.stops = workloads.load_vocabulary("llama3")
        self.masker = mw.Masker(mw.Vocabulary.from_tokenizer(self.encoding, stop_token_ids=self.stops))
        self.size, self.encode = self.masker.vocabulary.size, self.encoding.encode_ordinary
        self.bitmask = mw.allocate_bitmask(1, self.size)

    def features(self) -> Iterator[Feature]:
        compilers = [
            ENGINES[it](self.encoding, self.stops, self.bitmask) for it in ("maskwright", "llguidance")
        ]
        for kind in SOURCES:
            yield Feature(
                f"a {kind} request, parts", 10, *(partial(self.source, it, kind) for it in compilers)
            )
        yield Feature("a Pydantic request, fields", 10, self.typed)
        yield Feature(
            "choice, options", 100, lambda n: self.request(partial(mw.Grammar.choice, names(n)), names(n)[-1])
        )
        yield Feature("blocks, parts", 10, self.blocks)
        yield Feature("a quote, characters", 10_000, self.quote)
        yield Feature("a tight budget, properties", 10, self.budgeted)
        yield Feature("tools with ChatStream, tools", 10, self.tools)
        yield Feature("structural_tag, tags", 10, self.tags)
        for name, call in {
            "accepts": lambda grammar, text: grammar.accepts(text),
            "sample": lambda grammar, _: grammar.sample(seed=0),
            "pickle": lambda grammar, _: pickle.loads(pickle.dumps(grammar)),
        }.items():
            yield Feature(f"{name}, properties", 10, partial(self.of_grammar, call))
        for name, call in {
            "fork": lambda matcher, _: matcher.fork(),
            "rollback and validate_tokens": lambda matcher, token: (
                matcher.rollback(1), matcher.validate_tokens([token]), matcher.accept_token(token)
            ),
            "forced_tokens": lambda matcher, _: matcher.forced_tokens(),
            "draft": lambda matcher, _: matcher.draft(8, PROSE),
        }.items():  # fmt: skip
            yield Feature(f"{name} at each step, properties", 10, partial(self.at_each_step, call))
        for name, call in {
            "fill_bitmasks": lambda matchers, rows: self.masker.fill_bitmasks(matchers, rows),
            "fill_bitmasks_async": lambda matchers, rows: self.masker.fill_bitmasks_async(
                matchers, rows
            ).wait(),
            "drafts and their rows": lambda matchers, rows: self.masker.fill_draft_bitmasks(
                matchers, self.masker.draft(matchers, 3), rows
            ),
        }.items():
            yield Feature(f"{name}, matchers", 32, partial(self.batch, call))
        yield Feature("apply_bitmask, rows", 8, self.applied)

    def request(self, make: Callable[[], mw.Grammar], text: str, **options: Any) -> Callable[[], object]:
        tokens = self.encode(text)

        def run() -> None:
            matcher = self.masker.compile(make()).matcher(**options)
            for token in tokens:
                matcher.fill_bitmask(self.bitmask)
                assert matcher.accept_token(token)

        return run

    def source(self, compiler: Compiler, kind: str, size: int) -> Callable[[], object]:
        source, text = SOURCES[kind](size)
        tokens = self.encode(text)

        def run() -> None:
            decoder = compiler(kind, source)()
            for token in tokens:
                decoder.fill()
                assert decoder.accept(token)

        return run

    def typed(self, size: int) -> Callable[[], object]:
        model = pydantic.create_model("Record", **dict.fromkeys(names(size), (int, ...)))
        return self.request(partial(mw.Grammar.json_schema, model), json.dumps(dict.fromkeys(names(size), 7)))

    def blocks(self, size: int) -> Callable[[], object]:
        def make() -> mw.Grammar:
            parts = (mw.Grammar.literal(f"{it}: ") + mw.Grammar.regex("[0-9]+;") for it in names(size))
            return sum(parts, mw.Grammar.literal(""))

        return self.request(make, "".join(f"{it}: 7;" for it in names(size)))

    def quote(self, size: int) -> Callable[[], object]:
        source = " ".join(np.random.default_rng(0).choice(PROSE.split(), size // 5))
        schema = {"type": "string", "x-quote": source, "maxLength": 200}
        return self.request(partial(mw.Grammar.json_schema, schema), json.dumps(source[:100]), max_tokens=64)

    def budgeted(self, size: int) -> Callable[[], object]:
        schema, text = record(size)
        return self.request(
            partial(mw.Grammar.json_schema, schema), text, max_tokens=len(self.encode(text)) + 4
        )

    def tools(self, size: int) -> Callable[[], object]:
        schema, text = record(4)
        tools = [{"name": name, "parameters": schema} for name in names(size)]
        call = f'{{"name": "{names(size)[-1]}", "arguments": {text}}}'
        tokens = self.encode(f"{PROSE}\n<tool_call>\n{call}\n</tool_call>")

        def run() -> None:
            stream = mw.ChatStream(self.masker.compile(mw.Grammar.tools(tools, format="hermes")))
            for token in tokens:
                stream.matcher.fill_bitmask(self.bitmask)
                stream.push(token)

        return run

    def tags(self, size: int) -> Callable[[], object]:
        schema, text = record(4)
        content = {"type": "json_schema", "json_schema": schema}
        tags = [
            {"type": "tag", "begin": f"<f={it}>", "content": content, "end": "</f>"} for it in names(size)
        ]
        tag = {
            "type": "structural_tag",
            "format": {"type": "triggered_tags", "triggers": ["<f="], "tags": tags},
        }
        return self.request(
            partial(mw.Grammar.structural_tag, tag), f"{PROSE}<f={names(size)[-1]}>{text}</f>"
        )

    def of_grammar(self, call: Callable[[mw.Grammar, str], object], size: int) -> Callable[[], object]:
        schema, text = record(size)
        return partial(call, mw.Grammar.json_schema(schema), text)

    def at_each_step(self, call: Callable[[mw.Matcher, int], object], size: int) -> Callable[[], object]:
        schema, text = record(size)
        compiled, tokens = self.masker.compile(mw.Grammar.json_schema(schema)), self.encode(text)

        def run() -> None:
            matcher = compiled.matcher()
            for token in tokens:
                assert matcher.accept_token(token)
                call(matcher, token)

        return run

    def batch(self, call: Callable[[list[mw.Matcher], Any], object], size: int) -> Callable[[], object]:
        schema, text = record(4)
        compiled, rows = (
            self.masker.compile(mw.Grammar.json_schema(schema)),
            mw.allocate_bitmask(4 * size, self.size),
        )

        def run() -> None:
            matchers = [compiled.matcher() for _ in range(size)]
            for token in self.encode(text):
                call(matchers, rows)
                assert all(self.masker.accept_tokens(matchers, [token] * size))

        return run

    def applied(self, size: int) -> Callable[[], object]:
        rows = np.random.default_rng(0).integers(-(2**31), 2**31, (size, self.bitmask.shape[1]), np.int32)
        return partial(mw.apply_bitmask, np.zeros((size, self.size), np.float32), rows)


def processor_features(tokenizer: Any, schema: dict[str, Any], text: str) -> Iterator[Feature]:
    """The median step of each logits processor within an answer, with no model."""
    import mlx.core as mx
    import torch
    import xgrammar.contrib.hf

    from maskwright.integrations import mlx_lm, transformers

    tokens, size = tokenizer.encode(text), len(tokenizer)
    compiler = xgrammar.GrammarCompiler(xgrammar.TokenizerInfo.from_huggingface(tokenizer))

    def job(
        make: Callable[[], Any], rows: int, array: Callable[[Any], Any], prompt: int
    ) -> Callable[[], Seconds]:
        ids = np.hstack([np.random.default_rng(0).integers(100, size, (rows, prompt)), [tokens] * rows])

        def run() -> Seconds:
            processor, times = make(), []
            for length in range(prompt, ids.shape[1]):
                arguments = array(ids[:, :length].copy()), array(np.full((rows, size), 1, np.float32))
                began = perf_counter()
                np.asarray(processor(*arguments))
                times.append(perf_counter() - began)
            return Seconds(np.median(times))

        return run

    torch.set_num_threads(1)
    ours = partial(transformers.GrammarLogitsProcessor, schema, tokenizer)
    theirs = partial(xgrammar.contrib.hf.LogitsProcessor, compiler.compile_json_schema(json.dumps(schema)))
    for rows in (1, 64):
        jobs = (partial(job, make, rows, torch.from_numpy) for make in (ours, theirs))
        yield Feature(f"transformers, a step of {rows}, tokens of prompt", 800, *jobs)
    ours = partial(mlx_lm.GrammarLogitsProcessor, schema, tokenizer)
    jobs = [partial(job, ours, 1, lambda it: mx.array(it[0] if it.dtype == np.int64 else it))]
    yield Feature("mlx-lm, a step, tokens of prompt", 800, *jobs)


def host_features(library: hosts.Library) -> Iterator[Feature]:
    def items(count: int) -> dict[str, Any]:
        return {"type": "array", "items": {"enum": [1, 2]}, "minItems": count, "maxItems": count}

    def generate(prompt: str, schema: Any, **options: Any) -> Callable[[], Any]:
        compact = mw.Grammar.json_schema(schema, whitespace="compact")
        return partial(library.generate, prompt, compact, show_schema=False, **options)

    def own_loop(prompt: str, schema: Any) -> Callable[[], object]:
        generation = generate(prompt, schema, stream=True)()
        generation.result()
        count = len(generation.token_ids)
        return partial(library.own_loop, generation.prompt_token_ids, lambda scores: scores, count)

    def confident(size: int) -> Callable[[], object]:
        return lambda: (
            generation := generate("Hi", items(size), stream=True)(),
            list(generation),
            generation.fields,
        )

    yield Feature(
        "generate, items", 15, lambda n: generate("Hi", items(n)), lambda n: own_loop("Hi", items(n))
    )
    yield Feature("generate, sentences of prompt", 2, *(
        lambda n, call=call: call(PROSE * n, items(2)) for call in (generate, own_loop)
    ))  # fmt: skip
    yield Feature("stream and fields, items", 15, confident)
    yield Feature(
        "sampling, items", 15, lambda n: generate("Hi", items(n), temperature=0.8, top_p=0.9, seed=0)
    )
    yield Feature("examples", 2, lambda n: generate("Hi", items(2), examples=[("Hi", [1, 2])] * n))
    yield Feature("think, tokens", 20, lambda n: generate("Hi", items(2), think=n))
    yield Feature(
        "generate_many, prompts", 8, lambda n: lambda: list(library.generate_many(names(n), items(1)))
    )
    yield Feature("choose, options", 5, lambda n: partial(library.choose, "Hi", names(n)))


def command_features(folder: Path) -> Iterator[Feature]:
    def written(name: str, text: str) -> str:
        (folder / name).write_text(text, "utf-8")
        return str(folder / name)

    def command(*arguments: object, start: tuple[str, ...] = ("-m", "maskwright")) -> Callable[[], object]:
        line = [sys.executable, *start, *map(str, arguments)]
        return partial(subprocess.run, line, check=True, capture_output=True)

    def on_record(name: str, *more: object) -> Job:
        def job(size: int) -> Callable[[], object]:
            schema, text = record(size)
            given = [] if name == "sample" else ["--text-file", written("text.json", text)]
            return command(name, "--schema", written("schema.json", json.dumps(schema)), *given, *more)

        return job

    def bulk(suffix: str, size: int) -> Callable[[], object]:
        source, counter = str(folder / "in.csv"), itertools.count()
        tables.write_input(source, str(size))
        given = [
            "--schema",
            written("rows.json", tables.SCHEMA),
            "--column=text",
            "--input",
            source,
            "--output",
        ]
        start = (tables.__file__, "command", "generate")
        return lambda: command(*given, folder / f"out-{size}-{next(counter)}.{suffix}", start=start)()

    def review(size: int) -> Callable[[], object]:
        bulk("jsonl", size)()
        return command("review", folder / f"out-{size}-0.jsonl")

    yield Feature("check, properties", 30, on_record("check"))
    yield Feature("sample, properties", 30, on_record("sample"))
    yield Feature("explain, properties", 30, on_record("explain", "--tokenizer", TOKENIZER))
    for suffix in ("jsonl", "csv", "xlsx", "parquet"):
        yield Feature(f"generate --input, to {suffix}, rows", 1000, partial(bulk, suffix))
    yield Feature("review, rows", 1000, review)


def interfaces(folder: Path) -> dict[str, Callable[[], Iterator[Feature]]]:
    def tokenizer() -> Any:
        from transformers import AutoTokenizer

        return AutoTokenizer.from_pretrained(TOKENIZER)

    return {
        "Python": lambda: Engine().features(),
        "processor, in prose": lambda: processor_features(tokenizer(), {"type": "string"}, f'"{PROSE * 6}"'),
        "processor, in keys": lambda: processor_features(tokenizer(), *record(24)),
        "transformers": lambda: host_features(hosts.in_transformers(tokenizer())),
        "llama.cpp": lambda: host_features(hosts.in_llama_cpp(folder)),
        "mlx-lm": lambda: host_features(hosts.in_mlx(tokenizer())),
        "command line": lambda: command_features(folder),
    }


def milliseconds(job: Job, size: int) -> float:
    call, times = job(size), []
    for _ in range(3):
        began = perf_counter()
        result = call()
        times.append(result if isinstance(result, Seconds) else perf_counter() - began)
    return min(times) * 1e3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", default="", help="keeps the interfaces whose name contains this")
    only = parser.parse_args().only
    print(
        "| interface | feature, and what is counted | count | ms | at ten times | growth | the rival's ms |"
    )
    print("|---|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for interface, features in interfaces(Path(folder)).items():
            for name, usual, job, rival in features() if only in interface else ():
                small, large = (milliseconds(job, size) for size in (usual, 10 * usual))
                theirs = " / ".join(f"{milliseconds(rival, n):.3f}" for n in (usual, 10 * usual) if rival)
                cells = f"{usual:,} | {small:.3f} | {large:.3f} | {large / small:.1f} | {theirs}"
                print(f"| {interface} | {name} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
