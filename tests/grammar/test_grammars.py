"""GBNF and Lark: model-labelled cases, and other parsers as the judges of the same texts."""

import itertools
import json
from collections.abc import Callable
from pathlib import Path
from random import Random
from typing import Any

import pytest

import maskwright as mw

HERE = Path(__file__).parents[1]
SAMPLES = HERE.parent / "benches" / "grammars"
CASES = [json.loads(line) for line in (HERE / "data" / "grammar_cases.jsonl").read_text("utf-8").splitlines()]

Judge = Callable[[str], bool]


def cases_with(field: str) -> pytest.MarkDecorator:
    return pytest.mark.parametrize("case", [pytest.param(c, id=c["id"]) for c in CASES if field in c])


def read(kind: str, text: str, **options: Any) -> mw.Grammar:
    return mw.Grammar.gbnf(text) if kind == "gbnf" else mw.Grammar.lark(text, **options)


def lark_judge(grammar: str) -> Judge:
    lark = pytest.importorskip("lark")
    parser = lark.Lark(grammar, parser="earley", lexer="dynamic_complete", ambiguity="forest")

    def accepts(text: str) -> bool:
        try:
            parser.parse(text)
        except lark.UnexpectedInput:
            return False
        return True

    return accepts


def xgrammar_judge(grammar: str) -> Judge:
    xgrammar = pytest.importorskip("xgrammar")
    compiled = xgrammar.GrammarCompiler(xgrammar.TokenizerInfo([]), max_threads=1).compile_grammar(grammar)

    def accepts(text: str) -> bool:
        matcher = xgrammar.GrammarMatcher(compiled, terminate_without_stop_token=True)
        return bool(matcher.accept_string(text) and matcher.is_terminated())

    return accepts


def llguidance_judge(grammar: str) -> Judge:
    llguidance = pytest.importorskip("llguidance")
    tokenizer = llguidance.LLTokenizer("byte")

    def accepts(text: str) -> bool:
        matcher = llguidance.LLMatcher(tokenizer, grammar, log_level=0)
        assert not matcher.is_error(), matcher.get_error()
        return bool(matcher.consume_tokens(list(text.encode())) and matcher.is_accepting())

    return accepts


JUDGES = {"lark": lark_judge, "xgrammar": xgrammar_judge, "llguidance": llguidance_judge}


def check_verdicts(accepts: Judge, case: dict[str, Any]) -> None:
    assert [text for text in case["accept"] + case["reject"] if accepts(text)] == case["accept"]


@cases_with("accept")
def test_verdicts(case: dict[str, Any]) -> None:
    check_verdicts(read(case["kind"], case["text"], **case.get("options", {})).accepts, case)


@cases_with("peer")
def test_a_peer_gives_the_same_verdicts(case: dict[str, Any]) -> None:
    check_verdicts(JUDGES[case["peer"]](case["text"]), case)


@cases_with("error")
def test_errors_name_the_place_and_the_cause(case: dict[str, Any]) -> None:
    with pytest.raises(mw.GrammarError) as caught:
        read(case["kind"], case["text"], **case.get("options", {}))
    assert type(caught.value).__name__ == case["error"]
    assert case["says"] in str(caught.value)
    if "at" in case:
        assert str(caught.value).startswith("line {}, column {}: ".format(*case["at"]))


@pytest.mark.parametrize("name", ["json", "sql", "program"])
@pytest.mark.parametrize(("kind", "peer"), [("gbnf", "xgrammar"), ("lark", "lark")])
def test_samples_and_their_mutations(name: str, kind: str, peer: str) -> None:
    source = (SAMPLES / f"{name}.{kind}").read_text("utf-8")
    sample = (SAMPLES / f"{name}.txt").read_text("utf-8")
    grammar = read(kind, source, longest_match=False)
    assert grammar.accepts(sample) and read(kind, source).accepts(sample)
    judge, random = JUDGES[peer](source), Random(0)
    for _ in range(4):
        at = random.randrange(len(sample))
        text = sample[:at] + random.choice('(", a') + sample[at + 1 :]
        assert grammar.accepts(text) == judge(text), text


def random_lark(random: Random) -> str:
    def item(depth: int) -> str:
        if depth and random.random() < 0.5:
            return random.choice(["({})", "[{}]", "({})*", "({})+", "({})~1..2"]).format(options(depth - 1))
        return random.choice(['"a"', '"b"', '"ab"', "/b+/", "T", "x", "y", "start", "twice{x}", "twice{T}"])

    def options(depth: int) -> str:
        sequences = (" ".join(item(depth) for _ in range(random.randint(1, 2))) for _ in range(2))
        return " | ".join(sequences)

    rules = "".join(
        f'{name}: {options(1)} | "{end}"\n' for name, end in [("start", "bb"), ("x", "ba"), ("y", "aa")]
    )
    return rules + 'twice{z}: z z\nT: "a"+ "b"?\n' + random.choice(["", '%ignore " "\n'])


def test_random_lark_grammars_agree_with_lark() -> None:
    lark = pytest.importorskip("lark")
    random, compared = Random(0), 0
    texts = ["".join(letters) for size in range(5) for letters in itertools.product("ab ", repeat=size)]
    for _ in range(25):
        source = random_lark(random)
        try:
            judge = lark_judge(source)
        except lark.GrammarError:  # It refuses alternatives that expand to the same sequence.
            continue
        grammar = mw.Grammar.lark(source, longest_match=False)
        assert list(filter(grammar.accepts, texts)) == list(filter(judge, texts)), source
        compared += 1
    assert compared >= 10
