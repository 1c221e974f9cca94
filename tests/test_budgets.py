"""Token budgets under a random sampler. MASKWRIGHT_BUDGET_SCHEMAS=1000 gives the full run."""

import functools
import json
import os
import random
import re
from pathlib import Path
from typing import Any

import jsonschema
import numpy as np
import pytest
import workloads

import maskwright as mw

COUNT = int(os.environ.get("MASKWRIGHT_BUDGET_SCHEMAS", "25"))


@pytest.fixture(scope="module")
def cases(corpora: Path) -> list[workloads.Case]:
    return workloads.load_cases(corpora / "maskbench.tar.xz", COUNT + COUNT // 10)


def compile_all(masker: mw.Masker, cases: list[workloads.Case]) -> Any:
    """Leaves out the few schemas that are refused; other tests count those."""
    compiled = 0
    for case in cases:
        try:
            grammar = masker.compile(mw.Grammar.json_schema(case.schema))
        except mw.GrammarError:
            continue
        compiled += 1
        yield case, grammar
    assert compiled >= COUNT


def smallest_budget(compiled: mw.CompiledGrammar) -> int:
    def fits(budget: int) -> bool:
        try:
            compiled.matcher(max_tokens=budget)
        except ValueError:
            return False
        return True

    low, high = 0, 1
    while not fits(high):
        low, high = high, 2 * high
        assert high < 1 << 24, "no budget is accepted"
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if fits(middle) else (middle, high)
    return high


def sample_uniformly(compiled: mw.CompiledGrammar, budget: int, chance: random.Random) -> bytes:
    matcher, vocabulary = compiled.matcher(max_tokens=budget), compiled.vocabulary
    bitmask, output = mw.allocate_bitmask(1, vocabulary.size), b""
    for _ in range(budget):
        matcher.fill_bitmask(bitmask)
        allowed = np.flatnonzero(np.unpackbits(bitmask.view(np.uint8), bitorder="little").view(bool))
        assert len(allowed), f"dead end after {output!r}"
        token = int(allowed[chance.randrange(len(allowed))])
        assert matcher.accept_token(token), f"token {token} is in the mask but refused after {output!r}"
        if matcher.is_finished:
            return output
        output += vocabulary.token_bytes(token)
    raise AssertionError(f"unfinished: {output!r}")


def validate(schema: Any, output: bytes) -> None:
    document = json.loads(output.decode())
    try:
        errors = list(jsonschema.validators.validator_for(schema)(schema).iter_errors(document))
    except re.error:
        return  # An ECMA-262 pattern that Python cannot read.
    assert not errors, f"{output!r}: {errors[0].message}"


def test_random_sampler_ends_validly_in_tight_budgets(llama3_masker: mw.Masker, cases: Any) -> None:
    failures = []
    for case, compiled in compile_all(llama3_masker, cases):
        chance, least = random.Random(case.name), smallest_budget(compiled)
        for budget in (least, least + chance.randint(1, 8), least + chance.randint(9, 60)):
            try:
                validate(case.schema, sample_uniformly(compiled, budget, chance))
            except (AssertionError, ValueError) as error:
                failures.append(f"{case.name}, budget {budget}: {error}")
    assert not failures, "\n".join(failures)


def any_order(**keywords: Any) -> mw.Grammar:
    return mw.Grammar.json_schema(keywords, key_order="any")


def tools(format: str) -> mw.Grammar:
    parameters = {"properties": {"city": {"type": "string", "minLength": 3}}, "required": ["city"]}
    declared = [{"name": "weather", "parameters": parameters}, {"name": "weather_now"}]
    return mw.Grammar.tools(declared, format=format, tool_choice="required")


OTHER_KINDS = {
    "regex": lambda: mw.Grammar.regex(r"(\w+ ){3,}[🦀é]{2}\d{4}"),
    "nesting": lambda: mw.Grammar.gbnf('root ::= "(" root* ")" | "[" root "," root "]" | [a-z]+ "!"'),
    "left_recursion": lambda: mw.Grammar.lark('start: start "+" start | "(" start ")" | /[0-9]+/'),
    "blocks": lambda: mw.Grammar.text() + mw.Grammar.literal("Answer:") + mw.Grammar.json_object(),
    "unique_strings": lambda: any_order(type="array", items={"type": "string"}, uniqueItems=True, minItems=4),
    "unique_integers": lambda: any_order(
        type="array", items={"type": "integer"}, uniqueItems=True, minItems=30
    ),
    "distinct_keys": lambda: any_order(type="object", minProperties=3, required=["a", "b"]),
    "long_string": lambda: any_order(type="string", minLength=30, maxLength=40),
    **{format: functools.partial(tools, format) for format in ("hermes", "qwen3_xml", "llama3")},
}


@pytest.mark.parametrize("kind", OTHER_KINDS)
def test_other_kinds_of_grammar(llama3_masker: mw.Masker, kind: str) -> None:
    grammar = OTHER_KINDS[kind]()
    compiled, chance = llama3_masker.compile(grammar), random.Random(kind)
    least = smallest_budget(compiled)
    for spare in (0, 1, 2, 5, 12, 30):
        assert grammar.accepts(sample_uniformly(compiled, least + spare, chance))


def test_twice_a_valid_output_is_never_refused(llama3_masker: mw.Masker, llama3: Any, cases: Any) -> None:
    refused = []
    for case, compiled in compile_all(llama3_masker, cases):
        for text in case.valid:
            compact = json.dumps(json.loads(text), ensure_ascii=False, separators=(",", ":"))
            tokens = [*llama3[0].encode_ordinary(compact), llama3[1][0]]
            is_output = compiled.matcher().validate_tokens(tokens) == len(tokens)
            if is_output and (least := smallest_budget(compiled)) > 2 * (len(tokens) - 1):
                refused.append(f"{case.name}: needs {least}, but {compact!r} has {len(tokens) - 1} tokens")
    assert not refused, "\n".join(refused)
