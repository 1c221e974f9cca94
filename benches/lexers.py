"""How many random outputs of a Lark grammar Lark's own parsers read, with and without `longest_match`.

python benches/lexers.py GRAMMAR.lark ... [--count 500] [--source walks] [--parsers lalr earley]

Outputs come from `Grammar.sample`, or from random walks under the masks of a byte vocabulary.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from random import Random

import lark
import numpy as np

import maskwright as mw

MODES = {"Earley, basic lexer": ("earley", "basic"), "LALR, contextual lexer": ("lalr", "contextual")}
WALK_TOKENS = 60


def walks(grammar: mw.Grammar, source: str, count: int) -> Iterator[str]:
    """Tokens are bytes and the grammar's own words, so that keywords come up. A budget ends each walk."""
    words = sorted({word.encode() for word in source.split('"') if word.isalpha() and len(word) > 1})
    tokens = [bytes([byte]) for byte in range(256)] + words + [b""]
    stop = len(tokens) - 1
    compiled = mw.Masker(mw.Vocabulary(tokens, stop_token_ids=[stop]), threads=1).compile(grammar)
    weights = np.array([1.0 if token.isascii() else 0.02 for token in tokens])
    weights[ord(" ")], weights[list(b"/-")] = 15, 0.2
    bitmask, random = mw.allocate_bitmask(1, len(tokens)), Random(0)
    for _ in range(count):
        matcher, output = compiled.matcher(max_tokens=WALK_TOKENS), b""
        while not matcher.is_finished:
            matcher.fill_bitmask(bitmask)
            allowed = np.flatnonzero(np.unpackbits(bitmask.view(np.uint8), bitorder="little"))
            [token] = random.choices(allowed.tolist(), weights[allowed].tolist())
            matcher.accept_token(token)
            output += tokens[token]
        yield output.decode()


def reads(parser: lark.Lark, text: str) -> bool:
    try:
        parser.parse(text)
    except lark.UnexpectedInput:
        return False
    return True


def main() -> None:
    flags = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    flags.add_argument("grammars", nargs="+", type=Path)
    flags.add_argument("--count", type=int, default=500)
    flags.add_argument("--source", choices=("samples", "walks"), default="samples")
    flags.add_argument("--parsers", nargs="+", choices=("lalr", "earley"), default=["lalr"])
    arguments = flags.parse_args()
    for path in arguments.grammars:
        source, outputs = path.read_text("utf-8"), {}
        for longest_match in (True, False):
            grammar = mw.Grammar.lark(source, longest_match=longest_match)
            samples = (grammar.sample(seed=seed) for seed in range(arguments.count))
            is_walked = arguments.source == "walks"
            outputs[longest_match] = list(walks(grammar, source, arguments.count) if is_walked else samples)
        for mode, (algorithm, lexer) in MODES.items():
            if algorithm not in arguments.parsers:
                continue
            try:
                parser = lark.Lark(source, parser=algorithm, lexer=lexer)
            except lark.GrammarError:
                print(f"{path.name:12}{mode:24}Lark cannot build this parser")
                continue
            shares = [np.mean([reads(parser, text) for text in texts]) for texts in outputs.values()]
            print(f"{path.name:12}{mode:24}{shares[0]:7.1%} with longest_match{shares[1]:7.1%} without")


if __name__ == "__main__":
    main()
