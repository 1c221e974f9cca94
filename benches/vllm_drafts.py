"""Tokens a second of a real vLLM server that extracts orders: with our drafts, n-gram drafts, and none.

Run it as `tests/vllm/run --script benches/vllm_drafts.py`. Requests are greedy and come one at a time.
Time runs from a request's first token to its last, so that the prompt is not counted.
"""

import argparse
import json
import time

import openai
import orders

from support.vllm_server import MODEL, draft_counts, ngram, serve

SCHEMA = {"type": "json_schema", "json_schema": {"name": "order", "schema": orders.Order.model_json_schema()}}


def measure(client: openai.OpenAI, message: str, *, constrained: bool) -> tuple[list[int], float]:
    """The tokens after the first, and the seconds that they took."""
    shown = f"{orders.INSTRUCTION}{message}\n\nAnswer in JSON."
    stream = client.chat.completions.create(
        model=MODEL,
        messages=[{"role": "user", "content": shown}],
        response_format=SCHEMA if constrained else openai.omit,
        max_tokens=96,
        temperature=0,
        stream=True,
        extra_body={"return_token_ids": True},
    )
    arrivals = [
        (token, time.perf_counter())
        for chunk in stream
        for token in getattr(chunk.choices[0], "token_ids", None) or ()
    ]
    return [token for token, _ in arrivals[1:]], arrivals[-1][1] - arrivals[0][1]


def report(name: str, client: openai.OpenAI, messages: list[str], *, constrained: bool = True) -> str:
    """Prints a row, and returns all that was generated."""
    before = draft_counts(client)
    outputs, seconds = zip(*(measure(client, it, constrained=constrained) for it in messages), strict=True)
    drafted, kept = (now - then for now, then in zip(draft_counts(client), before, strict=True))
    tokens = sum(map(len, outputs))
    rates = f"{tokens / (tokens - kept):.2f} | {tokens / sum(seconds):.1f}"
    print(f"| {name} | {tokens} | {kept} of {drafted} | {rates} |", flush=True)
    return json.dumps(outputs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=8, help="how many orders")
    parser.add_argument("--drafts", type=int, default=5, help="the most tokens in a draft")
    options = parser.parse_args()
    first, *messages = (message for message, _ in orders.make(options.count + 1, seed=0))
    servers = {
        "no drafts": ([], True),
        "n-gram drafts": (ngram(options.drafts), False),
        "our drafts": (ngram(options.drafts), True),
    }
    print(
        "| requests | tokens | drafted tokens kept | tokens a pass | tokens a second |\n|---|--:|--:|--:|--:|"
    )
    outputs = set()
    for name, (arguments, drafts) in servers.items():
        with serve("bench-drafts", *arguments, closed_objects=True, drafts=drafts) as client:
            measure(client, first, constrained=True)  # What a server does once is not counted.
            if not arguments:
                report("unconstrained", client, messages, constrained=False)
            outputs.add(report(f"schema, {name}", client, messages))
    print("\nThe constrained outputs", "are the same." if len(outputs) == 1 else "differ.")


if __name__ == "__main__":
    main()
