"""Seeded random schemas, values and walks under the masks, judged by the `jsonschema` package.

MASKWRIGHT_WALKS sets how many schemas each test takes (default 100).
"""

import contextlib
import functools
import json
import os
import re
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from random import Random
from typing import Any

import jsonschema
import numpy as np
import pytest

import maskwright as mw
from support import workloads

COUNT = int(os.environ.get("MASKWRIGHT_WALKS", 100))
KEYS = ["a", "b", "ab", "c"]
SCALARS = [None, True, False, 0, 1, 2, 3, -1, 1.5, "", "a", "b", "ab", "abc"]
PATTERNS = ["^a", "b$", "^[ab]$", "c", "^.{2}$"]
TYPES = ["null", "boolean", "integer", "number", "string", "array", "object", "array", "object"]


def random_value(random: Random, depth: int = 2) -> Any:
    kind = random.randrange(5) if depth else 0
    if kind < 2:
        return random.choice(SCALARS)
    if kind == 2:
        return [random_value(random, depth - 1) for _ in range(random.randrange(4))]
    return {key: random_value(random, depth - 1) for key in random.sample([*KEYS, "d"], random.randrange(4))}


def random_schema(random: Random, depth: int = 3, descended: bool = False) -> Any:
    """Only a schema that has `descended` into the value may refer to the root."""
    if random.random() < 0.08:
        return {"$ref": "#"} if descended and random.random() < 0.6 else random.random() < 0.6

    def same() -> Any:
        return random_schema(random, depth - 1, descended)

    def inner() -> Any:
        return random_schema(random, depth - 1, True)

    def keys() -> list[str]:
        return random.sample(KEYS, random.randint(1, 2))

    def bound(noun: str) -> dict[str, int]:
        return {random.choice(["min", "max"]) + noun: random.randrange(4)}

    makers = [
        lambda: {"type": random.choice(TYPES)},
        lambda: {"type": random.sample(TYPES[:7], 2)},
        lambda: {"enum": [random_value(random, 1) for _ in range(3)]},
        lambda: {"const": random_value(random)},
        lambda: {random.choice(["minimum", "maximum", "exclusiveMinimum"]): random.choice([0, 1, 1.5])},
        lambda: {"multipleOf": random.choice([2, 3, 0.5])},
        lambda: {"pattern": random.choice(PATTERNS)},
        lambda: bound(random.choice(["Length", "Items", "Properties"])),
        lambda: {"required": keys()},
        lambda: {"dependentRequired": {random.choice(KEYS): keys()}},
    ]
    if depth:
        makers += [
            lambda: {"properties": {key: inner() for key in keys()}},
            lambda: {"properties": {key: inner() for key in keys()}, "additionalProperties": inner()},
            lambda: {"patternProperties": {pattern: inner() for pattern in random.sample(PATTERNS, 2)}},
            lambda: {"propertyNames": random_schema(random, 1)},
            lambda: {"items": inner()},
            lambda: {"prefixItems": [inner(), inner()]},
            lambda: {"contains": inner()} | (bound("Contains") if random.random() < 0.5 else {}),
            lambda: {
                "items": random_schema(random, 0) if random.random() < 0.5 else {"type": "string"},
                "uniqueItems": True,
            },
            lambda: {random.choice(["unevaluatedItems", "unevaluatedProperties"]): inner()},
            lambda: {"dependentSchemas": {random.choice(KEYS): same()}},
            lambda: {"if": same(), "then": same(), "else": same()},
            lambda: {"allOf": [same(), same()]},
            lambda: {"anyOf": [same(), same()]},
            lambda: {"oneOf": [same() for _ in range(random.randint(2, 3))]},
            lambda: {"not": same()},
            lambda: {"not": same()},
        ]
    return {
        key: value for make in random.sample(makers, random.randint(1, 3)) for key, value in make().items()
    }


class Written(float):
    """A double that remembers the decimal it was read from."""

    def __init__(self, text: str) -> None:
        self.text = text

    def __repr__(self) -> str:
        return self.text


def decimal_multiple(validator: Any, step: Any, instance: Any, _: Any) -> Iterator[Exception]:
    """`jsonschema` divides doubles, and so finds that 0.3 is no multiple of 0.1."""
    if validator.is_type(instance, "number") and Fraction(repr(instance)) % Fraction(repr(step)):
        yield jsonschema.ValidationError(f"{instance} is not a multiple of {step}")


@functools.cache
def exact(draft: Any) -> Any:
    return jsonschema.validators.extend(draft, {"multipleOf": decimal_multiple})


def validator_of(schema: Any) -> Any:
    draft = jsonschema.validators.validator_for(schema)
    if isinstance(schema, dict):
        schema = {key: value for key, value in schema.items() if key != "$schema"}
    return exact(draft)(schema, format_checker=jsonschema.Draft202012Validator.FORMAT_CHECKER)


def walk(compiled: mw.CompiledGrammar, random: Random) -> str:
    """Takes allowed tokens at random. Past a point, a token budget steers them to an end."""
    vocabulary, tokens = compiled.vocabulary, []
    matcher, bitmask = compiled.matcher(), mw.allocate_bitmask(1, vocabulary.size)
    # ASCII letters and JSON's signs are favoured; whitespace and other characters stay rare.
    weights = np.array([0.02 if token > 127 or token <= 32 else 1.0 for token in range(vocabulary.size)])
    weights[list(b'",]}abc')] = [30, 8, 5, 5, 20, 20, 10]
    weights[list(vocabulary.stop_token_ids)] = 20
    while not matcher.is_finished:
        if len(tokens) == 400:
            matcher = steered(compiled, tokens)
        matcher.fill_bitmask(bitmask)
        allowed = np.flatnonzero(np.unpackbits(bitmask.view(np.uint8), bitorder="little"))
        assert len(allowed), f"a dead end after {b''.join(map(vocabulary.token_bytes, tokens))!r}"
        tokens += random.choices(allowed.tolist(), weights[allowed].tolist())
        assert matcher.accept_token(tokens[-1])
    return b"".join(map(vocabulary.token_bytes, tokens[:-1])).decode()


def steered(compiled: mw.CompiledGrammar, tokens: list[int]) -> mw.Matcher:
    """A matcher after `tokens`, with a budget that is not much more than it needs."""
    for budget in (len(tokens) << doublings for doublings in range(1, 10)):
        try:
            matcher = compiled.matcher(max_tokens=budget)
        except ValueError:
            continue
        if all(map(matcher.accept_token, tokens)):
            return matcher
    pytest.fail(f"no way to finish {b''.join(map(compiled.vocabulary.token_bytes, tokens))!r}")


@pytest.mark.parametrize("seed", range(COUNT))
def test_composed_schema(seed: int, toy_masker: mw.Masker) -> None:
    random = Random(seed)
    schema = random_schema(random)
    validator, values = validator_of(schema), [random_value(random) for _ in range(150)] + SCALARS
    try:
        grammar = mw.Grammar.json_schema(schema, key_order="any")
    except (mw.UnsupportedError, mw.LimitError) as error:
        assert isinstance(error, mw.LimitError) or "uniqueItems" in str(error), schema
        if isinstance(error, mw.UnsupportedError):
            lenient = mw.Grammar.json_schema(schema, key_order="any", lenient=True)
            assert all(lenient.accepts(json.dumps(it)) for it in filter(validator.is_valid, values)), schema
        return
    except mw.GrammarError:
        assert not any(map(validator.is_valid, values)), schema
        return
    has_one_spelling = "uniqueItems" in json.dumps(schema)
    for value in values:
        text = json.dumps(value)
        # Unique items may have their keys in another order, or be left out with a warning.
        may_miss = has_one_spelling and ("{" in text or any("uniqueItems" in it for it in grammar.warnings))
        assert grammar.accepts(text) in (validator.is_valid(value), *[False] * may_miss), (schema, value)
    assert validator.is_valid(json.loads(grammar.sample(seed=seed), parse_float=Written)), schema
    for variant in (grammar, mw.Grammar.json_schema(schema, whitespace="compact")):
        compiled = toy_masker.compile(variant)
        for text in (walk(compiled, random) for _ in range(4)):
            assert validator.is_valid(json.loads(text, parse_float=Written)), (schema, text)


@pytest.mark.parametrize("seed", range(COUNT // 2))
def test_unique_items_of_any_schema(seed: int, toy_masker: mw.Masker) -> None:
    random = Random(seed)
    items = {"allOf": [random_schema(random, 2), {"type": ["array", "object"]}]}
    schema = {"type": "array", "items": items, "uniqueItems": True}
    validator = validator_of(schema)
    try:
        grammar = mw.Grammar.json_schema(schema)
    except (mw.UnsupportedError, mw.LimitError):
        return
    # Each text spells its value in another way, so a pair of them must not pass as two values.
    for value in (random_value(random) for _ in range(60)):
        plain = json.dumps(value)
        turned = json.dumps(json.loads(plain, object_pairs_hook=lambda pairs: dict(reversed(pairs))))
        for other in (plain, turned, plain.replace(" ", ""), plain.replace("1", "1.0")):
            text = f"[{plain}, {other}]"
            with contextlib.suppress(json.JSONDecodeError):
                assert not grammar.accepts(text) or validator.is_valid(json.loads(text)), (schema, text)
    for text in (walk(toy_masker.compile(grammar), random), grammar.sample(seed=seed)):
        assert validator.is_valid(json.loads(text, parse_float=Written)), (schema, text)


def test_corpus_schemas(corpora: Path, toy_masker: mw.Masker) -> None:
    cases, judged = workloads.load_cases(corpora / "maskbench.tar.xz", COUNT), 0
    for seed, case in enumerate(cases):
        try:
            grammar = mw.Grammar.json_schema(case.schema, key_order="any" if seed % 2 else "schema")
        except (mw.UnsupportedError, mw.LimitError):
            continue
        text = walk(toy_masker.compile(grammar), Random(seed))
        try:
            errors = [
                error.message
                for error in validator_of(case.schema).iter_errors(json.loads(text, parse_float=Written))
            ]
        except re.error:  # Python cannot read every ECMA-262 pattern.
            continue
        assert errors == [], (case.name, text)
        judged += 1
    assert judged >= 0.95 * len(cases)
