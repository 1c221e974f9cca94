"""`generate` finds the model's tool format, and its prompt agrees with the masks."""

import copy
import warnings

import pytest
from transformers import AutoTokenizer

import maskwright as mw
from maskwright.generation._options import Options
from maskwright.generation._task import Task
from maskwright.integrations.transformers import generate
from maskwright.integrations.transformers._generate import host_for
from maskwright.tools._adapters import FAMILIES, write_calls
from support.template_support import derived, template
from support.tiny_models import tiny_llama
from support.tool_support import TOOLS, small_model

FIND = TOOLS[:1]


@pytest.fixture(scope="module")
def with_template(smollm2_tokenizer):
    tokenizer = copy.copy(smollm2_tokenizer)

    def choose(name: str):
        tokenizer.chat_template = template(name)
        return tokenizer

    return choose


def prepare(tokenizer, constraint, prompt="Hi"):
    host = host_for(tiny_llama(), tokenizer)
    answer, compiled = Task(host, constraint, Options()).prepare(prompt)
    return compiled, tokenizer.decode(answer.prompt)


@pytest.mark.parametrize(
    ("name", "opening"),
    [("qwen3_coder", "<function=find>"), ("glm4_7", "<arg_key>query"), ("smollm2", '{"name": "find"')],
)
def test_generate_takes_tools_without_a_format(with_template, name, opening):
    tokenizer, grammar = with_template(name), mw.Grammar.tools(FIND, tool_choice="required", reasoning="off")
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        generation = generate(
            tiny_llama(), tokenizer, "Hi", grammar, max_tokens=60, allow_shortened=True, stream=True
        )
    assert generation.result()["tool_calls"][0]["function"]["name"] == "find"
    assert opening in generation.text
    assert (
        generate(tiny_llama(), tokenizer, "Hi", FIND, max_tokens=12, allow_shortened=True)["role"]
        == "assistant"
    )


def test_elsewhere_tools_need_a_format(toy_masker):
    with pytest.raises(mw.GrammarError, match="Format.from_tokenizer"):
        toy_masker.compile(mw.Grammar.tools(FIND))
    with pytest.raises(mw.GrammarError, match="declared twice"):
        mw.Grammar.tools(FIND * 2)


@pytest.mark.parametrize(
    ("name", "request_fields", "ending", "mode"),
    [
        ("qwen3", {}, "assistant\n", mw.Mode.TEXT),
        ("qwen3", {"reasoning": "off"}, "<think>\n\n</think>\n\n", mw.Mode.TEXT),
        ("qwen3", {"reasoning": "open"}, "assistant\n<think>", mw.Mode.REASONING),
        ("qwen3", {"reasoning": "off", "format": "hermes"}, "</think>\n\n", mw.Mode.TEXT),
        ("qwen3_5_think", {}, "<think>\n", mw.Mode.REASONING),
        ("qwen3_5_think", {"format": "qwen3_xml"}, "<think>\n", mw.Mode.REASONING),
        ("qwen3_5_think", {"reasoning": "optional"}, "assistant\n", mw.Mode.TEXT),
        ("qwen3_thinking_2507", {"reasoning": "off"}, "<think>\n</think>", mw.Mode.TEXT),
        ("deepseekv3_v5", {"reasoning": "open"}, "<think>", mw.Mode.REASONING),
    ],
)
@pytest.mark.filterwarnings("error::UserWarning")
def test_the_prompt_leaves_reasoning_as_the_masks_expect(with_template, name, request_fields, ending, mode):
    compiled, prompt = prepare(with_template(name), mw.Grammar.tools(FIND, **request_fields))
    assert prompt.endswith(ending) and mw.ChatStream(compiled).mode is mode


def test_a_format_that_contradicts_the_template_is_warned_of_and_taught(with_template):
    with pytest.warns(UserWarning, match="the hermes format contradicts the chat template"):
        _, prompt = prepare(with_template("qwen3_coder"), mw.Grammar.tools(FIND, format="hermes"))
    assert '{"name": "function_name"' in prompt and "<function=" not in prompt


def test_a_template_that_only_lists_tools_is_warned_of(with_template):
    with pytest.warns(UserWarning, match="does not show how the model calls them"):
        _, prompt = prepare(with_template("lfm2"), FIND)
    assert '{"name": "function_name"' in prompt


@pytest.mark.parametrize("format", FAMILIES)
def test_the_example_in_the_prompt_passes_the_masks(with_template, format):
    tool = {"name": "function_name", "parameters": {"properties": {"parameter": {"type": "string"}}}}
    grammar = mw.Grammar.tools([tool], format=format, tool_choice="required")
    example = prepare(with_template("smollm2"), grammar)[1].split("write:\n")[1].split("<|im_end|>")[0]
    model = small_model(format, "spelled")
    stops = [f"⟦{name}⟧" for name in model.names]
    assert any(model.admits(grammar, example + stop) for stop in stops), example


@pytest.mark.parametrize("name", ["gemma4", "lfm2_2_5_v2", "deepseekv4_1_flash", "nested", "type attributes"])
def test_written_calls_are_in_their_format(name):
    format = derived(template(name))
    calls = [("", "find_all", {"tags": ["a", "b"], "exact": True}), ("", "note", {"text": "é", "size": 2})]
    grammar = mw.Grammar.tools(TOOLS, format=format, tool_choice="required", reasoning="off")
    assert grammar.accepts(write_calls(format, calls))


@pytest.mark.filterwarnings("error::UserWarning")
def test_smollm3_is_shown_its_earlier_call():
    tokenizer = AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM3-3B")
    call = {"id": "a", "type": "function", "function": {"name": "find", "arguments": '{"query": "Oban"}'}}
    history = [
        {"role": "user", "content": "Hi"},
        {"role": "assistant", "content": None, "reasoning": None, "tool_calls": [call]},
        {"role": "tool", "content": "Found."},
    ]
    _, prompt = prepare(tokenizer, mw.Grammar.tools(FIND, reasoning="off"), history)
    assert '<tool_call>\n{"name": "find", "arguments": {"query": "Oban"}}\n</tool_call>' in prompt
    assert "/no_think" in prompt and "<tools>" in prompt and "To call one" not in prompt
