"""No key is lost to its order and none is written twice, in objects and among unique items."""

import itertools
import json

import jsonschema
import pytest

import maskwright as mw

DIGIT = {"enum": [1, 2]}


def closed(keys, required="", **values):
    properties = {key: values.get(key, DIGIT) for key in keys}
    return {
        "type": "object",
        "properties": properties,
        "required": [*required],
        "additionalProperties": False,
    }


def unique(items, **keywords):
    return {"type": "array", "items": items, "uniqueItems": True, **keywords}


def orders(keys):
    return [order for size in range(len(keys) + 1) for order in itertools.permutations(keys, size)]


def is_in_order(order, keys, required):
    """Each key comes after the required ones that are declared before it."""
    return all(
        earlier in order[:place]
        for place, key in enumerate(order)
        for earlier in keys[: keys.index(key)]
        if earlier in required
    )


@pytest.mark.parametrize("required", ["", "a", "bd", "abcd"])
@pytest.mark.parametrize("key_order", ["schema", "any"])
@pytest.mark.parametrize("place", ["closed", "open", "closed item", "open item"])
def test_a_skipped_key_may_come_at_any_later_place(required, key_order, place):
    schema = closed("abcd", required) | {"additionalProperties": "open" in place}
    grammar = mw.Grammar.json_schema(unique(schema) if "item" in place else schema, key_order=key_order)
    for order in orders("abcd"):
        value = dict.fromkeys(order, 1)
        expected = set(required) <= set(order) and (
            key_order == "any" or is_in_order(order, "abcd", required)
        )
        assert grammar.accepts(json.dumps([value] if "item" in place else value)) == expected, order


@pytest.mark.parametrize(
    "condition",
    [
        {"dependentRequired": {"c": ["b"]}},
        {"if": {"required": ["c"]}, "then": {"required": ["b"]}},
        {"anyOf": [{"required": ["b"]}, {"not": {"required": ["c"]}}]},
    ],
)
@pytest.mark.parametrize("is_item", [False, True])
def test_a_key_that_only_some_cases_require_may_come_later(condition, is_item):
    schema = closed("abcd", "ad") | condition
    grammar = mw.Grammar.json_schema(unique(schema) if is_item else schema)
    validator = jsonschema.Draft202012Validator(schema)
    for order in orders("abcd"):
        value = dict.fromkeys(order, 1)
        expected = validator.is_valid(value) and is_in_order(order, "abcd", "ad")
        assert grammar.accepts(json.dumps([value] if is_item else value)) == expected, order


def test_each_kind_of_a_union_keeps_its_own_order():
    grammar = mw.Grammar.json_schema({"anyOf": [closed("abx", "abx"), closed("aby", "y")]})
    assert grammar.accepts('{"b": 1, "a": 1, "y": 1}') and not grammar.accepts('{"b": 1, "a": 1, "x": 1}')


def test_a_skipped_key_may_follow_hundreds():
    keys = [f"k{index}" for index in range(200)]
    grammar = mw.Grammar.json_schema(closed(keys, keys[::2]))
    order = [*keys[:3], *keys[4:101], *keys[102:], "k101", "k3"]
    text = json.dumps(dict.fromkeys(order, 1))
    assert grammar.accepts(text)
    assert not any(
        grammar.accepts(f'{text[:-1]}, "{key}": 1}}') for key in ("k0", "k3", "k70", "k101", "k199")
    )


@pytest.mark.parametrize(
    "schema",
    [
        True,
        dict[str, int],
        {"properties": {"id": {}}},
        {"patternProperties": {"^[a-zé]": {"type": "integer"}}, "additionalProperties": False},
    ],
)
def test_no_key_is_written_twice(schema):
    grammar = mw.Grammar.json_schema(schema)
    assert grammar.accepts('{"é": 1, "a": 2, "aa": 3}')
    for repeated in ('"a"', '"é"', r'"\u0061"', r'"\u00e9"'):
        assert not grammar.accepts('{"é": 1, "a": 2, ' + repeated + ": 3}")


def test_no_sample_repeats_a_key():
    grammar = mw.Grammar.json_schema({"type": "object", "propertyNames": {"pattern": "^[ab]$"}})
    samples = [json.loads(grammar.sample(seed=seed), object_pairs_hook=list) for seed in range(60)]
    assert max(map(len, samples)) == 2
    assert all(len(dict(pairs)) == len(pairs) for pairs in samples)


@pytest.mark.parametrize("separators", [(", ", ": "), (",", ":")])
def test_unique_items_differ_as_values(separators):
    schema = unique(closed("abc", c={"type": "array", "items": closed("xy")}))
    grammar = mw.Grammar.json_schema(schema)
    lists = [[{"x": 1, "y": 1}], [{"y": 1, "x": 1}]]
    items = [{key: inner if key == "c" else 1 for key in order} for order in orders("abc") for inner in lists]
    validator = jsonschema.Draft202012Validator(schema)
    for pair in itertools.product(items[::3], items):
        value = [pair[0], {"a": 2}, pair[1]]
        assert grammar.accepts(json.dumps(value, separators=separators)) == validator.is_valid(value), value
    assert not grammar.warnings


def test_unique_items_that_run_out():
    item = closed("ab", a={"const": 1}, b={"const": 1})
    every = mw.Grammar.json_schema(unique(item, minItems=4))
    assert every.accepts('[{"b": 1, "a": 1}, {}, {"a": 1}, {"b": 1}]')
    assert all(
        len({json.dumps(it, sort_keys=True) for it in json.loads(every.sample(seed=seed))}) == 4
        for seed in range(20)
    )
    with pytest.raises(mw.GrammarError, match="no value"):
        mw.Grammar.json_schema(unique(item, minItems=5))


def test_large_unique_items():
    keys = [f"k{index}" for index in range(14)]
    # Required keys keep their order, so only the optional ones multiply the orders.
    grammar = mw.Grammar.json_schema(unique(closed(keys, keys[2:])))
    first, second = dict.fromkeys(keys, 1), dict.fromkeys([*keys[2:], "k1", "k0"], 1)
    assert grammar.accepts(json.dumps([second, first | {"k5": 2}]))
    assert not grammar.accepts(json.dumps([second, first]))
    assert [it.code for it in mw.Grammar.json_schema(unique(closed(keys))).warnings] == ["narrowed"]
