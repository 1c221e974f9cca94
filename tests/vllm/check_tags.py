"""The structural tags that vLLM's own tool parsers build."""

import json
from types import SimpleNamespace

import pytest
from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
from vllm.parser import harmony as harmony_parser
from vllm.tool_parsers.structural_tag_registry import get_model_structural_tag

from maskwright.integrations._serving import Compiler, Settings
from support.vllm_server import MODEL

WEATHER = {"type": "object", "properties": {"city": {"type": "string", "minLength": 2}}, "required": ["city"]}
TOOLS = [
    {"type": "function", "function": {"name": name, "parameters": WEATHER, "strict": True}}
    for name in ("weather", "time")
]
NAMED = {"type": "function", "function": {"name": "weather"}}
THOUGHT = "<|channel|>analysis<|message|>I need the weather.<|end|><|start|>assistant"
HEADER = "<|channel|>commentary to=functions.weather <|constrain|>json<|message|>"
CALL = HEADER + '{"city":"Zürich"}<|call|>'
FINAL = "<|channel|>final<|message|>Sunny.<|return|>"


def chat_request(**fields):
    return ChatCompletionRequest(model=MODEL, messages=[{"role": "user", "content": "Hi"}], **fields)


@pytest.fixture(scope="module")
def admits(harmony, harmony_masker):
    """Whether a tag admits a gpt-oss turn, going by the masks."""
    import maskwright as mw

    compiler = Compiler(harmony_masker.vocabulary, Settings())
    bitmask = mw.allocate_bitmask(1, harmony_masker.vocabulary.size)

    def admits(tag, text):
        matcher = compiler.start("STRUCTURAL_TAG", tag)
        for token in harmony[0].encode(text, allowed_special="all"):
            matcher.fill(bitmask, 0)
            allowed = bool(bitmask[0, token // 32] >> token % 32 & 1)
            assert matcher.accept(token) == allowed and matcher.error is None
            if not allowed:
                return False
        return matcher.is_finished

    return admits


@pytest.mark.parametrize("choice", ["auto", "required", NAMED], ids=["auto", "required", "named"])
def test_harmony_tool_tags(admits, choice):
    request = chat_request(tools=TOOLS, tool_choice=choice)
    tag = get_model_structural_tag("harmony", request.tools, request.tool_choice, reasoning=False)
    preamble = "<|channel|>commentary<|message|>Let me look.<|end|><|start|>assistant"
    turns = {
        CALL: True,
        THOUGHT + CALL: True,
        THOUGHT + preamble + CALL: True,
        ' to=functions.weather<|channel|>commentary json<|message|>{"city": "Oslo"}<|call|>': True,
        CALL.replace("weather", "time"): choice != NAMED,
        THOUGHT + FINAL: choice == "auto",
        CALL.replace("weather", "stocks"): False,
        HEADER + '{"city":"X"}<|call|>': False,
        HEADER + '{"city":"Oslo"<|call|>': False,
    }
    assert {turn: admits(json.dumps(tag.model_dump()), turn) for turn in turns} == turns


def test_harmony_built_in_tools(admits):
    tag = harmony_parser.get_harmony_structural_tag([], [SimpleNamespace(type="python")], "required", False)
    tag = json.dumps(tag.model_dump())
    assert admits(tag, THOUGHT + "<|channel|>analysis to=python <|constrain|>code<|message|>print(1)<|call|>")
    assert not admits(tag, THOUGHT + FINAL)


def test_harmony_response_format(admits):
    request = chat_request(
        response_format={"type": "json_schema", "json_schema": {"name": "w", "schema": WEATHER}}
    )
    tag = harmony_parser._adjust_output_format(request).structured_outputs.structural_tag
    opening = THOUGHT + "<|channel|>final <|constrain|>json<|message|>"
    assert admits(tag, opening + '{"city": "Oslo"}<|return|>')
    assert not admits(tag, opening + "{}<|return|>")
