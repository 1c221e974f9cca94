"""What a token budget costs on MaskBench, and whether valid texts pass under twice their tokens.

python benches/budgets.py --schemas 1000
"""

import argparse
import json
from collections.abc import Iterator
from time import process_time

import maskwright as mw
from support import workloads

BUDGETS = (None, 4096, 1024, 256)
RUNS = 3


def request(masker: mw.Masker, schema: object, tokens: list[int], budget: int | None) -> tuple[float, float]:
    """The seconds to compile a schema, and to make a matcher and mask and accept each token."""
    bitmask, began = mw.allocate_bitmask(1, masker.vocabulary.size), process_time()
    compiled = masker.compile(mw.Grammar.json_schema(schema))
    ready = process_time()
    matcher = compiled.matcher(max_tokens=budget)
    for token in tokens:
        matcher.fill_bitmask(bitmask)
        if not matcher.accept_token(token):
            raise ValueError(f"max_tokens={budget} refuses a valid text of {len(tokens)} tokens")
    return ready - began, process_time() - ready


def spellings(text: str) -> Iterator[str]:
    for indent in (None, 2):
        yield json.dumps(json.loads(text), indent=indent)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--schemas", type=int, default=1000)
    parser.add_argument("--only", choices=["cost", "twice"])
    arguments = parser.parse_args()
    encoding, stops = workloads.load_vocabulary("llama3")
    vocabulary = mw.Vocabulary.from_tokenizer(encoding, stop_token_ids=stops)
    masker, requests, texts, refused = mw.Masker(vocabulary, threads=1), [], 0, []
    for case in workloads.load_cases(workloads.CORPORA / "maskbench.tar.xz", 2 * arguments.schemas):
        try:
            compiled = masker.compile(mw.Grammar.json_schema(case.schema))
        except mw.GrammarError:
            continue
        outputs = [[*encoding.encode_ordinary(it), stops[0]] for text in case.valid for it in spellings(text)]
        outputs = [it for it in outputs if compiled.matcher().validate_tokens(it) == len(it)]
        requests += [(case, tokens) for tokens in outputs[:1]]
        for tokens in outputs if arguments.only != "cost" else ():
            texts += 1
            try:
                passed = compiled.matcher(max_tokens=2 * (len(tokens) - 1)).validate_tokens(tokens)
            except ValueError:
                passed = 0
            if passed < len(tokens):
                refused.append(f"{case.name}: {passed} of {len(tokens)} tokens")
        if len(requests) == arguments.schemas:
            break
    if arguments.only != "cost":
        print(f"{texts - len(refused)} of {texts} texts of {len(requests)} schemas pass", *refused, sep="\n")
    for budget in BUDGETS[1:] if arguments.only != "twice" else ():
        # Each run starts with empty caches, and a request counts with its best run.
        fitting = [(case, tokens) for case, tokens in requests if 2 * len(tokens) <= budget]
        times = {None: [], budget: []}
        for _ in range(RUNS):
            maskers = {it: mw.Masker(vocabulary, threads=1) for it in times}
            for it, runs in times.items():
                runs.append([request(maskers[it], case.schema, tokens, it) for case, tokens in fitting])
        ratios = []
        for part in (sum, lambda both: both[1]):
            plain, budgeted = (
                sum(min(map(part, it)) for it in zip(*runs, strict=True)) for runs in times.values()
            )
            ratios.append(f"{budgeted / plain:.2f}x of {plain / len(fitting) * 1e6:.0f} us")
        print(f"max_tokens={budget}: {len(fitting)} requests take {ratios[0]}, or {ratios[1]} less compiling")


if __name__ == "__main__":
    main()
