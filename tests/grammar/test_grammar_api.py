"""`Grammar`'s constructors as Python sees them: argument forms, operators, pickling and errors."""

import copy
import dataclasses
import decimal
import enum
import functools
import json
import math
import operator
import pickle
import subprocess
import sys
import types
from typing import Annotated, Literal

import numpy as np
import pydantic
import pytest

import maskwright as mw
from maskwright import Grammar

SCHEMA = {"type": "object", "properties": {"é": {"type": "integer"}}, "required": ["é"]}
TEXT = json.dumps(SCHEMA, ensure_ascii=False)


class Point(pydantic.BaseModel):
    x: int
    reach: float = math.inf


@dataclasses.dataclass
class Size:
    x: int


class Colour(str, enum.Enum):
    RED = "red"


class Level(enum.IntEnum):
    HIGH = 3


def test_importing_pulls_in_nothing_heavy():
    heavy = {"torch", "transformers", "tokenizers", "pydantic", "huggingface_hub"}
    code = "import sys; from maskwright import *; Grammar.json_schema({}); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert not heavy & set(loaded.stdout.split())


@pytest.mark.parametrize(
    "schema",
    [SCHEMA, types.MappingProxyType(SCHEMA), TEXT, "\ufeff" + TEXT, bytearray(TEXT.encode())]
    + [TEXT.encode(name) for name in ("utf-8", "utf-8-sig")],
)
def test_every_form_of_a_schema_means_the_same(schema):
    grammar = Grammar.json_schema(schema)
    assert grammar.accepts('{"é": 1, "other": 2}') and grammar.accepts('{"é": 1}'.encode())
    assert not grammar.accepts('{"é": "1"}')


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        (True, "[null]", "nul"),
        (Point, '{"x": 1}', '{"x": 1, "y": 2}'),
        (Size, '{"x": 1}', '{"x": 1, "y": 2}'),
        (pydantic.TypeAdapter(Size), '{"x": 1}', "{}"),
        (list[int], "[1, 2]", "[1.5]"),
        (dict[str, bool], '{"any": true}', '{"any": 1}'),
        (int | None, "null", '""'),
        (str, '"a"', "a"),
        (Literal["a", 1], '"a"', '"b"'),
        (Colour, '"red"', '"RED"'),
        (Annotated[int, pydantic.Field(ge=3)], "3", "2"),
        ({"enum": (Colour.RED, Level.HIGH, np.int64(7), np.float64(0.5))}, "3", "4"),
        ({"const": 10**30}, str(10**30), str(10**30 + 1)),
        ({"const": 'a"\\\n\x00'}, json.dumps('a"\\\n\x00'), '"a"'),
        ({"type": "number", "multipleOf": decimal.Decimal("0.05")}, "0.15", "0.16"),
        ({"properties": {404: {"type": "null"}}}, '{"404": null}', '{"404": 1}'),
    ],
)
def test_python_types_and_values(schema, good, bad):
    grammar = Grammar.json_schema(schema)
    assert grammar.accepts(good) and not grammar.accepts(bad)


PAIR = {"properties": {"a": {}, "b": {}}, "required": ["a", "b"]}


@pytest.mark.parametrize(
    ("schema", "options", "text", "by_default"),
    [
        (PAIR, {"whitespace": "compact"}, '{"a": 1, "b": 2}', True),
        (PAIR, {"whitespace": "standard"}, '{"a":1,"b":2}', True),
        (PAIR, {"key_order": "any"}, '{"b": 1, "a": 2}', False),
        (PAIR, {"closed_objects": True}, '{"a": 1, "b": 2, "c": 3}', True),
        (Point, {"closed_objects": False}, '{"x": 1, "y": 2}', False),
        ({"format": "date"}, {"assert_formats": False}, '"soon"', False),
    ],
)
def test_options_reach_the_front_end(schema, options, text, by_default):
    assert Grammar.json_schema(schema).accepts(text) is by_default
    assert Grammar.json_schema(schema, **options).accepts(text) is not by_default


def test_documents_and_warnings():
    schema = {"prefixItems": [{"$ref": "urn:a"}, {"$ref": "urn:b"}, {"pattern": r"(a+)\1"}]}
    documents = {"urn:a": {"const": 1}, "urn:b": b'{"const": 2}'}
    grammar = Grammar.json_schema(schema, documents=documents, lenient=True)
    assert grammar.accepts('[1, 2, "z"]') and not grammar.accepts("[2, 1]")
    (warning,) = (grammar + Grammar.literal(".")).warnings
    assert "#/prefixItems/2/pattern" in warning


def nested(depth):
    return functools.reduce(lambda inner, _: {"items": inner}, range(depth), {})


def circular():
    schema = {"properties": {}}
    schema["properties"]["a/b"] = schema
    return schema


def doubling():
    return functools.reduce(lambda inner, _: {"anyOf": [inner, inner]}, range(100), {"title": "x" * 1000})


@pytest.mark.parametrize(
    ("make", "error", "location", "words"),
    [
        (circular, mw.GrammarError, "#/properties/a~1b", "contains itself"),
        (lambda: {"enum": [1, math.nan]}, mw.GrammarError, "#/enum/1", "nan is not a JSON number"),
        (lambda: {"maximum": decimal.Decimal("Inf")}, mw.GrammarError, "#/maximum", "not a JSON number"),
        (lambda: {"enum": {1, 2}}, mw.GrammarError, "#/enum", "type set"),
        (lambda: {"properties": {(1,): {}}}, mw.GrammarError, "#/properties", "key must be a string"),
        (lambda: {"const": "\ud800"}, mw.GrammarError, "#/const", "surrogate"),
        (lambda: nested(5000), mw.LimitError, "#/items/items", "nesting"),
        (doubling, mw.LimitError, "#/anyOf/0", "source_bytes"),
    ],
)
def test_a_value_that_is_not_json_is_pointed_at(make, error, location, words):
    with pytest.raises(error, match=words) as raised:
        Grammar.json_schema(make())
    assert raised.value.location.startswith(location) and len(str(raised.value)) < 400


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: Grammar(), TypeError, "static method"),
        (lambda: Grammar.json_schema(None), TypeError, "not NoneType"),
        (lambda: Grammar.json_schema([]), TypeError, "not list"),
        (lambda: Grammar.json_schema(Point(x=1)), TypeError, "not Point"),
        (lambda: Grammar.json_schema(types.FrameType), TypeError, "Pydantic cannot"),
        (lambda: Grammar.json_schema(b'{"title": "\xff"}'), mw.GrammarError, "not UTF-8"),
        (lambda: Grammar.json_schema({}, whitespace="none"), ValueError, "'flexible', 'standard'"),
        (lambda: Grammar.json_schema({}, key_order=1), TypeError, "key_order"),
        (lambda: Grammar.json_schema({}, lenient="no"), TypeError, "lenient"),
        (lambda: Grammar.json_schema({}, documents=[{}]), TypeError, "documents"),
        (lambda: Grammar.json_schema({}, limits={}), TypeError, "limits"),
        (lambda: Grammar.structural_tag({}, spacing=1), TypeError, "spacing"),
        (lambda: Grammar.regex(b"a"), TypeError, "pattern"),
        (lambda: Grammar.literal("\ud800"), ValueError, "surrogate"),
        (lambda: Grammar.choice("ab"), TypeError, "list of strings"),
        (lambda: Grammar.choice(["a", 1]), TypeError, "not int"),
        (lambda: Grammar.choice([]), mw.GrammarError, "."),
        (lambda: Grammar.token(1.5), TypeError, "not float"),
        (lambda: Grammar.token(-1), ValueError, "negative"),
        (lambda: Grammar.token(2**70), ValueError, "too large"),
        (lambda: Grammar.text(excluding="ab"), TypeError, "excluding"),
        (lambda: Grammar.text(max_tokens=-1), ValueError, "max_tokens"),
        (lambda: Grammar.literal("a").repeat(3, 2), mw.GrammarError, "greater"),
        (lambda: Grammar.literal("a") + "b", TypeError, "unsupported operand"),
        (lambda: Grammar.literal("a").accepts(1), TypeError, "str or bytes"),
        (lambda: mw.Limits(depth=1), TypeError, "the limits are"),
        (lambda: mw.Limits(nesting=-1), ValueError, "nesting"),
    ],
)
def test_wrong_arguments(call, error, words):
    with pytest.raises(error, match=words):
        call()


@pytest.mark.parametrize(
    ("call", "error", "location"),
    [
        (lambda: Grammar.json_schema({"items": {"type": "text"}}), mw.GrammarError, "#/items/type"),
        (lambda: Grammar.json_schema({"pattern": r"(a+)\1"}), mw.UnsupportedError, "#/pattern"),
        (lambda: Grammar.gbnf('root ::= "a"\n  | missing'), mw.GrammarError, (2, 5)),
        (lambda: Grammar.regex("abc", limits=mw.Limits(source_bytes=2)), mw.LimitError, None),
    ],
)
def test_errors_keep_their_class_and_location_through_pickle(call, error, location):
    with pytest.raises(ValueError) as raised:
        call()
    restored = pickle.loads(pickle.dumps(raised.value))
    assert (type(restored), restored.location, str(restored)) == (error, location, str(raised.value))


def test_limits_are_values():
    limits = mw.Limits(nesting=3)
    assert (limits.nesting, limits.mask_work) == (3, mw.Limits().mask_work)
    assert len({limits, pickle.loads(pickle.dumps(limits)), eval(repr(limits), vars(mw)), mw.Limits()}) == 2
    with pytest.raises(AttributeError):
        limits.nesting = 4


@pytest.mark.parametrize(
    ("grammar", "good", "bad"),
    [
        (lambda: Grammar.json_schema(PAIR, whitespace="compact", limits=mw.Limits()), '{"a":1,"b":2}', "{}"),
        (Grammar.json_object, "{}", "[]"),
        (lambda: Grammar.regex("a+"), "aa", ""),
        (lambda: Grammar.choice(word for word in ("a", Colour.RED)), "red", "ared"),
        (lambda: Grammar.gbnf('root ::= "a" root?'), "aa", "b"),
        (lambda: Grammar.lark('start: "a"+'), "aa", "b"),
        (lambda: Grammar.text(excluding=["</think>"]) + Grammar.token("</think>"), "so</think>", "so"),
        (lambda: (Grammar.literal("a") | Grammar.literal("b")).repeat(2, 3).optional(), "ab", "a"),
        (
            lambda: Grammar.structural_tag(
                {"type": "structural_tag", "format": {"type": "regex", "pattern": "a"}}
            ),
            "a",
            "b",
        ),
    ],
)
def test_grammars_survive_pickling(grammar, good, bad):
    original = grammar()
    for grammar in (pickle.loads(pickle.dumps(original)), original, copy.deepcopy(original)):
        assert grammar.accepts(good) and not grammar.accepts(bad)
        assert str(grammar) == str(original) != ""


def test_a_type_is_not_lost_in_pickling():
    class Local(pydantic.BaseModel):
        x: int

    with pytest.raises((AttributeError, pickle.PicklingError), match="Local"):
        pickle.dumps(Grammar.json_schema(Local))


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "utf-32-le", "latin-1"])
def test_a_schema_in_another_encoding_is_told_so(encoding):
    with pytest.raises(mw.GrammarError, match="UTF-8"):
        Grammar.json_schema(TEXT.encode(encoding))


def test_a_grammar_does_not_change():
    schema, words = {"const": 1}, ["a"]
    grammar = Grammar.json_schema(schema) + Grammar.choice(words)
    schema["const"], words[0] = 2, "b"
    grammar.warnings.append("changed")
    assert pickle.loads(pickle.dumps(grammar)).accepts("1a") and not grammar.warnings
    with pytest.raises(AttributeError):
        grammar.warnings = []


NUMBERS = [f"{n};" for n in range(3000)]


@pytest.mark.parametrize(
    ("combine", "good", "bad"),
    [
        (operator.or_, "2999;", "3000;"),
        (operator.add, "".join(NUMBERS), "0;"),
        (lambda chain, link: link + chain, "".join(reversed(NUMBERS)), "0;"),
        (lambda chain, link: (chain | link) + Grammar.literal("."), "2998;..", "2998;."),
    ],
    ids=["or", "add", "add on the left", "alternating"],
)
def test_long_chains_of_operators(combine, good, bad):
    chain = functools.reduce(combine, map(Grammar.literal, NUMBERS))
    for grammar in (pickle.loads(pickle.dumps(chain)), chain):
        assert grammar.accepts(good) and not grammar.accepts(bad)


def test_a_grammar_doubled_many_times_stays_small():
    grammar = functools.reduce(lambda half, _: half + half, range(60), Grammar.literal("a"))
    assert len(pickle.dumps(grammar)) < 5000 and not grammar.warnings
