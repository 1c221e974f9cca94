"""Masks for a request with many tools, beside xgrammar's structural tags for the same request.

Each request has tools that no engine has seen. "First mask" runs from the list of tools (for the engines
that take tags, from the tag's JSON) to the first filled mask. A step fills a mask and accepts a token, over a
sentence and a call. Then one tool is changed and the same turn is run again. One thread for each engine.
"""

import argparse
import json
import random
import statistics
import time
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import xgrammar
from xgrammar.builtin_structural_tag import get_model_structural_tag

import maskwright as mw
from support import workloads

PROSE = "I will look that up for you, and then we can decide what to do about the delivery."
KINDS = [
    ({"type": "string"}, "the north warehouse, second floor"),
    ({"type": "string"}, "Is it going to rain on Tuesday?"),
    ({"type": "integer", "minimum": 1, "maximum": 500}, 120),
    ({"type": "number"}, 17.25),
    ({"type": "boolean"}, True),
    ({"type": "string", "enum": ["low", "normal", "urgent"]}, "urgent"),
    ({"type": "string", "pattern": "^[A-Z]{2}-[0-9]{4}$"}, "QX-2041"),
    ({"type": "array", "items": {"type": "string"}}, ["fragile", "keep dry"]),
]
Step = Callable[[int], bool]


def make_tool(generator: random.Random, words: list[str]) -> tuple[dict[str, Any], dict[str, Any]]:
    """A tool, and arguments for it."""
    keys = generator.sample(words, generator.randint(2, 6))
    kinds = dict(zip(keys, generator.choices(KINDS, k=len(keys)), strict=True))
    properties = {key: schema for key, (schema, _) in kinds.items()}
    schema = {"type": "object", "properties": properties, "required": keys[:2], "additionalProperties": False}
    tool = {
        "type": "function",
        "function": {"name": "_".join(generator.sample(words, 3)), "parameters": schema},
    }
    return tool, {key: value for key, (_, value) in kinds.items()}


def turn(format: str, name: str, arguments: dict[str, Any]) -> str:
    if format == "harmony":
        thought = f"<|channel|>analysis<|message|>{PROSE}<|end|><|start|>assistant"
        header = f"<|channel|>commentary to=functions.{name}<|constrain|>json<|message|>"
        return f"{thought}{header}{json.dumps(arguments)}<|call|>"
    return (
        f"{PROSE}\n<tool_call>\n{json.dumps({'name': name, 'arguments': arguments})}\n</tool_call><|eot_id|>"
    )


def engines(format: str, encoding: Any, stops: list[int]) -> dict[str, Callable[[list[Any], str], Step]]:
    """For each engine, a function that compiles a request, fills the first mask and returns its step."""
    vocabulary = mw.Vocabulary.from_tokenizer(encoding, stop_token_ids=stops)
    tokens = [encoding.decode_single_token_bytes(token) for token in range(encoding.n_vocab)]
    compiler = xgrammar.GrammarCompiler(xgrammar.TokenizerInfo(tokens, stop_token_ids=stops), max_threads=1)
    for_tools, for_tags = mw.Masker(vocabulary, threads=1), mw.Masker(vocabulary, threads=1)

    def begin(fill: Callable[[Any], Any], accept: Step, bitmask: Any) -> Step:
        fill(bitmask)
        return lambda token: accept(token) and (token in stops or fill(bitmask) or True)

    def ours(compiled: mw.CompiledGrammar) -> Step:
        matcher = compiled.matcher()
        return begin(matcher.fill_bitmask, matcher.accept_token, mw.allocate_bitmask(1, vocabulary.size))

    def theirs(tag: str) -> Step:
        matcher = xgrammar.GrammarMatcher(compiler.compile_structural_tag(tag))
        bitmask = xgrammar.allocate_token_bitmask(1, vocabulary.size)
        return begin(matcher.fill_next_token_bitmask, matcher.accept_token, bitmask)

    return {
        "maskwright, Grammar.tools": lambda tools, _: ours(
            for_tools.compile(mw.Grammar.tools(tools, format=format))
        ),
        "maskwright, structural tag": lambda _, tag: ours(for_tags.compile(mw.Grammar.structural_tag(tag))),
        "xgrammar, structural tag": lambda _, tag: theirs(tag),
    }


def race(format: str, tool_count: int, requests: int, clock: Callable[[], float]) -> None:
    encoding, stops = workloads.load_vocabulary("harmony" if format == "harmony" else "llama3")
    pieces = (encoding.decode([token]) for token in range(1000, 20_000))
    words = sorted(
        {piece[1:] for piece in pieces if piece[0] == " " and piece[1:].isalpha() and piece.isascii()}
    )
    generator, starters = random.Random(0), engines(format, encoding, stops)
    times: dict[tuple[str, str], list[float]] = defaultdict(list)
    for _ in range(requests):
        tools, arguments = zip(*(make_tool(generator, words) for _ in range(tool_count)), strict=True)
        text = turn(format, tools[-1]["function"]["name"], arguments[-1])
        tokens = encoding.encode(text, allowed_special="all")
        changed = [make_tool(generator, words)[0], *tools[1:]]
        for phase, request in [("new", list(tools)), ("changed", changed)]:
            template, reasoning = ("harmony", "enabled") if format == "harmony" else ("qwen_3", "disabled")
            tag = get_model_structural_tag(template, request, reasoning=reasoning).model_dump_json()
            for engine, start in starters.items():
                began = clock()
                step = start(request, tag)
                first = clock()
                accepted = sum(map(step, tokens))
                times[engine, f"{phase} step"].append((clock() - first) / len(tokens))
                times[engine, f"{phase} first"].append(first - began)
                assert accepted == len(tokens), f"{engine} refused a valid turn"
                del step  # Freeing it is no part of the next engine's time.

    print(f"\n{format}, {encoding.name} vocabulary, {tool_count} tools, {requests} requests\n")
    print("| engine | first mask p50, ms | step mean, us | one tool changed: first mask | step mean |")
    print("|---|---|---|---|---|")
    for engine in starters:
        cells = []
        for phase in ("new", "changed"):
            cells.append(statistics.median(times[engine, f"{phase} first"]) * 1e3)
            cells.append(statistics.mean(times[engine, f"{phase} step"]) * 1e6)
        print(f"| {engine} |", " | ".join(f"{cell:.1f}" for cell in cells), "|")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--formats", nargs="+", default=["hermes", "harmony"], choices=["hermes", "harmony"])
    parser.add_argument("--tools", type=int, default=100)
    parser.add_argument("--requests", type=int, default=10)
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine: CPU time, not wall time")
    options = parser.parse_args()
    for name in options.formats:
        race(
            name,
            options.tools,
            options.requests,
            time.process_time if options.cpu_time else time.perf_counter,
        )
