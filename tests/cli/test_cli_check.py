"""`check` names the keyword that a rejected text breaks, and `sample` prints what is allowed."""

import json
from pathlib import Path

import jsonschema
import pytest

from maskwright.cli import main

EXAMPLES = Path(__file__).parents[2] / "examples"
INTEGER, STRING = {"type": "integer"}, {"type": "string"}


def record(*required, **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


PETS = {
    "oneOf": [
        record("kind", "lives", kind={"const": "cat"}, lives=INTEGER | {"maximum": 9}),
        record("kind", "name", kind={"const": "dog"}, name=STRING),
    ]
}
PERCENT = {"if": record(unit={"const": "%"}), "then": record(n={"maximum": 100})}


@pytest.mark.parametrize(
    ("schema", "text", "rule"),
    [
        (record(age={"type": "number", "maximum": 99}), '{"age": 120}', "maximum: 99 (at #/properties/age)"),
        (INTEGER | {"minimum": 18}, "12", "minimum: 18 (at #)"),
        (record("a", "b"), '{"a": 1}', 'the required key "b" is missing (at #)'),
        (record(a=INTEGER), '{"a": 1.5}', 'type: "integer" (at #/properties/a)'),
        (record() | {"additionalProperties": False}, '{"a": 1}', "additionalProperties: false (at #)"),
        (STRING | {"pattern": "^[a-z]+$", "maxLength": 9}, '"ab1"', 'pattern: "^[a-z]+$" (at #)'),
        (STRING | {"format": "date"}, '"2023-02-30"', 'format: "date" (at #)'),
        ({"anyOf": [{"type": "null"}, STRING | {"maxLength": 2}]}, '"abc"', "maxLength: 2 (at #/anyOf/1)"),
        ({"items": INTEGER, "uniqueItems": True}, "[1, 2, 1]", "uniqueItems: true (at #)"),
        ({"oneOf": [INTEGER, {"minimum": 2}]}, "12", "oneOf: more than one branch matches (at #)"),
        (PETS, '{"kind": "cat", "lives": 10}', "maximum: 9 (at #/oneOf/0/properties/lives)"),
        (PETS, '{"kind": "dog"}', 'the required key "name" is missing (at #/oneOf/1)'),
        (PERCENT, '{"unit": "%", "n": 250}', "maximum: 100 (at #/then/properties/n)"),
        (
            {"$defs": {"a/b": record("x")}, "items": {"$ref": "#/$defs/a~1b"}},
            '[{"x": 1}, {}]',
            'the required key "x" is missing (at #/items)',
        ),
        (record("a"), '{"a": 1,}', ""),
        (record(a=INTEGER), '{"b": 1}', "the key is not among the properties; --no-closed-objects allows it"),
        (
            {"name": "x", "input_schema": record(a=INTEGER | {"minimum": 2})},
            '{"a": 1}',
            "minimum: 2 (at #/properties/a)",
        ),
        (
            record("a", "b"),
            '{"b": 1, "a": 1}',
            "the keys are not in the schema's order; --key-order any allows that",
        ),
        (record("a", "b"), '{"b": 1}', 'the required key "a" is missing (at #)'),
        (record(a=INTEGER), '{"a": 1, "b": {"a": 1}, "a": 2}', 'the key "a" is repeated'),
        (record(a=INTEGER) | {"additionalProperties": False}, '{"a": 1, "a": 2}', 'the key "a" is repeated'),
    ],
)
def test_check_names_the_broken_rule(schema, text, rule, tmp_path, capsys):
    (tmp_path / "schema").write_text(json.dumps(schema))
    assert main(["check", "--schema", str(tmp_path / "schema"), "--text", text]) == 1
    assert capsys.readouterr().out.splitlines()[2].lstrip(" ^") == rule


@pytest.mark.parametrize(
    ("format", "text"),
    [
        ("hermes", '<tool_call>\n{"name": "f", "arguments": {"n": 12}}\n</tool_call>'),
        (
            "qwen3_xml",
            "<tool_call>\n<function=f>\n<parameter=n>\n12\n</parameter>\n</function>\n</tool_call>",
        ),
    ],
)
def test_check_names_the_rule_that_a_call_breaks(format, text, tmp_path, capsys):
    tools = [
        {"name": name, "parameters": record(n=INTEGER | {"maximum": 8 + len(name)})} for name in ("gg", "f")
    ]
    (tmp_path / "tools").write_text(json.dumps(tools))
    assert main(["check", "--tools", str(tmp_path / "tools"), "--format", format, "--text", text]) == 1
    assert capsys.readouterr().out.endswith("^ maximum: 9 (at #/properties/n)\n")


def test_check_names_the_whitespace_option(tmp_path, capsys):
    (tmp_path / "schema").write_text(json.dumps(record("a")))
    assert (
        main(["check", "--schema", str(tmp_path / "schema"), "--whitespace=compact", '--text={"a": 1}']) == 1
    )
    assert capsys.readouterr().out.endswith("^ the spacing is unusual; --whitespace flexible allows it\n")


def test_the_command_prints_valid_and_repeatable_samples(capsys):
    file, outputs = EXAMPLES / "demo.schema.json", []
    for seed in ("1", "1", "2"):
        assert main(["sample", "--schema", str(file), "--count", "4", "--seed", seed]) == 0
        outputs.append(capsys.readouterr().out.splitlines())
    assert outputs[0] == outputs[1] != outputs[2] and len(set(outputs[0])) == 4
    for line in outputs[0]:
        jsonschema.validate(json.loads(line), json.loads(file.read_text()))


def test_samples_of_tools_are_calls(capsys):
    assert main(["sample", "--tools", str(EXAMPLES / "demo.tools.json"), "--tool-choice=required"]) == 0
    assert capsys.readouterr().out.count("<tool_call>") >= 5
