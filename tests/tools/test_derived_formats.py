"""Formats that are read off chat templates, against transformers' rendering of those templates."""

import copy
import json
import pickle
import random
import re

import jsonschema
import pytest

import maskwright as mw
from maskwright.tools import Format, for_history
from maskwright.tools._format.data import from_data, to_data
from support.template_support import (
    INVENTED,
    REAL,
    USER,
    call_message,
    derived,
    each_argument,
    invented,
    model_for,
    render,
    template,
    written_turn,
)
from support.tool_support import SCHEMAS, TOOLS, function

ALL = [*REAL, *INVENTED]
STOP = function("stop", name="string", mile="number")["function"]["parameters"]
TRIP = function(
    "plan_trip",
    ["note"],
    note="string",
    days="integer",
    dry="boolean",
    stops={"type": "array", "items": STOP},
    tags={"type": "array", "items": {"type": "string"}, "uniqueItems": True},
    extra={"type": "object", "properties": {}},
)
ARGUMENTS = {
    "tags": ["sea", "hill"],
    "note": 'Ærø, "low" tide',
    "stops": [{"name": "Oban", "mile": 0.5}, {"name": "Mull", "mile": 12}],
    "extra": {"boat": "yes"},
    "dry": True,
    "days": -2,
}


def check_round_trip(text: str, special: bool = True) -> None:
    format, model, tools = derived(text, special=special), model_for(text, special), [TRIP, TOOLS[0]]
    calls = [("plan_trip", ARGUMENTS), ("find", {"query": "a"})][: 1 if format.separator is None else 2]
    message = call_message(*calls)
    if format.call_ids == "written":
        for index, call in enumerate(message["tool_calls"]):
            call["id"] = f"functions.{call['function']['name']}:{index}"
    turn = written_turn(text, format, message, tools)
    for choice in ("auto", "required"):
        client = model.client(mw.Grammar.tools(tools, format=format, tool_choice=choice), turn)
        assert [tuple(call.values()) for call in client.summary()["tool_calls"]] == calls
        assert client.summary()["reasoning"] == ("Hm." if "Hm." in turn else None)
    required = mw.Grammar.tools(tools, format=format, tool_choice="required")
    assert not model.admits(required, turn.replace("plan_trip", "plan_trap"))
    assert not model.admits(required, turn.replace("-2", "-x"))


@pytest.mark.parametrize("name", [name for name in ALL if name != "deepseek_r1_distill"])
def test_a_templates_own_turns_read_back(name):
    check_round_trip(template(name))


@pytest.mark.parametrize(
    "name", ["qwen3", "qwen3_coder", "gemma4", "glm4_7", "gptoss", "inkling", "lfm2_2_5_v2"]
)
@pytest.mark.parametrize("special", [True, False])
def test_delimiters_may_have_any_names(name, special):
    text = template(name)
    for old, new in [("tool_call", "deed"), ("think", "muse"), ("arg_", "x"), ("channel", "lane")]:
        text = re.sub(rf"(</?\|?\w*){old}(?=\w*\|?>)", rf"\1{new}", text)
    text = text.replace("function=", "fn:").replace("/function>", "/fn>")
    assert text != template(name)
    check_round_trip(text, special)


@pytest.mark.parametrize("name", ALL)
def test_random_turns_are_valid_and_render_again(name):
    text, generator, called = template(name), random.Random(name), set()
    format, model = derived(text), model_for(text)
    # Some templates cannot describe a union of types.
    shown = [TOOLS[0], TOOLS[1], TOOLS[3]]
    for choice in ("auto", "required"):
        grammar = mw.Grammar.tools([*TOOLS, TRIP], format=format, tool_choice=choice, max_reasoning_tokens=5)
        for _ in range(4):
            client = model.client(grammar, max_tokens=400)
            client.sample(generator)
            calls = client.summary()["tool_calls"]
            assert calls or choice == "auto"
            for call in calls:
                schema = SCHEMAS.get(call["name"], TRIP["function"]["parameters"])
                jsonschema.validate(call["arguments"], schema)
                called.add(call["name"])
            message = for_history(client.stream.message(), format)
            again = render(text, [USER, message], shown).partition("Hello.")[2]
            assert all(call["name"] in again for call in calls)
    assert called


@pytest.mark.parametrize("name", ALL)
def test_a_forced_call_comes(name):
    text, tools = template(name), [function("get"), function("get_time", zone="string")]
    grammar = mw.Grammar.tools(tools, format=derived(text))
    for wanted in ("get", "get_time"):
        client = model_for(text).client(grammar, max_tokens=300)
        client.stream.force_tool(wanted)
        client.sample(random.Random(name))
        assert client.summary()["tool_calls"][0]["name"] == wanted


@pytest.mark.parametrize("name", ALL)
def test_a_format_survives_json_and_pickle(name):
    format = derived(template(name))
    again = from_data(json.loads(json.dumps(to_data(format))))
    assert (again, again._conventions) == (format, format._conventions)
    grammar = pickle.loads(pickle.dumps(mw.Grammar.tools(TOOLS, format=format, tool_choice="required")))
    client = model_for(template(name)).client(grammar, max_tokens=300)
    client.sample(random.Random(0))
    assert client.summary()["tool_calls"]


@pytest.mark.parametrize(
    ("name", "options", "think", "state"),
    [
        ("qwen3", {}, "<think>", "optional"),
        ("qwen3", {"enable_thinking": False}, "<think>", "off"),
        ("qwen3_5_think", {}, "<think>", "open"),
        ("qwen3_5_think", {"enable_thinking": False}, "<think>", "off"),
        ("deepseek_r1_distill", {}, "<think>", "open"),
        ("deepseekv3_v5", {}, "<think>", "off"),
        ("deepseekv3_v5", {"thinking": True}, "<think>", "open"),
        ("gemma4", {"enable_thinking": True}, "<|channel>thought", "optional"),
        ("glm4_7", {}, "<think>", "open"),
        ("qwen2_5", {}, None, "off"),
    ],
)
def test_the_format_knows_how_the_prompt_leaves_reasoning(name, options, think, state):
    format = derived(template(name), json.dumps(options))
    assert (format.think and format.think[0], format.reasoning) == (think, state)
    client = model_for(template(name)).client(mw.Grammar.tools(TOOLS, format=format))
    assert client.stream.mode is (mw.Mode.REASONING if state == "open" else mw.Mode.TEXT)


@pytest.mark.parametrize(
    ("text", "error", "message"),
    [
        (template("smollm2"), mw.UnsupportedError, "does not show tool calls, and its instructions spell no"),
        ("{{ raise_exception('No tools!') }}", mw.UnsupportedError, "raises TemplateError: No tools!"),
        ("{{ messages.append(1) }}", mw.UnsupportedError, "SecurityError"),
        ("\n{% if %}", mw.GrammarError, "not valid Jinja: line 2"),
        (invented("<do>{{ f.arguments | tojson }}{{ f.name }}</do>"), mw.UnsupportedError, "before its name"),
        (
            invented("<do {{ f.name }}>" + each_argument("<p {{ k }}>{{ v | e }}</p>")),
            mw.UnsupportedError,
            "no tool format fits.*maskwright.tools.Format",
        ),
        (
            invented("<do>{{ f.name }} {{ f.arguments | tojson | replace('2.5', '2,5') }}</do>"),
            mw.UnsupportedError,
            "a call with a value of each type, which it writes as .*2,5.* is not admitted; describe",
        ),
        (b"{{ messages }}", TypeError, "text of a Jinja template"),
    ],
    ids=["no calls", "raises", "unsafe", "syntax", "name last", "entities", "proof", "bytes"],
)  # fmt: skip
def test_a_template_that_cannot_be_followed_is_refused(text, error, message, toy_vocabulary):
    with pytest.raises(error, match=message):
        Format.from_chat_template(text, toy_vocabulary)


def test_instructions_count_where_no_call_is_shown():
    format = Format.from_pretrained("HuggingFaceTB/SmolLM3-3B")
    assert (format.call_begin, format.think, format.reasoning) == (
        "<tool_call>",
        ("<think>", "</think>"),
        "optional",
    )
    message = for_history({**call_message(("find", '{"query": "é"}')), "content": "Wait."}, format)
    text = 'Wait.\n<tool_call>\n{"name": "find", "arguments": {"query": "é"}}\n</tool_call>'
    assert message == {"role": "assistant", "content": text}


def test_a_tokenizer_and_its_folder_give_the_same_format(smollm2_tokenizer, tmp_path):
    tokenizer = copy.deepcopy(smollm2_tokenizer)
    with pytest.raises(mw.UnsupportedError, match="does not show tool calls"):
        Format.from_tokenizer(tokenizer)
    tokenizer.response_template = {
        "start_anchor": "<|im_start|>assistant\n",
        "fields": {
            "thinking": {"open": "<hm>", "close": "</hm>"},
            "tool_calls": {
                "open_pattern": r"\s*<do>",
                "close": "</do>",
                "content": "json",
                "transform": {"type": "function", "function": "{content}"},
            },
        },
    }
    format = Format.from_tokenizer(tokenizer)
    turn = '<hm>A.</hm><do>\n{"name": "ping", "arguments": {}}\n</do>'
    assert mw.Grammar.tools(TOOLS, format=format, tool_choice="required").accepts(turn)

    tokenizer.chat_template = {"default": tokenizer.chat_template, "tool_use": template("qwen3_5_think")}
    tokenizer.save_pretrained(tmp_path)
    format = Format.from_tokenizer(tokenizer)
    assert format == Format.from_pretrained(tmp_path) and format.reasoning == "open"
    assert Format.from_pretrained(tmp_path, template_options={"enable_thinking": False}).reasoning == "off"
    tokenizer.chat_template = None
    with pytest.raises(mw.UnsupportedError, match="has no chat template"):
        Format.from_tokenizer(tokenizer)


@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("qwen3", "reasoning_content"),
        ("gptoss", "thinking"),
        ("glm4_7", "reasoning_content"),
        ("gemma4", None),
    ],
)
def test_history_keeps_reasoning_inside_a_tool_loop(name, key):
    text = template(name)
    message = {**call_message(("find", '{"query": "é"}')), "content": "Wait.", "reasoning": "A thought."}
    kept = for_history(message, derived(text))
    assert key is None or "A thought." in kept[key]
    result = {"role": "tool", "tool_call_id": "abcdefgh0", "content": "Found."}
    shown = render(text, [USER, kept, result], [TOOLS[0]], add_generation_prompt=True).partition("Hello.")[2]
    assert all(part in shown for part in ("A thought.", "Wait.", "é", "Found.")) and "\\" not in shown


def test_history_for_openai():
    answer = {"role": "assistant", "content": None, "reasoning": "Hm.", "tool_calls": []}
    assert for_history(answer) == {"role": "assistant", "content": ""}
    assert for_history(call_message(("f", {"a": 1}))) == call_message(("f", '{"a": 1}'))
    assert for_history(USER, "hermes") == USER
    with pytest.raises(ValueError, match="call to 'f' are not whole JSON"):
        for_history(call_message(("f", '{"a": ')), "hermes")
    with pytest.raises(TypeError, match="a dict with a role"):
        for_history([answer])
