"""A server with two data-parallel engines, and a model whose template has a tool format of its own."""

import json
import re
import urllib.request

import pytest

from support.openai_client import TOOLS, WEATHER, hold_tool_loop, json_format
from support.vllm_server import LOGS, TOOL_MODEL, serve

ARGUMENTS = ["--enable-auto-tool-choice", "--tool-call-parser", "maskwright"]
ARGUMENTS += ["--data-parallel-size", "2", "--data-parallel-address", "127.0.0.1"]
QUESTION = [{"role": "user", "content": "What is the weather in Oslo?"}]


@pytest.fixture(scope="module")
def client():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VLLM_CPU_OMP_THREADS_BIND", "nobind")  # Else each engine wants a NUMA node to itself.
        with serve("two-engines", *ARGUMENTS, model=TOOL_MODEL) as client:
            yield client


def request(client, path, body=None):
    data, headers = body and json.dumps(body).encode(), {"Content-Type": "application/json"}
    with urllib.request.urlopen(
        urllib.request.Request(str(client.base_url.join(path)), data, headers)
    ) as reply:
        return reply.read().decode()


def test_each_engine_serves_our_masks(client):
    log = (LOGS / "two-engines.log").read_text()
    assert log.count("served by maskwright") == 2 and "serving without" not in log
    # xgrammar ignores `uniqueItems`.
    schema = {"type": "array", "items": {"enum": [1, 2]}, "minItems": 2, "uniqueItems": True}
    for rank in "01":
        reply = client.chat.completions.create(
            model=TOOL_MODEL,
            messages=[{"role": "user", "content": "Copy this: [1, 1]"}],
            response_format=json_format(schema),
            temperature=0,
            extra_headers={"X-data-parallel-rank": rank},
        )
        assert sorted(json.loads(reply.choices[0].message.content)) == [1, 2]
    served = re.findall(r'vllm:generation_tokens_total\{engine="(\d)".*\} [1-9]', request(client, "/metrics"))
    assert sorted(served) == ["0", "1"]


def test_a_tool_loop_with_no_format_named(client):
    hold_tool_loop(client, TOOL_MODEL, tool_choice="auto")


def test_a_tool_loop_through_the_responses_api(client):
    fields = {"model": TOOL_MODEL, "tools": [{"type": "function", **TOOLS[0]["function"]}], "temperature": 0}
    (call,) = client.responses.create(input=QUESTION, **fields).output
    assert (call.name, json.loads(call.arguments)) == ("weather", {"city": "Oslo"})
    result = {"type": "function_call_output", "call_id": call.call_id, "output": "It is 17 degrees."}
    assert "17" in client.responses.create(input=[*QUESTION, call, result], **fields).output_text


@pytest.mark.parametrize(
    ("limit", "reason"),
    [({}, "tool_use"), ({"max_tokens": 15}, "max_tokens"), ({"stop_sequences": ["city"]}, "stop_sequence")],
)
def test_anthropics_api(client, limit, reason):
    body = {"model": TOOL_MODEL, "messages": QUESTION, "max_tokens": 60, "temperature": 0}
    body |= {"tools": [{"name": "weather", "input_schema": WEATHER}], "tool_choice": {"type": "any"}}
    reply = json.loads(request(client, "/v1/messages", body | limit))
    calls = [block["input"] for block in reply["content"] if block["type"] == "tool_use"]
    assert (reply["stop_reason"], calls) == (reason, [] if limit else [{"city": "Oslo"}])
