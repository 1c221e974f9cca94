"""A Python type accepts every output of its grammar."""

import random
from decimal import Decimal
from typing import Any, Literal
from uuid import UUID

import numpy as np
import pytest
from pydantic import BaseModel, Field, TypeAdapter

import maskwright as mw
from maskwright._schema import plain_schema
from maskwright._types import parse
from support.type_cases import CASES, WARNED, Tree, pairs

OUTPUTS = 100
STOP = 256


@pytest.fixture(scope="module")
def byte_masker() -> mw.Masker:
    return mw.Masker(mw.Vocabulary([*(bytes([byte]) for byte in range(256)), b"stop"], stop_token_ids=[STOP]))


def random_output(compiled: mw.CompiledGrammar, dice: random.Random) -> bytes:
    """Some walks keep to the lowest or highest digits, since bounds fail at their edges."""
    matcher, bitmask = compiled.matcher(max_tokens=dice.choice([50, 120])), mw.allocate_bitmask(1, STOP + 1)
    favourites = dice.choice([b"", b"0", b"9", b'"]}', b"0123456789", b" \\tn"])
    output = bytearray()
    while True:
        matcher.fill_bitmask(bitmask)
        allowed = np.flatnonzero(np.unpackbits(bitmask.view(np.uint8), bitorder="little")).tolist()
        liked = [byte for byte in favourites if byte in allowed]
        token = dice.choice(liked if liked and dice.random() < 0.7 else allowed)
        if token == STOP:
            return bytes(output)
        matcher.accept_token(token)
        output.append(token)


@pytest.mark.parametrize("name", CASES)
def test_random_outputs_are_accepted_by_the_type(byte_masker: mw.Masker, name: str) -> None:
    kind, usual = CASES[name]
    adapter, grammar = TypeAdapter(kind), mw.Grammar.json_schema(kind, whitespace="standard")
    assert grammar.warnings == []
    assert [text for text in usual if not grammar.accepts(text)] == []
    compiled, dice = byte_masker.compile(grammar), random.Random(name)
    outputs = [random_output(compiled, dice) for _ in range(OUTPUTS)]
    outputs += [grammar.sample(seed=seed) for seed in range(10)]
    for output in {*usual, *outputs}:
        adapter.validate_json(output)


@pytest.mark.parametrize("word", WARNED)
def test_what_cannot_be_enforced_is_named(word: str) -> None:
    kind: Any = WARNED[word]
    [warning] = mw.Grammar.json_schema(list[kind]).warnings
    assert word in warning


class Charge(BaseModel):
    kind: Literal["charge"]
    amount: Decimal = Field(alias="sum", strict=True)


class Reading(BaseModel):
    kind: Literal["reading"]
    amount: float = Field(alias="sum", strict=True)


@pytest.mark.parametrize(
    ("kind", "text", "expected"),
    [
        (Decimal, "1.123456789012345678", "Decimal('1.123456789012345678')"),
        (
            list[Decimal | None],
            "[12.50, 12.5, null, 3]",
            "[Decimal('12.50'), Decimal('12.5'), None, Decimal('3')]",
        ),
        (tuple[float, Decimal, str], '[1.50, 1.50, "1.50"]', "(1.5, Decimal('1.50'), '1.50')"),
        (dict[int, Decimal | str], '{"1": 0.10}', "{1: Decimal('0.10')}"),
        (tuple[Any, float | Decimal], "[[1.50], 1.50]", "([1.5], 1.5)"),
        (
            list[Reading | Charge],
            '[{"kind": "charge", "sum": 2.00}, {"kind": "reading", "sum": 2.00}]',
            "[Charge(kind='charge', amount=Decimal('2.00')), Reading(kind='reading', amount=2.0)]",
        ),
        (
            TypeAdapter(Tree),
            '{"value": 1.0, "children": [{"value": 2.50}]}',
            "Tree(value=Decimal('1.0'), children=[Tree(value=Decimal('2.50'), children=[])])",
        ),
    ],
)
def test_a_decimal_keeps_its_digits(kind: Any, text: str, expected: str) -> None:
    assert repr(parse(kind, text)) == expected


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("set of trimmed strings", '{"tags": ["a", "a "]}'),
        ("set of lowered strings", '["a", "A"]'),
        ("set of URLs", '["http://a.com", "http://a.com/"]'),
        ("set of URLs", '["http://a.com/b/../", "http://a.com/"]'),
        ("set of URLs", '["http://a.com:80/", "http://a.com/"]'),
        ("set of paths", '["a", "a/"]'),
        ("set of paths", '["a", "./a"]'),
        ("set of decimals", '[1, "1.0"]'),
        ("set of numbers and truths", "[0, false, 1]"),
        ("set of floats", "[9007199254740993, 9007199254740992]"),
        ("lowered keys", '{"a": 1, "A": 1}'),
        ("discriminator that reads a tag", '{"lives": 1}'),
        ("checked defaults", '{"count": 1}'),
    ],
)
def test_what_the_type_rejects_is_masked(name: str, text: str) -> None:
    kind = CASES[name][0]
    with pytest.raises(ValueError, match="validation error"):
        TypeAdapter(kind).validate_json(text)
    assert not mw.Grammar.json_schema(kind).accepts(text)


def test_a_uuid_in_a_counted_set_has_one_case() -> None:
    grammar = mw.Grammar.json_schema(pairs(UUID))
    one, other = str(UUID(int=10)), str(UUID(int=11))
    assert grammar.accepts(f'["{one}", "{other}"]') and not grammar.accepts(f'["{one}", "{one.upper()}"]')


def test_all_fields_leaves_out_a_default_that_cannot_be_written() -> None:
    class Form(BaseModel):
        name: str = None  # type: ignore[assignment]
        code: str = Field("", min_length=2)
        limit: float = float("inf")
        note: str | None = None
        tree: Tree = Tree(value=Decimal(1))

    assert plain_schema(Form, all_fields=True)["required"] == ["note", "tree"]
