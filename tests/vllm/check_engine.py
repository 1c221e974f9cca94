"""vLLM's real classes without a server: its tag builders, its reasoning gate and its start-up."""

import json
import os
from types import SimpleNamespace

import pytest
from masks import ids
from vllm.config import StructuredOutputsConfig
from vllm.engine.arg_utils import EngineArgs
from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
from vllm.parser import harmony as harmony_parser
from vllm.reasoning.basic_parsers import BaseThinkingReasoningParser
from vllm.sampling_params import SamplingParams, StructuredOutputsParams
from vllm.tool_parsers.structural_tag_registry import get_model_structural_tag
from vllm.v1.request import Request
from vllm.v1.structured_output import StructuredOutputManager
from vllm_server import MODEL

from maskwright.integrations._serving import Compiler, Settings
from maskwright.integrations.vllm import register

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


class Reasoner(BaseThinkingReasoningParser):
    """SmolLM2 has no markers for reasoning, so two of its other special tokens stand in."""

    start_token = "<issue_start>"
    end_token = "<issue_closed>"


@pytest.fixture(scope="module")
def config():
    os.environ["MASKWRIGHT_VLLM"] = "1"
    register()
    speculation = {"method": "ngram", "num_speculative_tokens": 3, "prompt_lookup_max": 3}
    arguments = EngineArgs(MODEL, dtype="float32", max_model_len=256, speculative_config=speculation)
    return arguments.create_engine_config()


def test_reasoning_is_free_and_the_answer_is_not(config):
    manager = StructuredOutputManager(config)
    manager.reasoner_cls = Reasoner
    opening, closing, word, a, b = manager.tokenizer.convert_tokens_to_ids(
        [Reasoner.start_token, Reasoner.end_token, "hello", "1", "2"]
    )
    params = SamplingParams(structured_outputs=StructuredOutputsParams(regex="12"))
    request = Request("id", [word, opening], params, None)
    manager.grammar_init(request)
    request.structured_output_request._grammar.result()

    def masks(draft):
        return [ids(row) for row in manager.grammar_bitmask({"id": request}, ["id"], {"id": draft})]

    def commit(tokens):
        request.append_output_token_ids(tokens)
        return manager.accept_tokens(request, tokens)

    everything = set(range(config.model_config.get_vocab_size()))
    assert masks([]) == [everything] and commit([word])
    # Reasoning ends inside a draft.
    assert manager.validate_tokens(request, [closing, a, word]) == [closing, a]
    assert masks([word, closing, a]) == [everything, everything, {a}, {b}]
    assert commit([closing, a])
    assert masks([b]) == [{b}, {manager.tokenizer.eos_token_id}]
    assert not commit([word])
    manager.clear_backend()


def test_another_backend_stops_the_start(config, monkeypatch):
    monkeypatch.setattr(config, "structured_outputs_config", StructuredOutputsConfig(backend="guidance"))
    with pytest.raises(ValueError, match="conflicts"):
        StructuredOutputManager(config)
