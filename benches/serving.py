"""Time to first token and tokens per second of a real vLLM server, where every schema is new to it.

Run it as `tests/vllm/run --bench`. It starts one server with xgrammar and then one with maskwright.
Each gets the same prompts and MaskBench schemas, one request at a time. Every constrained request is
paired with an unconstrained one, because a CPU's speed drifts between servers.
"""

import argparse
import json
import os
import statistics
import time
from dataclasses import dataclass

import openai

from support import workloads
from support.vllm_server import MODEL, serve


@dataclass(frozen=True)
class Timing:
    first_seconds: float
    later_tokens: int
    later_seconds: float


def measure(client: openai.OpenAI, schema: object, tokens: int) -> Timing:
    constraint = {} if schema is None else {"structured_outputs": {"json": json.dumps(schema)}}
    start = time.perf_counter()
    stream = client.completions.create(
        model=MODEL,
        prompt="Here is an example record, as JSON:\n",
        max_tokens=tokens,
        temperature=0,
        stream=True,
        extra_body={"return_token_ids": True, **constraint},
    )
    arrivals = [time.perf_counter() for chunk in stream for _ in chunk.choices[0].token_ids or ()]
    return Timing(arrivals[0] - start, len(arrivals) - 1, arrivals[-1] - arrivals[0])


def run(backend: str, cases: list[workloads.Case], tokens: int) -> dict[str, tuple[Timing, Timing]]:
    """The unconstrained and constrained timings of each case that the backend takes."""
    arguments = ["--no-enable-prefix-caching", "--structured-outputs-config", '{"backend": "xgrammar"}']
    timings = {}
    with serve(f"bench-{backend}", *arguments, maskwright=backend == "maskwright") as client:
        # What a backend does once for a model is not counted.
        for schema in (None, {"type": "boolean"}):
            measure(client, schema, tokens)
        for case in cases:
            try:
                constrained = measure(client, case.schema, tokens)
            except openai.APIError as error:
                print(f"{backend} failed on {case.name}: {error.message[:100]}", flush=True)
            else:
                timings[case.name] = measure(client, None, tokens), constrained
    print(
        f"{backend} served {len(timings)} of {len(cases)}; load average {os.getloadavg()[0]:.1f}", flush=True
    )
    return timings


def print_row(name: str, timings: list[Timing]) -> None:
    first = [timing.first_seconds * 1000 for timing in timings]
    rate = sum(timing.later_tokens for timing in timings) / sum(timing.later_seconds for timing in timings)
    middle, mean = statistics.median(first), statistics.mean(first)
    print(f"| {name} | {middle:.0f} | {mean:.0f} | {max(first):.0f} | {rate:.1f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", default=workloads.CORPORA / "maskbench.tar.xz")
    parser.add_argument("--schemas", type=int, default=20)
    parser.add_argument("--tokens", type=int, default=10, help="the most that one request generates")
    options = parser.parse_args()
    cases = workloads.load_cases(options.corpus, options.schemas)
    results = {backend: run(backend, cases, options.tokens) for backend in ("xgrammar", "maskwright")}
    common = [case.name for case in cases if all(case.name in timings for timings in results.values())]
    if not common:
        raise SystemExit("no schema was served by both; pass a larger --schemas")
    print(f"\n{MODEL}, on the {len(common)} schemas that both served\n")
    print("| requests | first token: median ms | mean ms | slowest ms | later tokens per second |")
    print("|---|--:|--:|--:|--:|")
    for backend, timings in results.items():
        print_row(f"unconstrained, on {backend}'s server", [timings[name][0] for name in common])
        print_row(backend, [timings[name][1] for name in common])


if __name__ == "__main__":
    main()
