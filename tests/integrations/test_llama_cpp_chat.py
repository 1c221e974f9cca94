"""The chat handler on the real library: with random weights, and in its server with SmolLM2's own."""

import json
import sys

import jsonschema
import numpy as np
import pytest
from openai import APIError, BadRequestError
from openai.types.chat import ChatCompletion

from maskwright.integrations.llama_cpp import ChatHandler
from support.gguf_models import MISSING, write_random_model, write_real_model
from support.live_server import live_server
from support.openai_client import STORY, TOOLS, WEATHER, check_budget, hold_tool_loop, json_format

llama_cpp = pytest.importorskip("llama_cpp", reason=MISSING)

HELLO = [{"role": "user", "content": "Hello"}]


@pytest.fixture(scope="module")
def llm(tmp_path_factory):
    write_random_model(path := tmp_path_factory.mktemp("model") / "random.gguf")
    options = {"n_ctx": 256, "n_threads": 1, "n_threads_batch": 1, "verbose": False}
    return llama_cpp.Llama(str(path), chat_handler=ChatHandler(), **options)


def ask(llm, messages=HELLO, **fields):
    """The choice, once the `openai` package has found the whole response well formed."""
    fields = {"max_tokens": 40, "seed": 0, "temperature": 1} | fields
    return ChatCompletion.model_validate(llm.create_chat_completion(messages, **fields)).choices[0]


def writing(llm, text):
    """A processor that makes the model want to write `text`."""
    script = iter([*llm.tokenize(text.encode(), add_bos=False, special=True), llm.token_eos()])
    return [lambda _, scores: np.where(np.arange(len(scores)) == next(script), 1000, 0 * scores)]


@pytest.mark.parametrize("format", [json_format(STORY), {"type": "json_object", "schema": STORY}])
@pytest.mark.parametrize("max_tokens", [24, None])
def test_a_schema_within_the_request_and_the_context(llm, format, max_tokens):
    choice = ask(llm, response_format=format, max_tokens=max_tokens)
    jsonschema.validate(json.loads(choice.message.content), STORY)
    assert choice.finish_reason == "length"


def test_without_a_budget_an_answer_is_cut_off(llm, monkeypatch):
    with pytest.raises(ValueError, match="max_tokens"):
        ask(llm, response_format=json_format(STORY), max_tokens=3)
    monkeypatch.setattr(llm, "chat_handler", ChatHandler(budget=False, whitespace="compact"))
    choice = ask(llm, response_format=json_format(STORY), max_tokens=3)
    assert choice.finish_reason == "length" and '{"story":"'.startswith(choice.message.content[:10])


def test_free_text_gets_every_token(llm):
    choice = ask(llm, logits_processor=writing(llm, "Yes or no"), max_tokens=1)
    assert (choice.message.content, choice.finish_reason) == ("Yes", "length")


def test_a_stream_says_what_the_whole_response_does(llm):
    fields = {"tools": TOOLS, "tool_choice": TOOLS[0], "max_tokens": 80, "seed": 3, "temperature": 1}
    (call,) = ask(llm, **fields).message.tool_calls
    jsonschema.validate(json.loads(call.function.arguments), WEATHER)
    deltas = [it["choices"][0]["delta"] for it in llm.create_chat_completion(HELLO, stream=True, **fields)]
    parts = [part["function"] for delta in deltas for part in delta.get("tool_calls", ())]
    assert deltas[0] == {"role": "assistant"} and parts[0]["name"] == "weather"
    assert "".join(part["arguments"] for part in parts) == call.function.arguments


def test_text_is_whole_and_ends_at_a_stop_string(llm):
    text = "日本語 🙂 " + "-" * 80 + " END of it"
    whole = ask(llm, logits_processor=writing(llm, text))
    assert (whole.message.content, whole.finish_reason) == (text, "stop")
    cut = ask(llm, logits_processor=writing(llm, text), stop=["ENDLESS", "ND of"])
    assert (cut.message.content, cut.finish_reason) == (text[:-8], "stop")


def test_a_grammar_with_bias_and_logprobs(llm):
    (seven,) = llm.tokenize(b"7", add_bos=False)
    grammar = llama_cpp.LlamaGrammar.from_string("root ::= [0-9]{3}")
    choice = ask(llm, grammar=grammar, logit_bias={str(seven): 1000}, logprobs=True, top_logprobs=2)
    assert choice.message.content == "".join(entry.token for entry in choice.logprobs.content) == "777"
    first = choice.logprobs.content[0]
    assert 0 >= first.top_logprobs[0].logprob >= first.top_logprobs[1].logprob > first.logprob


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"logits_processor": [lambda _, scores: scores - np.inf]}, "forbidden every token"),
        ({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}, r"messages\[0\]"),
        ({"messages": [{"role": "user", "content": "word " * 300}]}, "exceed context window"),
        ({"functions": [TOOLS[0]["function"]]}, "as tools"),
        ({"logit_bias": {"-1": 1}}, "logit_bias"),
    ],
)
def test_errors_reach_the_caller(llm, fields, message):
    with pytest.raises(ValueError, match=message):
        ask(llm, **fields)


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    pytest.importorskip("llama_cpp.server.settings", reason=MISSING)
    folder = tmp_path_factory.mktemp("server")
    write_real_model(model := folder / "smollm2.gguf")
    command = [sys.executable, "-m", "maskwright.integrations.llama_cpp", "--model", str(model)]
    command += ["--n_ctx", "512", "--n_threads", "1", "--n_threads_batch", "1"]
    with live_server(command, folder / "log", {}) as client:
        yield client


def test_the_server_holds_a_tool_loop(client):
    hold_tool_loop(client, "any")


def test_the_server_keeps_a_budget(client):
    check_budget(client, "any")
    reply = client.chat.completions.create(model="any", messages=HELLO, max_completion_tokens=3)
    assert reply.usage.completion_tokens == 3


@pytest.mark.parametrize(("stream", "error"), [(False, BadRequestError), (True, APIError)])
def test_the_server_names_what_is_wrong_with_a_schema(client, stream, error):
    format = json_format({"pattern": r"(a+)\1"})
    with pytest.raises(error, match="maskwright: .*#/pattern"):
        list(
            client.chat.completions.create(model="any", messages=HELLO, response_format=format, stream=stream)
        )
