"""Times the slowest step of short constraints whose counts, lookaheads or remainders multiply states.

Each engine meets each constraint once, on one thread, and a valid text is replayed. A step is one accept
and one fill, table building included. Times are the thread's CPU time.
"""

import argparse
import json
from time import thread_time

import numpy as np
from compare import print_table
from contenders import ENGINES, Compiler

from support import workloads

PROSE = (
    "The committee met on a rainy morning to review the budget and agreed to publish the plan " * 2 + "today"
)


def _regex(pattern: str, text: str = PROSE) -> tuple[str, str, str]:
    return "regex", pattern, text


def _schema(value: object, **schema: object) -> tuple[str, str, str]:
    return "json_schema", json.dumps(schema), json.dumps(value)


CASES = {
    "50 words in 500 characters": _schema(PROSE, type="string", pattern=r"^(\S+\s*){1,50}$", maxLength=500),
    "100 words, ambiguous": _regex(r"(\w+\s?){1,100}"),
    "20 lines, ambiguous": _regex(r"(.{1,80}\n?){1,20}"),
    "two nested counts": _regex(r"(\w{1,20}\W{0,3}){10,100}"),
    "two words to mention": _regex(r"(?=.*\bbudget\b)(?=.*\bplan\b).{1,280}"),
    "a word to avoid": _regex(r"(?!.*\bsorry\b).{1,280}"),
    "a text to avoid, within words too": _regex(r"((?!sorry).){1,280}"),
    "an unanchored digest": _schema("0f3a9c7e" * 8, type="string", pattern="[0-9a-f]{64}"),
    "a multiple of 4,096": _schema(4096 * 257, type="integer", multipleOf=4096),
    "S-expressions": (
        "lark",
        'start: item+\nitem: ATOM | "(" item* ")"\nATOM: /[^\\s()]+/\n%ignore /\\s+/',
        "(let ((width 80) (height (* 2 width))) (draw (box width height)))",
    ),
}


def replay(compiler: Compiler, kind: str, source: str, tokens: list[int]) -> np.ndarray:
    """The microseconds of the first mask, and of each step. Raises if the engine refuses anything."""
    times = [thread_time()]
    decoder = compiler(kind, source)()
    decoder.fill()
    times.append(thread_time())
    for token in tokens:
        if not decoder.accept(token):
            raise ValueError("a valid text is rejected")
        decoder.fill()
        times.append(thread_time())
    return np.diff(times) * 1e6


def measure(compiler: Compiler, kind: str, source: str, tokens: list[int]) -> str:
    try:
        first, *steps = replay(compiler, kind, source, tokens)
    except ValueError:
        return "refused"
    return f"{first:,.0f} / {max(steps):,.0f} / {np.mean(steps):,.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--engines", nargs="+", choices=ENGINES, default=["maskwright", "llguidance"])
    parser.add_argument("--vocabulary", choices=workloads.VOCABULARIES, default="llama3")
    arguments = parser.parse_args()
    encoding, stop = workloads.load_vocabulary(arguments.vocabulary)
    bitmask = np.zeros((1, -(-encoding.n_vocab // 32)), np.int32)
    engines = [ENGINES[name](encoding, stop, bitmask) for name in arguments.engines]
    rows = (
        [name, *(measure(engine, kind, source, encoding.encode_ordinary(text)) for engine in engines)]
        for name, (kind, source, text) in CASES.items()
    )
    print_table("Microseconds: first mask / slowest step / mean step", ["", *arguments.engines], rows)


if __name__ == "__main__":
    main()
