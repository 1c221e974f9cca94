"""What the reader hands back about a schema, and the options that the generation layer sets."""

import json
import pickle
from decimal import Decimal

import jsonschema
import pydantic
import pytest

import maskwright as mw
from maskwright._grammar import bare_schema

CITY = {"properties": {"city": {"type": "string"}}, "required": ["city"]}
QUOTE = {"type": "string", "x-quote": True}


def outline(schema, **options):
    return mw.Grammar.json_schema(schema, **options)._json.outline()


@pytest.mark.parametrize(
    "wrapped",
    [
        {"name": "f", "input_schema": CITY},
        {"type": "function", "function": {"name": "f", "parameters": CITY}},
        {"text": {"format": {"type": "json_schema", "name": "f", "schema": CITY}}},
    ],
)
def test_an_outline_has_no_wrapper(wrapped):
    assert outline(wrapped) == CITY


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (True, {}),
        (
            {"type": "STRING", "nullable": True, "maxLength": "3"},
            {"type": ["string", "null"], "maxLength": 3},
        ),
        ({"type": "list[int]"}, {"type": "array", "items": {"type": "integer"}}),
        ({"anyOf": [None, {"type": "any"}], "pattern": None}, {"anyOf": [{"type": "null"}, {}]}),
        ({"properties": {"a": {"required": True}}}, {"properties": {"a": {}}, "required": ["a"]}),
        ({"minimum": 1, "exclusiveMinimum": True}, {"exclusiveMinimum": 1}),
        ({"items": [{}], "additionalItems": False}, {"prefixItems": [{}], "items": False}),
        ({"dependencies": {"a": ["b"]}, "title": "T"}, {"dependentRequired": {"a": ["b"]}, "title": "T"}),
    ],
)
def test_an_outline_has_the_standard_spelling(written, meant):
    assert outline(written) == meant


def test_an_outline_gathers_what_references_reach():
    schema = {
        "properties": {"a": {"$ref": "#/definitions/N"}, "b": {"$ref": "other.json#/$defs/N"}},
        "definitions": {"N": {"type": "array", "items": {"$ref": "#"}}, "unused": {}},
    }
    other = {"$defs": {"N": {"$ref": "#/$defs/M"}, "M": {"type": "integer"}}}
    whole = outline(schema, documents={"other.json": other})
    assert len(whole["$defs"]) == 4
    validator = jsonschema.Draft202012Validator(whole)
    assert validator.is_valid({"a": [{"b": 1}], "b": 2})
    assert not validator.is_valid({"a": [{"b": []}]})


def test_all_fields_requires_the_defaults_that_can_be_written():
    fields = {"n": {"type": "integer", "default": 1}, "s": {"type": "string", "default": None}}
    grammar = bare_schema({"name": "f", "input_schema": {"properties": fields}})._with_all_fields()
    assert grammar.accepts('{"n": 2}') and not grammar.accepts("{}")
    assert grammar._json.outline()["required"] == ["n"]
    # Narrowing what is negated would let `{}` in.
    negated = mw.Grammar.json_schema({"type": "object", "not": {"properties": fields}})._with_all_fields()
    assert not negated.accepts("{}")
    endless = mw.Grammar.json_schema({"type": "object", "properties": {"a": {"$ref": "#", "default": {}}}})
    assert endless._with_all_fields().accepts("{}")


class Order(pydantic.BaseModel):
    total: Decimal
    tags: list[str] = pydantic.Field(default_factory=list)


def test_a_type_survives_narrowing_and_pickling():
    grammar = pickle.loads(pickle.dumps(mw.Grammar.json_schema(Order)._with_all_fields()))
    assert not grammar.accepts('{"total": 1}')
    assert grammar._json.outline()["required"] == ["total", "tags"]
    assert grammar._json.parse('{"total": 1.5, "tags": []}') == Order(total=Decimal("1.5"))


@pytest.mark.parametrize(
    ("schema", "written", "masked"),
    [
        (CITY, [{"city": "a"}], [1, "a", None, [], {"city": "a", "x": 1}]),
        ({"anyOf": [CITY, {"type": "null"}]}, [{"city": "a"}, None], [1]),
        ({"type": ["object", "null"], "allOf": [CITY]}, [None], [1]),
        ({"type": ["object", "null"], "if": CITY, "then": {"properties": {}}}, [None], [1]),
        ({"oneOf": [CITY, {"properties": {"n": {}}, "required": ["n"]}]}, [{"n": 1}], [1]),
        ({"items": {"$ref": "#/$defs/C"}, "$defs": {"C": CITY}}, [[{"city": "a"}]], [1, [1]]),
        ({"not": CITY}, [{}], [1, {"city": "a"}]),
        ({"properties": {"map": {"type": "object", "properties": {}}}}, [{"map": {"k": 1}}], [{"k": 1}]),
    ],
)
def test_a_bare_schema_means_what_its_author_meant(schema, written, masked):
    grammar = bare_schema(schema)
    for value in written:
        jsonschema.validate(value, schema)
        assert grammar.accepts(json.dumps(value)), value
    assert not [value for value in masked if grammar.accepts(json.dumps(value))]


@pytest.mark.parametrize(
    ("grammar", "frame"),
    [
        (mw.Grammar.json_schema(QUOTE), "%s"),
        (mw.Grammar.json_schema({"$ref": "q"}, documents={"q": QUOTE}), "%s"),
        ((mw.Grammar.literal("<") + mw.Grammar.json_schema(QUOTE)).repeat(1, 2), "<%s"),
        (
            mw.Grammar.structural_tag({"format": {"type": "json_schema", "json_schema": QUOTE}}),
            "%s",
        ),
        (
            mw.Grammar.tools([{"name": "f", "parameters": {"properties": {"q": QUOTE}}}], format="hermes"),
            '<tool_call>\n{"name": "f", "arguments": {"q": %s}}\n</tool_call>',
        ),
    ],
)
def test_any_grammar_takes_quote_sources(grammar, frame):
    assert grammar._has_open_quotes
    closed = pickle.loads(pickle.dumps(grammar._with_quote_sources(["red fox", "old dog"])))
    assert not closed._has_open_quotes
    quoted = [
        it for it in ("fox", "old dog", "fox old", "foxold", "cat") if closed.accepts(frame % f'"{it}"')
    ]
    assert quoted == ["fox", "old dog"]


def test_warnings_have_codes():
    schema = {"type": "dict", "requried": [], "x-warning": "w", "properties": {"a": {"$ref": "far"}}}
    grammar = mw.Grammar.json_schema(schema, lenient=True) + mw.Grammar.literal(".")
    codes = {warning.code for warning in pickle.loads(pickle.dumps(grammar.warnings))}
    assert codes == {"mended", "ignored", "unenforced", "dropped"}
