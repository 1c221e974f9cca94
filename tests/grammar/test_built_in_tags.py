"""xgrammar's built-in tags, which servers send, each on a turn in its family's own spelling."""

import json
import re
from functools import cache

import pytest

import maskwright as mw
from support.tool_support import Model, function

xgrammar = pytest.importorskip("xgrammar")

WHERE = {"type": "object", "properties": {"exact": {"type": "boolean"}}, "required": ["exact"]}
TAGS = {"type": "array", "items": {"type": "string"}}
TOOLS = [function("find", ["query"], query="string", limit="integer", tags=TAGS, where=WHERE), function("g")]
ARGUMENTS = {"query": 'a "b" <é>', "limit": 12, "tags": ["x", "y"], "where": {"exact": True}}
JSON = json.dumps(ARGUMENTS, ensure_ascii=False)


def each(argument: str) -> str:
    kinds = {str: "string", int: "number", list: "array", dict: "object"}
    return "".join(
        argument.format(
            key=key,
            value=value if isinstance(value, str) else json.dumps(value),
            is_string=json.dumps(isinstance(value, str)),
            kind=kinds[type(value)],
        )
        for key, value in ARGUMENTS.items()
    )


def dsml(section: str, space: str = "") -> str:
    tag = f"⟦｜DSML｜⟧{space}"
    arguments = each(f'<{tag}parameter name="{{key}}" string="{{is_string}}">{{value}}</{tag}parameter>\n')
    call = f'<{tag}invoke name="find">\n{arguments}</{tag}invoke>\n'
    return f"Hm.⟦</think>⟧\n\n<{tag}{section}>\n{call}</{tag}{section}>"


def deepseek(call: str) -> str:
    call = f"⟦<｜tool▁call▁begin｜>⟧{call}⟦<｜tool▁call▁end｜>⟧"
    return f"Hm.⟦</think>⟧⟦<｜tool▁calls▁begin｜>⟧{call}⟦<｜tool▁calls▁end｜>⟧"


def kimi_k3(kind: str, body: str, attributes: str = "") -> str:
    return f"⟦<|open|>⟧{kind}{attributes}⟦<|sep|>⟧{body}⟦<|close|>⟧{kind}⟦<|sep|>⟧"


def minimax_m3(key: str, body: str, attributes: str = "") -> str:
    return f"⟦]<]minimax[>[⟧<{key}{attributes}>{body}⟦]<]minimax[>[⟧</{key}>"


def cohere(key: str | None, kind: str, body: str) -> str:
    name = f' name="{key}"' if key else ""
    return f'<cofl:value{name} type="{kind}">{body}</cofl:value>'


QUERY = ARGUMENTS["query"]
QWEN_XML = each("<parameter={key}>\n{value}\n</parameter>\n")
KIMI_K3 = each(kimi_k3("argument", "{value}", ' key="{key}" type="{kind}"'))
MINIMAX_M3 = (
    minimax_m3("query", QUERY)
    + minimax_m3("limit", "12")
    + minimax_m3("tags", minimax_m3("item", "x") + minimax_m3("item", "y"))
    + minimax_m3("where", minimax_m3("exact", "true"))
)
COHERE = (
    cohere("query", "raw", QUERY)
    + cohere("limit", "json", "12")
    + cohere("tags", "list", cohere(None, "raw", "x") + cohere(None, "raw", "y"))
    + cohere("where", "dict", cohere("exact", "json", "true"))
)
# Model-written, from each family's documented format.
TURNS = {
    "llama": f'⟦<|python_tag|>⟧{{"name": "find", "parameters": {JSON}}}',
    "kimi": "Hm.⟦</think>⟧⟦<|tool_calls_section_begin|>⟧⟦<|tool_call_begin|>⟧functions.find:0"
    f"⟦<|tool_call_argument_begin|>⟧{JSON}⟦<|tool_call_end|>⟧⟦<|tool_calls_section_end|>⟧",
    "kimi_k3": "Hm.⟦<|close|>⟧think⟦<|sep|>⟧"
    + kimi_k3("response", "")
    + kimi_k3("tools", kimi_k3("call", KIMI_K3, ' tool="find" index="1"'))
    + "⟦<|close|>⟧message⟦<|sep|>⟧",
    "deepseek_r1": deepseek(f"function⟦<｜tool▁sep｜>⟧find\n```json\n{JSON}\n```"),
    "deepseek_v3_1": deepseek(f"find⟦<｜tool▁sep｜>⟧{JSON}"),
    "deepseek_v3_2": dsml("function_calls"),
    "deepseek_v4": dsml("tool_calls"),
    "deepseek_v4_1": dsml("calls", " "),
    "qwen_3": f'Hm.⟦</think>⟧\n\n⟦<tool_call>⟧\n{{"name": "find", "arguments": {JSON}}}\n⟦</tool_call>⟧',
    "qwen_3_5": f"Hm.⟦</think>⟧\n\n⟦<tool_call>⟧\n<function=find>\n{QWEN_XML}</function>\n⟦</tool_call>⟧",
    "qwen_3_coder": f"Hm.⟦</think>⟧\n\n⟦<tool_call>⟧\n<function=find>\n{QWEN_XML}</function>\n⟦</tool_call>⟧",
    "mimo": "⟦<think>⟧Hm.⟦</think>⟧⟦<tool_call>⟧<function=find>"
    + each("<parameter={key}>{value}</parameter>")
    + "</function>⟦</tool_call>⟧",
    "harmony": "⟦<|channel|>⟧analysis⟦<|message|>⟧Hm.⟦<|end|>⟧⟦<|start|>⟧assistant"
    f"⟦<|channel|>⟧commentary to=functions.find⟦<|constrain|>⟧json⟦<|message|>⟧{JSON}⟦<|call|>⟧",
    "minimax": 'Hm.⟦</think>⟧\n\n⟦<minimax:tool_call>⟧\n<invoke name="find">\n'
    + each('<parameter name="{key}">{value}</parameter>\n')
    + "</invoke>\n⟦</minimax:tool_call>⟧",
    "minimax_m3": "Hm.⟦</mm:think>⟧"
    + minimax_m3("tool_call", "\n" + minimax_m3("invoke", MINIMAX_M3, ' name="find"') + "\n"),
    "glm_4_7": "Hm.⟦</think>⟧⟦<tool_call>⟧find"
    + each("⟦<arg_key>⟧{key}⟦</arg_key>⟧⟦<arg_value>⟧{value}⟦</arg_value>⟧")
    + "⟦</tool_call>⟧",
    "gemma_4": "⟦<|channel>⟧thought\nHm.⟦<channel|>⟧⟦<|tool_call>⟧call:find"
    + f"{{query:'{QUERY}',limit:12,tags:['x','y'],where:{{exact:true}}}}".replace("'", '⟦<|"|>⟧')
    + "⟦<tool_call|>⟧",
    "cohere": 'Hm.⟦<|END_THINKING|>⟧<cofl:tool_calls><cofl:tool_call id="0" name="find">'
    f"{COHERE}</cofl:tool_call></cofl:tool_calls>",
    "exaone": f'Hm.⟦</think>⟧\n\n⟦<tool_call>⟧{{"name": "find", "arguments": {JSON}}}⟦</tool_call>⟧',
}
STOP = "⟦</s>⟧"


@cache
def model_for(turn: str, special: bool = True) -> Model:
    """Bytes, and a token for each marker of `turn`."""
    names = list(dict.fromkeys(re.findall("⟦(.*?)⟧", STOP + turn + "⟦<think>⟧⟦</think>⟧")))
    ids = {name: 256 + index for index, name in enumerate(names)}
    tokens = [*(bytes([byte]) for byte in range(256)), *(name.encode() for name in names)]
    vocabulary = mw.Vocabulary(tokens, stop_token_ids=[256], special_token_ids=[*ids.values()] * special)
    return Model(mw.Masker(vocabulary, threads=1), ids, lambda text: list(text.encode()))


def xgrammar_admits(model: Model, tag, text: str) -> bool:
    vocabulary = model.masker.vocabulary
    tokens = [vocabulary.token_bytes(token) for token in range(vocabulary.size)]
    compiler = xgrammar.GrammarCompiler(xgrammar.TokenizerInfo(tokens, stop_token_ids=[256]), max_threads=1)
    matcher = xgrammar.GrammarMatcher(compiler.compile_structural_tag(tag))
    return all(map(matcher.accept_token, model.encode(text)))


def test_every_built_in_tag_has_a_turn():
    assert set(TURNS) == set(xgrammar.builtin_structural_tag._structural_tag_registry)


@pytest.mark.parametrize("family", TURNS)
def test_a_tag_admits_its_own_call_and_no_wrong_one(family):
    turn = TURNS[family] + STOP
    tag = xgrammar.get_model_structural_tag(family, TOOLS)
    assert xgrammar_admits(model_for(turn), tag, turn)
    grammar = mw.Grammar.structural_tag(tag)
    for model in (model_for(turn), model_for(turn, special=False)):
        assert model.admits(grammar, turn)
        for right, wrong in [("12", "1x"), ("query", "quarry"), ("find", "fond"), ("exact", "exalt")]:
            assert not model.admits(grammar, turn.replace(right, wrong))


@pytest.mark.parametrize(
    "options",
    [
        {"tool_choice": "required"},
        {"tool_choice": {"type": "function", "function": {"name": "find"}}},
        {"reasoning": "auto"},
        {"reasoning": "disabled"},
        {"any_order": True, "max_whitespace_cnt": 2},
        {"exclude_special_tokens": False, "parallel_tool_calls": False},
    ],
    ids=lambda options: "-".join(options),
)
def test_the_options_of_a_tag_change_its_verdict_as_in_xgrammar(options):
    for family, turn in TURNS.items():
        tag, model = xgrammar.get_model_structural_tag(family, TOOLS, **options), model_for(turn + STOP)
        grammar = mw.Grammar.structural_tag(tag)
        for text in (turn, re.sub("^.*?Hm.⟦.*?⟧\n*", "", turn, flags=re.S)):
            assert model.admits(grammar, text + STOP) == xgrammar_admits(model, tag, text + STOP), family


@pytest.mark.parametrize("family", ["qwen_3", "qwen_3_5", "qwen_3_coder", "glm_4_7"])
def test_markers_may_be_given_as_tokens(family):
    tag = xgrammar.get_model_structural_tag(family, TOOLS, token_markers=True)
    assert model_for(TURNS[family]).admits(mw.Grammar.structural_tag(tag), TURNS[family] + STOP)


def admits(format: dict, text: str) -> bool:
    grammar = mw.Grammar.structural_tag({"type": "structural_tag", "format": format})
    return model_for(text + "⟦<|sep|>⟧").admits(grammar, text + STOP)


def test_a_special_token_in_a_regex_is_that_token():
    header = {"type": "regex", "pattern": r'key="[^"]+" type="(string|number)"<\|sep\|>'}
    assert admits(header, 'key="a" type="number"⟦<|sep|>⟧')
    assert not admits(header, 'key="a" type="number"<|sep|>')
    assert not admits(header, 'key="⟦<|sep|>⟧" type="number"⟦<|sep|>⟧')


def test_coheres_answer_markers_pass_where_only_an_action_has_a_trigger():
    action = {"begin": "<|START_ACTION|>", "content": {"type": "any_text"}, "end": "<|END_ACTION|>"}
    format = {"type": "triggered_tags", "triggers": ["<|START_ACTION|>"], "tags": [action]}
    assert admits(format, "⟦<|START_RESPONSE|>⟧Yes.⟦<|END_RESPONSE|>⟧")
    assert admits(format, "⟦<|START_THINKING|>⟧Hm.⟦<|END_THINKING|>⟧⟦<|START_ACTION|>⟧[]⟦<|END_ACTION|>⟧")
    assert not admits(format, "⟦<|USER_TOKEN|>⟧Yes.")


def test_an_xml_style_on_a_string_schema_is_raw_text():
    content = {"type": "json_schema", "style": "qwen_xml", "json_schema": {"type": "string", "maxLength": 5}}
    format = {"type": "tag", "begin": "<|sep|>", "content": content, "end": "<|close|>"}
    assert admits(format, '⟦<|sep|>⟧a"\nb⟦<|close|>⟧')
    assert not admits(format, "⟦<|sep|>⟧abcdef⟦<|close|>⟧")
