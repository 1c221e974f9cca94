"""Random outputs of a grammar."""

import json
import re
from datetime import timedelta
from typing import Annotated

import jsonschema
import pytest
from pydantic import Field, TypeAdapter

import maskwright as mw

STRING = {"type": "string"}


@pytest.mark.parametrize(
    "pattern", [r"\d{3}-\d{4}", r"(?=.*\d)[a-z\d]{8,64}", r".*", r"[α-ω]+ \w+", r"(?s:.){3}"]
)
def test_samples_are_short_and_readable(pattern):
    samples = {mw.Grammar.regex(pattern).sample(seed=seed) for seed in range(20)}
    assert len(samples) > 10
    assert all(re.fullmatch(pattern, text) and text.isprintable() and len(text) < 40 for text in samples)


def test_samples_have_spaces_only_where_a_reader_expects_them():
    query = mw.Grammar.lark('start: "GET" "NOT"~2 NAME "." NAME "," /"[^"]*"/\nNAME: /[a-z]+/\n%ignore " "')
    for seed in range(10):
        assert re.fullmatch(r'GET NOT NOT [a-z]+\.[a-z]+, "[a-z]*"', query.sample(seed=seed))
    moment = mw.Grammar.json_schema(STRING | {"format": "date-time"})
    assert all(moment.sample(seed=seed)[11] == "T" for seed in range(10))


@pytest.mark.parametrize("names", [{}, {"propertyNames": {"enum": ["next", "long name", "a"]}}])
def test_a_minimum_of_keys_is_not_filled_by_recursion(names):
    properties = {"next": {"$ref": "#"}, "long name": {"const": "a long text, which is dear"}}
    schema = {"type": "object", "properties": properties, "minProperties": 2, **names}
    for seed in range(30):
        jsonschema.validate(json.loads(mw.Grammar.json_schema(schema).sample(seed=seed)), schema)


def test_distinct_items_are_found_where_draws_repeat():
    step = Annotated[timedelta, Field(gt=timedelta(0), le=timedelta(days=1))]
    grammar = mw.Grammar.json_schema(Annotated[set[step], Field(min_length=12)])
    for seed in range(3):
        text = grammar.sample(seed=seed)
        assert grammar.accepts(text) and len(TypeAdapter(list[step]).validate_json(text)) >= 12
