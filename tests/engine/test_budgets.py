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

import maskwright as mw
from support import budget_walks, workloads
from support.masks import allowed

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


def test_composed_features_finish_in_every_budget(llama3_masker: mw.Masker) -> None:
    small, real = budget_walks.run(600), budget_walks.run(60, llama3_masker)
    assert small["binding"] > 300 and small["with tools"] > 20 and real["binding"] > 20
    assert small["grammars past a limit"] == real["grammars past a limit"] == 0


def unique(items: Any, least: int) -> Any:
    return {"type": "array", "items": items, "uniqueItems": True, "minItems": least}


def string(**keywords: Any) -> Any:
    return {"type": "string", **keywords}


PROSE = "The committee met on a rainy morning to review the budget and agreed to publish its plan. "
OWING = {
    "properties": (
        {"type": "object", "additionalProperties": string(), "minProperties": 4},
        dict.fromkeys("abcd", "x"),
    ),
    "uuids": (
        unique(string(format="uuid"), 3),
        [f"{digit}23e4567-e89b-12d3-a456-426614174000" for digit in "123"],
    ),
    "short_strings": (unique(string(maxLength=2), 6), list("abcdef")),
    "long_strings": (unique(string(minLength=60), 10), [PROSE[start:] for start in range(10)]),
    "long_string": (string(minLength=5000), PROSE * 56),
    "labels": (
        unique({"enum": [f"label {it}" for it in range(2000)]}, 50),
        [f"label {it}" for it in range(50)],
    ),
    "words": (string(pattern=r"^(\S+\s+){99,299}\S+$", maxLength=3000), (PROSE * 7).strip()),
    "chinese": (string(pattern="^[\u4e00-\u9fff]{20}$"), "我们今天在这里讨论中国经济发展的问题和方"),
    "mentions": (string(pattern=r"^(?=.*budget)(?=.*plan)(?=.*rainy)(?=.*review).{1,280}$"), PROSE * 2),
}


@pytest.mark.parametrize("name", OWING)
@pytest.mark.parametrize("indent", [None, 2])
def test_a_valid_text_passes_under_twice_its_tokens(llama3_masker, llama3, name, indent):
    schema, value = OWING[name]
    tokens = llama3[0].encode_ordinary(json.dumps(value, indent=indent, ensure_ascii=False))
    matcher = llama3_masker.compile(mw.Grammar.json_schema(schema)).matcher(max_tokens=2 * len(tokens))
    assert matcher.validate_tokens([*tokens, llama3[1][0]]) == len(tokens) + 1


def test_keys_that_are_taken_leave_a_way_to_finish(llama3_masker, llama3):
    compiled = llama3_masker.compile(mw.Grammar.json_schema(OWING["properties"][0]))
    tokens, least = llama3[0].encode_ordinary('{"":""," ":"","a":"","b":""}'), smallest_budget(compiled)
    for budget in range(least, least + 6):
        matcher, taken = compiled.matcher(max_tokens=budget), 0
        while not matcher.is_finished:
            mask = allowed(matcher, compiled.vocabulary)
            wanted = [token for token in tokens[taken : taken + 1] if token in mask]
            assert matcher.accept_token(min(wanted or mask))
            taken += 1
        assert taken <= budget


def test_a_mask_too_costly_to_judge_still_leads_to_the_end():
    """Each token but 0 leads to a number whose last digits take a search."""
    vocabulary = mw.Vocabulary([*(str(it).encode() for it in range(1000)), b"<stop>"], stop_token_ids=[1000])
    grammar = mw.Grammar.json_schema({"type": "integer", "multipleOf": 9973})
    matchers = [
        mw.Masker(vocabulary, limits=limits).compile(grammar).matcher(max_tokens=5)
        for limits in (None, mw.Limits(mask_work=200_000))
    ]
    assert len(allowed(matchers[0], vocabulary)) > 900 and allowed(matchers[1], vocabulary) == {0}
    assert matchers[1].accept_token(0) and matchers[1].accept_token(1000) and matchers[1].budget_was_binding
