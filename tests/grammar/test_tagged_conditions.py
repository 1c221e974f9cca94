"""Hundreds of conditions on one key compile under the default limits, however they are written."""

import functools
import itertools
import json

import jsonschema
import pytest

import maskwright as mw


def needs(tag):
    return {"properties": {f"id_{tag}": {"type": "string"}}, "required": [f"id_{tag}"]}


def has(*tags, **keywords):
    return {"properties": {"type": {"const": tags[0]} if len(tags) == 1 else {"enum": [*tags]}}, **keywords}


def each(condition):
    return lambda tags: {"allOf": [condition(tag) for tag in tags]}


def chain(tags):
    link = lambda rest, tag: {"if": has(tag), "then": needs(tag), "else": rest}  # noqa: E731
    return functools.reduce(link, tags, True)


def referenced(tags):
    cases = {str(tag): {"type": "object", "if": has(tag), "then": needs(tag)} for tag in tags}
    return {"allOf": [{"$ref": f"#/$defs/{name}"} for name in cases], "$defs": cases}


WAYS = {
    "plain": (600, each(lambda tag: {"if": has(tag), "then": needs(tag)})),
    "tag required": (600, each(lambda tag: {"if": has(tag, required=["type"]), "then": needs(tag)})),
    "two tags each": (300, each(lambda tag: {"if": has(tag, f"{tag}b"), "then": needs(tag)})),
    "implication": (300, each(lambda tag: {"anyOf": [{"not": has(tag)}, needs(tag)]})),
    "else": (
        100,
        each(lambda tag: {"if": has(tag), "then": needs(tag), "else": {"properties": {f"id_{tag}": False}}}),
    ),
    "referenced": (300, referenced),
    "chain": (120, chain),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("tag_is", ["listed", "a number", "free"])
def test_many_conditions_on_a_tag(way, tag_is):
    count, conditions = WAYS[way]
    tags = [index if tag_is == "a number" else f"kind{index}" for index in range(count)]
    own = {"properties": {"type": {}}} if tag_is == "free" else has(*tags, "other", required=["type"])
    schema = {"type": "object", **own, **conditions(tags)}
    grammar, validator = mw.Grammar.json_schema(schema), jsonschema.Draft202012Validator(schema)
    heads = [{}, {"type": tags[7]}, {"type": "other"}, {"type": None}]
    tails = [{}, {f"id_{tags[7]}": "x"}, {f"id_{tags[7]}": 1}]
    values = [head | tail for head, tail in itertools.product(heads, tails)]
    assert [grammar.accepts(json.dumps(it)) for it in values] == [*map(validator.is_valid, values)]
    assert grammar.accepts(json.dumps(heads[1] | tails[1]))
