"""Each format's masks and streams, on labelled generations and on random ones."""

import json
import random
from pathlib import Path

import jsonschema
import lark
import pytest

import maskwright as mw
from maskwright.tools import Format
from maskwright.tools._format.families import FORMAT_NAMES
from support.tool_support import KINDS, SCHEMAS, TOKENS, TOOLS, Model, function, real_model, small_model

# Both files are model-labelled.
DATA = Path(__file__).parents[1] / "data"
CASES = [json.loads(line) for line in (DATA / "tool_cases.jsonl").read_text("utf-8").splitlines()]
TURNS = [json.loads(line) for line in (DATA / "tool_turns.jsonl").read_text("utf-8").splitlines()]


def check(model: Model, grammar: mw.Grammar, text: str, expected: dict | None) -> None:
    assert model.admits(grammar, text) == (expected is not None)
    if expected is not None:
        client = model.client(grammar, text)
        assert client.summary() == {"reasoning": None, "content": None, "tool_calls": [], **expected}
        assert client.stream.finish_reason == ("tool_calls" if expected.get("tool_calls") else "stop")


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_labelled_generation(case, request):
    format = case["format"]
    fields = {key: case.get(key) for key in ("tool_choice", "parallel_tool_calls", "response_format")}
    grammar = mw.Grammar.tools(case["tools"], format=format, **fields)
    text = "".join(piece if isinstance(piece, str) else f"⟦{piece['token']}⟧" for piece in case["pieces"])
    models = [small_model(format, "special"), small_model(format, "ordinary")]
    if format in ("harmony", "llama3"):
        models.append(
            real_model(request.getfixturevalue(f"{format}_masker"), request.getfixturevalue(format)[0])
        )
    if case["valid"] and "⟦<think>⟧" not in text:
        models.append(small_model(format, "spelled"))
    for model in models:
        check(model, grammar, text, case["expect"] if case["valid"] else None)


@pytest.mark.parametrize("turn", TURNS, ids=lambda turn: turn["why"])
def test_labelled_turn(turn):
    request = {"tools": TOOLS, **turn.get("request", {})}
    grammar = mw.Grammar.tools(format=turn["format"], **request)
    for kind in turn.get("markers", ["special", "ordinary"]):
        check(small_model(turn["format"], kind), grammar, turn["text"], turn.get("expect"))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("format", FORMAT_NAMES)
def test_random_turns_make_valid_calls_and_leak_nothing(format, kind):
    model, generator = small_model(format, kind), random.Random(format + kind)
    markers = [name for name in TOKENS[format][0] if kind != "spelled" or "think" not in name.lower()]
    called = set()
    for choice in ("auto", "required"):
        grammar = mw.Grammar.tools(TOOLS, format=format, tool_choice=choice, max_reasoning_tokens=5)
        for _ in range(6):
            client = model.client(grammar, max_tokens=260)
            client.sample(generator)
            message = client.summary()
            assert message["tool_calls"] or choice == "auto"
            for call in message["tool_calls"]:
                jsonschema.validate(call["arguments"], SCHEMAS[call["name"]])
                called.add(call["name"])
            assert not [name for name in markers if name in f"{message['content']} {message['reasoning']}"]
    assert len(called) > 1


@pytest.mark.parametrize("kind", ["special", "ordinary"])
@pytest.mark.parametrize("format", FORMAT_NAMES)
def test_free_text_cannot_spell_a_marker(format, kind):
    model = small_model(format, kind)
    openings = {
        "harmony": ["⟦<|channel|>⟧final⟦<|message|>⟧a", "⟦<|channel|>⟧analysis⟦<|message|>⟧a"],
        "llama3": ["", "a"],
        "mistral_list": ["", "a"],
        "mistral": ["", "a", "⟦[THINK]⟧a"],
    }
    for opening in openings.get(format, ["", "a", "⟦<think>⟧a"]):
        for name in TOKENS[format][0]:
            matcher = model.client(mw.Grammar.tools(TOOLS, format=format), opening).stream.matcher
            *start, last = name.encode()
            assert matcher.validate_tokens([*start, last]) == len(start), (opening, name)
            assert all(map(matcher.accept_token, start))
            assert not model.allows(matcher, last)


@pytest.mark.parametrize("format", FORMAT_NAMES)
def test_custom_tools_follow_their_grammar(format):
    definition = 'start: "say " WORD | "(" start ")"\nWORD: /"[a\\\\\\n\\x01é]{2,7}"/'
    grammar = {"type": "grammar", "grammar": {"syntax": "lark", "definition": definition}}
    tools = [
        {"type": "custom", "custom": {"name": "speak", "format": grammar}},
        {"type": "custom", "name": "log"},
    ]
    grammar = mw.Grammar.tools(tools, format=format, tool_choice="required", reasoning="off")
    parser, generator, inputs = lark.Lark(definition), random.Random(format), []
    for _ in range(12):
        client = small_model(format).client(grammar, max_tokens=150)
        client.sample(generator)
        inputs += [call["input"] for call in client.summary()["tool_calls"] if call["name"] == "speak"]
    assert [parser.parse(text) for text in inputs]


def test_a_user_format_of_strings_and_building_blocks():
    gap = mw.Grammar.literal(" ") | mw.Grammar.literal("")
    format = Format(
        markers=["<function=", "</function>"],
        call_begin="<function=",
        after_name=">",
        call_end="</function>",
        separator=gap,
    )
    grammar = mw.Grammar.tools([function("f", n="integer")], format=format)
    text = 'a <b<function=f>{"n": 1}</function> <function=f>{"n": 2}</function>⟦<|eot_id|>⟧'
    calls = [{"name": "f", "arguments": {"n": n}} for n in (1, 2)]
    check(small_model("llama3"), grammar, text, {"content": "a <b", "tool_calls": calls})


def test_a_format_needs_a_marker_that_opens_calls():
    with pytest.raises(ValueError, match="must hold one of the markers"):
        Format(markers=["<a>"], call_begin="<b>")
    with pytest.raises(TypeError, match="markers must be a list"):
        Format(markers="<a>", call_begin="<a>")
