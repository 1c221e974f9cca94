"""Model-labelled cases for JSON Schema. A new case is a new line of data/json_schema_cases.jsonl.

A case has a `schema` (a string is JSON text) and perhaps `options`. It has either texts to `accept`
and `reject` and the places of its `warnings`, or an `error`: its class, place and some of its words.
"""

import json
import threading
from pathlib import Path
from typing import Any

import pytest

import maskwright as mw

LINES = (
    (Path(__file__).parents[1] / "data" / "json_schema_cases.jsonl").read_text(encoding="utf-8").splitlines()
)


@pytest.mark.parametrize("case", [json.loads(line) for line in LINES], ids=lambda case: case["id"])
def test_case(case: dict[str, Any]) -> None:
    options = case.get("options", {})
    if "error" in case:
        name, place, words = case["error"]
        with pytest.raises(mw.GrammarError, match=words) as raised:
            mw.Grammar.json_schema(case["schema"], **options)
        assert type(raised.value).__name__ == name
        assert str(raised.value).startswith(f"{place}: ")
        return
    grammar = mw.Grammar.json_schema(case["schema"], **options)
    assert [text for text in case["accept"] if not grammar.accepts(text)] == []
    assert [text for text in case["reject"] if grammar.accepts(text)] == []
    assert [warning.split(": ")[0] for warning in grammar.warnings] == case.get("warnings", [])


def test_whitespace_is_bounded_but_fits_deep_indentation() -> None:
    grammar = mw.Grammar.json_schema(True, whitespace="flexible")
    value: Any = 1
    for _ in range(12):
        value = {"a": [value, {}]}
    assert grammar.accepts(json.dumps(value, indent=4))
    assert grammar.accepts(" " * 12 + "1")
    assert not grammar.accepts(" " * 13 + "1")
    for text in ("[_]", "{_}", "[_1]", "[1_]", "[1_,2]", "[1,_2]", '{"a"_:1}', '{"a":_1}'):
        assert grammar.accepts(text.replace("_", " " * 100))
        assert not grammar.accepts(text.replace("_", " " * 101))


NESTED = {"type": "object", "properties": {"a": {"type": "array", "items": {"$ref": "#"}}, "b": True}}


@pytest.mark.parametrize("key_order", ["schema", "any"])
@pytest.mark.parametrize("schema", [True, NESTED])
def test_natural_whitespace_takes_the_layouts_that_people_write(schema: Any, key_order: Any) -> None:
    grammar = mw.Grammar.json_schema(schema, key_order=key_order)
    value: Any = {"b": [1, {"c": []}]}
    for _ in range(5):
        value = {"a": [value, {}], "b": None}
        for layout in ({}, {"separators": (",", ":")}, {"indent": 2}, {"indent": 4}, {"indent": "\t"}):
            assert grammar.accepts(json.dumps(value, **layout)), layout
    assert grammar.accepts('{ "a": [ {} ] }') and grammar.accepts('\n{"b": 1}')


def test_natural_whitespace_leaves_no_room_to_stall() -> None:
    schema = {"type": "object", "properties": {"a": {"type": "array", "items": {"type": "integer"}}}}
    grammar = mw.Grammar.json_schema(schema)
    pieces = ["{", '"a"', ":", "[", "1", ",", "2", "]", "}"]
    for gap in range(len(pieces) + 1):
        for run in ("\t" * 3, "\n" * 3, " " * 3, "\n\t\n", "\n" + " " * 17):
            assert not grammar.accepts("".join([*pieces[:gap], run, *pieces[gap:]])), (gap, run)


def test_any_key_order_does_not_multiply_the_grammar() -> None:
    keys = [f"key{index}" for index in range(300)]
    grammar = mw.Grammar.json_schema({"type": "object", "required": keys}, key_order="any")
    assert grammar.accepts(json.dumps(dict.fromkeys(reversed(keys))))
    assert not grammar.accepts(json.dumps(dict.fromkeys(keys[1:])))


def test_shared_subschemas_are_normalized_once() -> None:
    levels: dict[str, Any] = {"d60": {"type": "integer"}}
    for level in range(60):
        below = {"$ref": f"#/$defs/d{level + 1}"}
        levels[f"d{level}"] = {"allOf": [{"anyOf": [below, below]}, {"not": {"not": below}}]}
    grammar = mw.Grammar.json_schema({"$defs": levels, "$ref": "#/$defs/d0"})
    assert grammar.accepts("7")
    assert not grammar.accepts("null")


def test_an_explosion_of_cases_meets_the_limit() -> None:
    schema = {"type": "object", "dependentRequired": {f"a{index}": [f"b{index}"] for index in range(64)}}
    with pytest.raises(mw.LimitError, match="normalization_work"):
        mw.Grammar.json_schema(schema)


def test_deep_schemas_fit_a_small_stack() -> None:
    chain = {f"d{i}": {"minimum": -i, "$ref": f"#/$defs/d{i + 1}"} for i in range(3000)} | {"d3000": {}}
    schemas = [
        json.dumps({"$defs": chain, "$ref": "#/$defs/d0"}),
        '{"items": ' * 500 + "{}" + "}" * 500,
        '{"not": {"not": ' * 250 + "{}" + "}}" * 250,
        '{"not": {"const": ' + "[" * 500 + "]" * 500 + "}}",
    ]
    verdicts: list[bool] = []
    usual = threading.stack_size(128 << 10)
    try:
        thread = threading.Thread(
            target=lambda: verdicts.extend(mw.Grammar.json_schema(it).accepts("1") for it in schemas)
        )
        thread.start()
        thread.join()
    finally:
        threading.stack_size(usual)
    assert verdicts == [True] * len(schemas)
    with pytest.raises(mw.LimitError, match="nesting"):
        mw.Grammar.json_schema('{"items": ' * 100_000 + "{}" + "}" * 100_000)
