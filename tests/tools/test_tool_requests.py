"""The shapes in which tools, choices and response formats arrive, and the errors for bad ones."""

import json
import pickle
import random
import re
from pathlib import Path
from typing import Annotated, Literal

import pydantic
import pytest
from openai.types.responses import FunctionTool

import maskwright as mw
from maskwright._grammar import bare_schema
from maskwright.tools._format.families import FAMILIES, FORMAT_NAMES
from maskwright.tools._prompt.writer import write_calls
from support.tool_support import TOKENS, TOOLS, function, small_model

SCHEMA = {"properties": {"city": {"type": "string"}, "unit": {"enum": ["C", "F"]}}, "required": ["city"]}


def weather(city: str, unit: Literal["C", "F"] = "C") -> str:
    """Today's weather."""
    return f"{city}: 20 {unit}"


class Weather(pydantic.BaseModel):
    city: str
    unit: Literal["C", "F"] = "C"


def call_turn(format: str, name: str, arguments: dict) -> str:
    text = write_calls(FAMILIES[format], [("", name, arguments)])
    text += "<|call|>" if format == "harmony" else TOKENS[format][1][0]
    for marker in small_model(format).names:
        text = text.replace(marker, f"⟦{marker}⟧")
    return text


def admits(grammar: mw.Grammar, name: str, arguments: str) -> bool:
    return small_model("mistral").admits(grammar, f"⟦[TOOL_CALLS]⟧{name}⟦[ARGS]⟧{arguments}⟦</s>⟧")


@pytest.mark.parametrize(
    "tool",
    [
        {"type": "function", "function": {"name": "weather", "parameters": SCHEMA, "strict": False}},
        {"type": "function", "name": "weather", "parameters": SCHEMA},
        {"type": "function", "name": "weather", "parameters": Weather},
        {"name": "weather", "input_schema": SCHEMA},
        {"name": "weather", "parameters": json.dumps(SCHEMA)},
        {"type": "custom", "name": "weather", "input_schema": SCHEMA},
        {"name": "weather", "inputSchema": SCHEMA, "outputSchema": {"type": "string"}},
        FunctionTool(type="function", name="weather", parameters=SCHEMA, strict=True),
        weather,
        Weather,
    ],
)
def test_every_shape_of_tool_enforces_its_schema(tool):
    grammar = mw.Grammar.tools([tool], format="mistral")
    name = "Weather" if tool is Weather else "weather"
    assert admits(grammar, name, '{"city": "Oban"}') and admits(grammar, name, '{"city": "", "unit": "F"}')
    for wrong in ["{}", "[]", '{"city": 1}', '{"city": "", "unit": "K"}', '{"city": "", "day": 1}']:
        assert not admits(grammar, name, wrong)
    (shown,) = grammar._tools.chat_tools
    assert shown["function"]["name"] == name and "city" in shown["function"]["parameters"]["properties"]


def test_a_tool_without_parameters_takes_no_arguments():
    grammar = mw.Grammar.tools([{"type": "function", "function": {"name": "f"}}], format="mistral")
    assert admits(grammar, "f", "{}") and not admits(grammar, "f", '{"a": 1}')


def test_schema_options_reach_the_arguments():
    tools = [{"name": "f", "input_schema": SCHEMA}]
    grammar = mw.Grammar.tools(tools, format="mistral", whitespace="compact", closed_objects=False)
    assert admits(grammar, "f", '{"city":"","day":1}') and not admits(grammar, "f", '{"city": ""}')


@pytest.mark.parametrize(
    ("format", "valid", "invalid"),
    [
        ({"type": "json_schema", "json_schema": {"name": "w", "schema": SCHEMA}}, '{"city": ""}', "{}"),
        ({"type": "json_schema", "name": "w", "schema": SCHEMA}, '{"city": ""}', "{}"),
        (Weather, '{"city": ""}', "{}"),
        (list[int], "[1]", "[true]"),
        (mw.Grammar.regex("[0-9]+\n"), "12\n", "a"),
        (mw.Grammar.choice(["yes", "no"]), "no", "maybe"),
        (mw.Grammar.gbnf('root ::= "(" root? ")"'), "(())", "(()"),
    ],
)
def test_a_response_format_binds_only_the_answer(format, valid, invalid):
    model, thought = small_model("hermes"), "⟦<think>⟧free⟦</think>⟧\n\n"
    for tools in (None, TOOLS):
        grammar = mw.Grammar.tools(tools, format="hermes", response_format=format)
        message = model.client(grammar, f"{thought}{valid}⟦<|im_end|>⟧").summary()
        assert (message["reasoning"], message["content"]) == ("free", valid)
        assert not model.admits(grammar, f"{thought}{invalid}⟦<|im_end|>⟧")


@pytest.mark.parametrize("format", ["harmony", "hermes", "glm"])
def test_a_bad_schema_names_its_tool_and_place(format):
    tools = [*TOOLS, function("twice", code={"type": "string", "pattern": r"(a+)\1"})]
    with pytest.raises(mw.UnsupportedError, match="tool 'twice'") as error:
        mw.Grammar.tools(tools, format=format, tool_choice="none")
    assert error.value.location == "#/properties/code/pattern"


@pytest.mark.parametrize("format", ["harmony", "hermes", "glm"])
def test_what_lenient_drops_names_its_tool_and_place(format):
    tools = [function(name, code={"type": "string", "pattern": r"(a+)\1"}) for name in ("one", "two")]
    grammar = mw.Grammar.tools(tools, format=format, lenient=True)
    for copy in (grammar, pickle.loads(pickle.dumps(grammar))):
        assert [warning.partition(": dropped: ")[0] for warning in copy.warnings] == [
            "tool 'one': #/properties/code/pattern",
            "tool 'two': #/properties/code/pattern",
        ]


@pytest.mark.parametrize("format", ["harmony", "hermes", "glm", "mistral"])
@pytest.mark.parametrize(
    "parameters",
    [
        {"type": "object", "properties": {"a": {"type": "strng"}}},
        {"type": "object", "properties": {"a": "an integer"}},
        {"type": "object", "properties": {"a": {"$ref": "#/$defs/Gone"}}},
        {"type": "object", "properties": [{"name": "a"}]},
        {"type": "object", "properties": {"a": {"maximum": float("inf")}}},
        {"type": "string"},
        {"type": "objet"},
        [{"name": "a", "type": "integer"}],
        "none",
    ],
)
def test_with_lenient_a_malformed_tool_spares_the_others(format, parameters):
    tools = [{"name": "sloppy", "parameters": parameters}, weather]
    with pytest.raises(ValueError, match="tool 'sloppy'"):
        mw.Grammar.tools(tools, format=format)
    grammar = mw.Grammar.tools(tools, format=format, lenient=True)
    (warning,) = pickle.loads(pickle.dumps(grammar)).warnings
    assert warning.startswith("tool 'sloppy': ")
    if format == "mistral":
        assert admits(grammar, "sloppy", '{"a": [1]}') and not admits(grammar, "sloppy", "[1]")
        assert admits(grammar, "weather", '{"city": ""}') and not admits(grammar, "weather", "{}")


@pytest.mark.parametrize(
    ("fields", "warning"),
    [
        ({"parameters": {"type": "dict", **SCHEMA}}, '#/type: "dict" is read as object'),
        ({"paramters": SCHEMA}, "'paramters' is ignored; did you mean \"parameters\"?"),
        ({"parameters": SCHEMA, "required": ["unit"]}, "'required' is ignored; move it into \"parameters\""),
    ],
)
def test_a_slip_in_a_tool_is_warned_of(fields, warning):
    assert mw.Grammar.tools([{"name": "f", **fields}], format="hermes").warnings == [f"tool 'f': {warning}"]


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"tools": [weather, weather]}, mw.GrammarError, "'weather' is declared twice"),
        ({"tools": [function('a"b')]}, mw.GrammarError, "not a tool name"),
        ({"tools": [{"type": "function"}]}, mw.GrammarError, r"tools\[0\]"),
        ({"tools": [{"name": "f", "parameters": {"type": "string"}}]}, mw.GrammarError, "tool 'f'.*object"),
        ({"tools": [function("f", a={"enum": []})]}, mw.GrammarError, "tool 'f'"),
        ({"tools": [{"type": "custom", "name": "f", "format": {"type": "x"}}]}, mw.GrammarError, "tool 'f'"),
        ({"tools": [{"type": "file_search"}]}, mw.UnsupportedError, "file_search"),
        ({"tools": [{"type": "python"}]}, mw.UnsupportedError, "harmony format only"),
        ({"tools": TOOLS[0]}, TypeError, "must be a list"),
        ({"tools": [3]}, TypeError, r"tools\[0\]"),
        ({"tools": [], "tool_choice": "required"}, ValueError, "no tool to call"),
        ({"tool_choice": "find"}, ValueError, "tool_choice cannot be 'find'"),
        ({"tool_choice": {"type": "tool", "name": "g"}}, ValueError, "'g', which is not among"),
        ({"tool_choice": {"type": "allowed_tools"}}, ValueError, "list of tools"),
        ({"format": "gemma"}, ValueError, "unknown format 'gemma'"),
        ({"reasoning": True}, ValueError, "reasoning must be"),
        ({"format": "llama3", "reasoning": "open"}, ValueError, "no reasoning block"),
        ({"max_reasoning_tokens": -1}, ValueError, "max_reasoning_tokens"),
        ({"response_format": {"type": "object"}}, ValueError, "Grammar.json_schema"),
        ({"tools": [], "whitespaces": "compact"}, TypeError, "whitespaces"),
    ],
)
def test_a_bad_request_is_refused(arguments, error, message):
    with pytest.raises(error, match=message):
        mw.Grammar.tools(**{"tools": TOOLS, "format": "hermes", **arguments})


@pytest.mark.parametrize(("syntax", "start"), [("regex", ""), ("lark", "start: ")])
def test_limits_reach_a_custom_tools_grammar(syntax, start):
    format = {"type": "grammar", "syntax": syntax, "definition": start + '(((((("a"))))))'}
    tools = [{"type": "custom", "name": "f", "format": format}]
    mw.Grammar.tools(tools, format="hermes")
    with pytest.raises(mw.LimitError, match="tool 'f'.*nesting"):
        mw.Grammar.tools(tools, format="hermes", limits=mw.Limits(nesting=3))


def test_changing_one_tool_reuses_the_tables_of_the_others():
    def tool(name: str) -> dict:
        return function(name, code={"type": "string", "pattern": f"^[a-z]+{name}$"})

    def misses(names: list[str]) -> int:
        before = model.masker.cache_info().misses
        grammar = mw.Grammar.tools([tool(name) for name in names], format="mistral")
        assert all(admits(grammar, name, f'{{"code": "ab{name}"}}') for name in names[1:])
        return model.masker.cache_info().misses - before

    model, names = small_model("mistral"), [f"t{index}" for index in range(20)]
    assert misses(names) >= 19
    assert misses(["changed", *names[1:]]) == 0


def test_arguments_come_in_any_order_but_an_answer_keeps_required_keys_in_place():
    read = function("read", ["path"], path="string", offset="integer", limit="integer")
    schema = read["function"]["parameters"]
    answer = {"type": "json_schema", "json_schema": {"schema": schema}}
    late = '{"path": "a", "limit": 1, "offset": 2}'
    grammar = mw.Grammar.tools([read], format="mistral", response_format=answer)
    assert admits(grammar, "read", late) and admits(grammar, "read", '{"limit": 1, "path": "a"}')
    assert not admits(grammar, "read", '{"limit": 1}')
    assert not admits(grammar, "read", '{"path": "a", "limit": 1, "limit": 2}')
    early = '{"limit": 1, "path": "a"}'
    assert grammar.accepts(late) and not grammar.accepts(early)
    assert not admits(mw.Grammar.tools([read], format="mistral", key_order="schema"), "read", early)


@pytest.mark.parametrize("format", FORMAT_NAMES)
def test_a_nested_object_with_empty_properties_is_a_map(format):
    tools = [function("run", job="string", settings={"type": "object", "properties": {}})]
    arguments = {"settings": {"level": "2", "more": [1]}, "job": "a"}
    client = small_model(format).client(
        mw.Grammar.tools(tools, format=format), call_turn(format, "run", arguments)
    )
    assert client.summary()["tool_calls"] == [{"name": "run", "arguments": arguments}]


@pytest.mark.parametrize("name", ["Final Answer", "garden:water", "a.b/c", "météo", "<b>", "[x]"])
@pytest.mark.parametrize("format", ["hermes", "mistral", "deepseek", "kimi", "llama3"])
def test_a_name_is_any_text_that_the_format_can_hold(format, name):
    grammar = mw.Grammar.tools([function(name), function("other")], format=format)
    client = small_model(format).client(grammar)
    client.stream.force_tool(name)
    client.sample(random.Random(0))
    assert client.summary()["tool_calls"][0] == {"name": name, "arguments": {}}


@pytest.mark.parametrize(
    ("format", "name"), [("hermes", 'a"b'), ("qwen3_xml", "a>b"), ("mistral", "[ARGS]"), ("harmony", "a b")]
)
def test_a_name_that_would_end_early_is_refused(format, name):
    with pytest.raises(mw.GrammarError, match="would end it"):
        mw.Grammar.tools([function(name)], format=format)


def test_a_namespace_qualifies_its_tools():
    inside = [{"type": "function", "name": name, "parameters": SCHEMA} for name in ("now", "soon")]
    tools = [{"type": "namespace", "name": "sky", "description": "", "tools": inside}, function("now")]
    grammar = mw.Grammar.tools(tools, format="mistral")
    assert admits(grammar, "sky__now", '{"city": ""}') and admits(grammar, "now", "{}")
    assert not admits(grammar, "soon", '{"city": ""}')
    choice = {"type": "function", "namespace": "sky", "name": "now"}
    chosen = mw.Grammar.tools(tools, format="mistral", tool_choice=choice)
    assert admits(chosen, "sky__now", '{"city": ""}') and not admits(chosen, "now", "{}")


@pytest.mark.parametrize("bad", [{"type": "file_search"}, function(""), function("ping", a="string")])
def test_lenient_leaves_out_a_declaration_that_makes_no_tool(bad):
    with pytest.raises(mw.GrammarError):
        mw.Grammar.tools([*TOOLS, bad], format="mistral")
    grammar = mw.Grammar.tools([*TOOLS, bad], format="mistral", lenient=True)
    assert admits(grammar, "ping", "{}") and not admits(grammar, "ping", '{"a": ""}')
    (warning,) = grammar.warnings
    assert warning.endswith("tools[4] is left out")


@pytest.mark.parametrize("format", ["harmony", "hermes", "qwen3_xml"])
def test_a_requests_schemas_mean_what_a_bare_one_does(format):
    schema = {"properties": {"place": {"properties": {"city": {"type": "string"}}}}}
    answer = {"type": "json_schema", "json_schema": {"schema": schema}}
    grammar = mw.Grammar.tools([{"name": "f", "parameters": schema}], format=format, response_format=answer)
    for place in [{"city": "a"}, {}, {"town": "a"}, "a", 1]:
        is_valid, text = place in ({"city": "a"}, {}), json.dumps({"place": place})
        assert bare_schema(schema).accepts(text) == is_valid
        assert small_model(format).admits(grammar, call_turn(format, "f", {"place": place})) == is_valid
        final = f"<|channel|>final<|message|>{text}<|return|>" if format == "harmony" else text
        assert grammar.accepts(final) == is_valid


def test_a_custom_tools_lark_grammar_obeys_its_lexer():
    definition = 'start: "SELECT" NAME\nNAME: /[A-Za-z]+/\n%ignore " "'
    tool = {
        "type": "custom",
        "name": "f",
        "format": {"type": "grammar", "syntax": "lark", "definition": definition},
    }
    grammar = mw.Grammar.tools([tool], format="mistral")
    assert admits(grammar, "f", '{"input": "SELECT a"}') and not admits(grammar, "f", '{"input": "SELECTa"}')


@pytest.mark.parametrize("format", ["harmony", "hermes", "qwen3_xml"])
def test_an_open_quote_is_enforced_or_refused(format):
    def cite(words: Annotated[str, mw.Quote()]): ...

    model, grammar = small_model(format), mw.Grammar.tools([cite], format=format)
    with pytest.raises(mw.GrammarError, match="(?i)quote"):
        model.masker.compile(grammar)
    filled = grammar._with_quote_sources(["high tide in Oban"])
    assert model.client(filled, call_turn(format, "cite", {"words": "in Oban"})).summary()["tool_calls"]
    assert not model.admits(filled, call_turn(format, "cite", {"words": "in Mull"}))


def test_imports_point_one_way():
    rooms = ["_format", "_request", "_grammar", "_stream", "_prompt", "_derive"]
    for index, room in enumerate(rooms):
        for path in (Path(mw.tools.__file__).parent / room).glob("*.py"):
            text = path.read_text("utf-8")
            assert set(re.findall(r"^from maskwright\.tools\.(\w+)", text, re.M)) <= set(
                rooms[: index + 1]
            ), path
            assert "maskwright._grammar" not in text, path
