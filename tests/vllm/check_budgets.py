"""Budgets and drafts, from a chat request through vLLM's real scheduler to the response."""

import json

import jsonschema
import pytest
from scripted_server import Reasoner, Server, make_config
from vllm.exceptions import VLLMValidationError
from vllm.reasoning import ReasoningParserManager

SCHEMA = {
    "type": "object",
    "properties": {"story": {"type": "string"}, "rating": {"enum": [1, 2]}},
    "required": ["story", "rating"],
    "additionalProperties": False,
}
FORMAT = {"response_format": {"type": "json_schema", "json_schema": {"name": "story", "schema": SCHEMA}}}
BUDGET = {"vllm_xargs": {"maskwright_budget": True}}
STORY = json.dumps({"story": "once upon a time " * 20, "rating": 2})

ReasoningParserManager.register_module("stand-in", module=Reasoner)


@pytest.fixture(scope="module", params=[0, 3], ids=["plain", "drafts"])
def server(request):
    config = make_config(request.param, reasoning_parser="stand-in")
    return Server(config, reasoning_parser="stand-in")


def ask(server, script, **fields):
    """The prompt ends inside a reasoning block if the script closes one."""
    prompt = Reasoner.start_token if Reasoner.end_token in script else Reasoner.end_token
    # The reasoning parser needs its markers in the text. The stop token must stay out even so.
    return server.chat(script, prompt, skip_special_tokens=False, **FORMAT, **fields)


def check_shaped(choice):
    jsonschema.validate(json.loads(choice.message.content), SCHEMA)
    assert choice.finish_reason == "length"


@pytest.mark.parametrize("stream", [False, True])
def test_one_requests_budget(server, stream):
    fields = {"max_tokens": 24, "stream": stream}
    script = Reasoner.end_token + STORY
    check_shaped(ask(server, script, **BUDGET, **fields))
    cut = ask(server, script, **fields)
    assert cut.finish_reason == "length" and STORY.startswith(cut.message.content)
    roomy = ask(server, script, **BUDGET, **fields | {"max_tokens": 400})
    assert (roomy.finish_reason, roomy.message.content) == ("stop", STORY)


@pytest.mark.parametrize("words", range(20, 25))
def test_the_answer_gets_exactly_what_reasoning_leaves(server, words):
    """With drafts, reasoning ends at each place within one."""
    short = ask(server, Reasoner.end_token + STORY, max_tokens=25, **BUDGET)
    choice = ask(server, " think" * words + Reasoner.end_token + STORY, max_tokens=25 + words, **BUDGET)
    check_shaped(choice)
    assert choice.message.content == short.message.content


def test_reasoning_that_leaves_too_little_is_cut_off(server):
    choice = ask(server, " think" * 20 + Reasoner.end_token + STORY, max_tokens=24, **BUDGET)
    assert choice.finish_reason == "length" and STORY.startswith(choice.message.content)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"max_tokens": 3, **BUDGET}, "maskwright_budget"),
        ({"vllm_xargs": {"maskwright_budget": "y"}}, "true or"),
    ],
)
def test_refusals(server, fields, message):
    with pytest.raises(VLLMValidationError, match=message):
        ask(server, STORY, **fields)


def test_the_servers_budget_is_what_the_context_leaves(monkeypatch):
    monkeypatch.setenv("MASKWRIGHT_OPTIONS", '{"budget": true}')
    server = Server(make_config(max_model_len=64))
    check_shaped(server.chat(STORY, **FORMAT))
    check_shaped(server.chat(STORY, stop_token_ids=[server.tokenizer.encode("~")[0]], **FORMAT))
    cut = server.chat(STORY, vllm_xargs={"maskwright_budget": False}, **FORMAT)
    assert STORY.startswith(cut.message.content)
    assert server.chat("Hello.").finish_reason == "stop"


@pytest.mark.parametrize("drafts", [True, False])
def test_grammar_drafts_save_passes_where_the_worker_would_verify_them(monkeypatch, drafts):
    monkeypatch.setenv("MASKWRIGHT_OPTIONS", json.dumps({"drafts": drafts}))
    server = Server(config := make_config(3))
    server.engine.drafts_script = False
    answer = json.dumps({"story": "The quick brown fox jumps over the lazy dog", "rating": 2})
    choice = server.chat(answer, "Rate this: The quick brown fox jumps over the lazy dog.", **FORMAT)
    assert choice.message.content == answer
    if drafts and not getattr(config, "use_v2_model_runner", True):
        assert server.engine.passes <= 0.7 * len(server.engine.script)
    else:
        assert server.engine.passes == len(server.engine.script)
