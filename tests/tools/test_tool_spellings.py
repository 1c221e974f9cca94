"""Masks never damage an argument or an answer: what a template writes comes back as it was meant."""

import ast
import random
import re
import warnings

import pytest

import maskwright as mw
from support.template_support import call_message, derived, model_for, template, written_turn
from support.tool_support import function, small_model

STRINGS = [
    *(
        "",
        " ",
        "\n",
        "a\n",
        "\na",
        "    a  ",
        "\n\na\n\n",
        "a\tb\r\nc",
        "it's",
        'say "hi" now',
        "print('hi')",
    ),
    *("a\\", "\\d+", "C:\\Users\\new", 'print("a\\n")\nb', "<b>x</b> &amp;", "{a}", "é🦀\xa0\x1b\U000e0001"),
]
KEYS = ["Load the sheet", "a=b", "a,b", "f(x)", "user[name]", "/users/{id}", "é"]
TEXTS = {"type": "array", "items": {"type": "string"}}
ACT = function("act", [], text="string", last="string", texts=TEXTS, map={"type": "object", "properties": {}})
#: Templates cannot describe all of these, so only the masks get them.
LOOSE = function(
    "act",
    [],
    **ACT["function"]["parameters"]["properties"],
    either={"anyOf": [{"type": "string"}, TEXTS]},
    any={},
)
RAW = [
    "qwen3_coder",
    "qwen3_coder_v2",
    "nemotron_3_nano",
    "glm4_7",
    "laguna",
    "deepseekv4_1_flash",
    "gemma4",
    "cdata",
]
PYTHONIC = ["lfm2_2_5_v2", "lfm2_2_5_v3", "lfm2_2_5_vl_v2", "olmo3_instruct", "printed dict", "bare pythonic"]


def read(name: str, turn: str, tool: dict = LOOSE) -> dict:
    text = template(name)
    return model_for(text).client(mw.Grammar.tools([tool], format=derived(text)), turn).summary()


def written(name: str, arguments: dict) -> str:
    return written_turn(template(name), derived(template(name)), call_message(("act", arguments)), [ACT])


@pytest.mark.parametrize("name", [*RAW, *PYTHONIC])
def test_awkward_arguments_read_back(name):
    cases = [{"text": text, "last": text} for text in STRINGS]
    cases += [{"texts": STRINGS}, {"map": dict.fromkeys(KEYS, "v")}]
    cases += [
        {key: value} for key in ("either", "any") for value in ("[INFO] done [ok]", "{a} or {b}", ["a"])
    ]
    for arguments in cases:
        assert read(name, written(name, arguments))["tool_calls"] == [{"name": "act", "arguments": arguments}]


@pytest.mark.parametrize("name", ["qwen3_coder", "qwen3_5_think", "nemotron_3_nano"])
def test_line_breaks_around_a_value_may_be_left_out(name):
    arguments = {"text": "ls", "texts": ["a</parameter>"], "any": 5, "last": ""}
    turn = written(name, arguments)
    for missing in (r"(?<=[^\n])\n(?=</parameter>)", r"(?<=<parameter=text>)\n|(?<=<parameter=any>)\n"):
        turn, count = re.subn(missing, "", turn)
        assert count > 1 and read(name, turn)["tool_calls"][0]["arguments"] == arguments


@pytest.mark.parametrize("value", ["\nab\n", "\nab", "ab\n", "ab"])
def test_a_templates_line_break_never_counts_as_text(value):
    model, call = (
        small_model("qwen3_xml"),
        f"<function=f>\n<parameter=a>{value}</parameter>\n</function>⟦<|im_end|>⟧",
    )
    for least in (2, 3):
        tool = function("f", a={"type": "string", "minLength": least})
        assert model.admits(mw.Grammar.tools([tool], format="qwen3_xml"), call) == (least == 2)
        tag = {"type": "qwen_xml_parameter", "json_schema": tool["function"]["parameters"]}
        grammar = mw.Grammar.structural_tag({"type": "structural_tag", "format": tag})
        assert grammar.accepts(f"<parameter=a>{value}</parameter>") == (least == 2)


@pytest.mark.parametrize(("end", "text"), [("", "ls"), ("\n", "ls"), ("\n\n", "ls\n")])
@pytest.mark.parametrize("format", [None, {"type": "grammar", "syntax": "regex", "definition": "[^<]*"}])
def test_a_custom_tools_input_ends_at_the_closing_tag(end, text, format):
    grammar = mw.Grammar.tools([{"type": "custom", "name": "f", "format": format}], format="qwen3_xml")
    turn = f"<function=f>\n<parameter=input>\nls{end}</parameter>\n</function>⟦<|im_end|>⟧"
    assert small_model("qwen3_xml").client(grammar, turn).summary()["tool_calls"] == [
        {"name": "f", "input": text}
    ]


def test_only_a_keys_own_closing_tag_ends_its_string():
    arguments = {"text": "<b>a</b></textarea></last>", "last": "</"}
    turn = written("keys in closing tags", arguments)
    assert read("keys in closing tags", turn)["tool_calls"][0]["arguments"] == arguments


def test_spaces_around_a_bare_key_are_no_part_of_it():
    arguments = {"map": {"a b": 1, "c": [1, 2]}}
    turn = written("gemma4", arguments).replace("a b:1,", "a b : 1, ").replace("1,2", "1, 2")
    assert " : " in turn and read("gemma4", turn)["tool_calls"][0]["arguments"] == arguments


@pytest.mark.parametrize("name", ["lfm2_2_5_v2", "lfm2_2_5_v3"])
def test_a_python_literal_means_what_it_does_in_python(name):
    generator, turn = random.Random(name), written(name, {"text": "HERE"})
    parts = [*'a\té"/', *("\\" + it for it in (*"\\'\"nav/dé", "x1b", "xe9", "u00e9", "U0001f980"))]
    for _ in range(25):
        literal = "".join(generator.choices(parts, k=5))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Python warns of a backslash that starts no escape.
            meant = ast.literal_eval(f"'{literal}'")
        assert read(name, turn.replace("HERE", literal))["tool_calls"][0]["arguments"] == {"text": meant}


def test_raw_quotes_do_not_hide_a_bad_argument():
    text = template("lfm2_2_5_v2")
    grammar, turn = (
        mw.Grammar.tools([ACT], format=derived(text)),
        written("lfm2_2_5_v2", {"text": "a", "last": "b"}),
    )
    assert model_for(text).admits(grammar, turn)
    for bad in (turn.replace("last=", "lost="), turn.replace("'b'", "5"), turn.replace("last=", "text=")):
        assert not model_for(text).admits(grammar, bad)


SPACED = (
    "{% for m in messages %}{{ m.role }}: {{ m.content }}{% for c in m.tool_calls or [] %}"
    "<|do|>{{ c.function.name }}{{ c.function.arguments | tojson }}{% endfor %}"
    "{{ '\n' }}<|im_end|>{% endfor %}{% if add_generation_prompt %}assistant:{% endif %}"
)


@pytest.mark.parametrize("name", ["qwen2_5", "deepseekv4_1_flash", "mistral_large_4", "inkling", "spaced"])
@pytest.mark.parametrize("content", ["    x = 1", "\nHi", "Hi\n", " \n\nHi\n\n\n"])
def test_an_answer_keeps_its_own_whitespace(name, content):
    text = SPACED if name == "spaced" else template(name)
    turn = written_turn(text, derived(text), {"role": "assistant", "content": content}, [ACT])
    assert content in turn
    client = model_for(text).client(mw.Grammar.tools([ACT], format=derived(text)), turn)
    assert client.summary()["content"] == content


def test_without_tools_an_answer_may_start_as_a_call_does():
    client = small_model("llama3").client(
        mw.Grammar.tools([], format="llama3"), '{"name": "Ann"}⟦<|eot_id|>⟧'
    )
    assert client.summary()["content"] == '{"name": "Ann"}'
