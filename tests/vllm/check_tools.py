"""Tools other than plain functions: Harmony's built-in ones, hosted, custom and loaded ones."""

import contextlib
import json
from types import SimpleNamespace

import pytest
from families import CLOSE, harmony, json_calls, xml_calls
from openai_harmony import TextContent, ToolDescription, ToolNamespaceConfig
from vllm.entrypoints.openai.responses.protocol import ResponsesRequest
from vllm.exceptions import VLLMClientError

WEATHER = {"type": "object", "properties": {"city": {"enum": ["Oslo"]}}, "required": ["city"]}
FUNCTION = {"type": "function", "name": "weather", "parameters": WEATHER}
SEARCH, PYTHON = {"type": "web_search_preview"}, {"type": "code_interpreter", "container": {"type": "auto"}}
FINAL = "<|channel|>final<|message|>Done.<|return|>"

streamed_or_not = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
needs_tool_search = pytest.mark.skipif(
    not hasattr(ResponsesRequest, "template_tools"), reason="vLLM takes these tools from 0.35 on"
)


def built_in(recipient, text):
    return f"<|channel|>analysis to={recipient} code<|message|>{text}<|call|>"


def test_harmonys_built_in_tools_beside_a_function():
    server, turn = harmony()
    for script, tools, is_allowed in [
        (built_in("browser.search", '{"query": "Oslo"}'), [FUNCTION, SEARCH], True),
        (built_in("browser.search", '{"query": 7}'), [FUNCTION, SEARCH], False),
        (built_in("python", "print(1)"), [FUNCTION, SEARCH], False),
        (built_in("python", "print(1)"), [PYTHON], True),
        (turn("Hm.", "weather", city="Oslo"), [FUNCTION, SEARCH, PYTHON], True),
        (turn("Hm.", "weather", city="Atlantis"), [FUNCTION, SEARCH, PYTHON], False),
    ]:
        server.respond(script, tools=tools, max_output_tokens=40)
        assert (server.engine.masked is None) == is_allowed, script
    only_search = {"type": "allowed_tools", "mode": "required", "tools": [SEARCH]}
    for choice in (only_search, SEARCH):
        fields = {"tools": [FUNCTION, SEARCH], "tool_choice": choice, "max_output_tokens": 30}
        reply = server.respond(built_in("browser.search", '{"query": "Oslo"}'), **fields)
        assert [item.type for item in reply.output] == ["web_search_call"]
        server.respond(turn("Hm.", "weather", city="Oslo"), **fields)
        assert server.engine.masked is not None


class Container:
    """A tool server with one tool, as an MCP server would describe it."""

    def __init__(self):
        self.calls = []

    def has_tool(self, name):
        return name == "container"

    def get_tool_description(self, name, allowed=None):
        schema = {"type": "object", "properties": {"cmd": {"enum": ["ls"]}}, "required": ["cmd"]}
        return ToolNamespaceConfig(name=name, tools=[ToolDescription.new("exec", "Runs it.", schema)])

    @contextlib.asynccontextmanager
    async def new_session(self, *_):
        yield self

    async def call_tool(self, name, arguments):
        self.calls += [(name, arguments)] * (name != "cleanup_session")
        return SimpleNamespace(content=[TextContent(text="a.txt")])

    _client_info = "a test"


def test_a_tool_servers_own_schemas_hold_in_every_round(monkeypatch):
    monkeypatch.setenv("VLLM_GPT_OSS_SYSTEM_TOOL_MCP_LABELS", "container")
    server, turn = harmony(container := Container())
    tools = [{"type": "mcp", "server_label": "container", "server_url": "unused"}]
    good, bad = (built_in("container.exec", json.dumps({"cmd": it})) for it in ("ls", "rm"))
    reply = server.respond((good, FINAL), tools=tools)
    assert container.calls == [("exec", {"cmd": "ls"})] and reply.output[-1].content[0].text == "Done."
    server.respond((good, bad, FINAL), tools=tools)
    assert container.calls == [("exec", {"cmd": "ls"})] * 3


@streamed_or_not
def test_hosted_tools_that_a_format_lacks_are_left_out(stream):
    server, turn = json_calls()

    def output(script, **fields):
        reply = server.respond(script, stream=stream, **fields)
        return (reply[-1].response if stream else reply).output

    for hosted in ({"type": "web_search"}, {"type": "file_search", "vector_store_ids": ["a"]}, PYTHON):
        assert output(f"Hm.{CLOSE}Hello.", tools=[hosted])[-1].content[0].text == "Hello."
        assert not server.engine.is_constrained
        allowed = {
            "type": "allowed_tools",
            "mode": "auto",
            "tools": [hosted, {"type": "function", "name": "weather"}],
        }
        call = output(turn("", "weather", city="Oslo"), tools=[hosted, FUNCTION], tool_choice=allowed)[-1]
        assert (call.name, json.loads(call.arguments)) == ("weather", {"city": "Oslo"})
    with pytest.raises(VLLMClientError, match="no tool to call"):
        output("", tools=[{"type": "web_search"}], tool_choice="required")


@needs_tool_search
@streamed_or_not
@pytest.mark.parametrize("family", [json_calls, xml_calls])
def test_a_custom_tools_grammar(family, stream):
    server, turn = family()
    format = {"type": "grammar", "syntax": "regex", "definition": r'"[0-9]+\\'}
    custom = {"type": "custom", "name": "dial", "format": format}
    namespace = {"type": "namespace", "name": "phone", "description": "", "tools": [custom]}
    for tool, name in ((custom, "dial"), (namespace, "phone__dial")):
        reply = server.respond(turn("", name, input='"112\\'), tools=[tool], stream=stream)
        call = (reply[-1].response if stream else reply).output[-1]
        assert (call.type, call.name, call.input) == ("custom_tool_call", "dial", '"112\\')
        assert server.engine.masked is None
        server.respond(turn("", name, input='"abc\\'), tools=[tool], stream=stream, max_output_tokens=40)
        assert server.engine.masked.endswith("abc")


@needs_tool_search
def test_a_tool_that_tool_search_has_loaded():
    server, turn = json_calls()
    search = {"type": "tool_search", "execution": "client", "description": "Finds tools."}
    step = {"call_id": "c1", "execution": "client", "status": "completed"}
    history = [
        {"role": "user", "content": "Weather?"},
        {"type": "tool_search_call", "arguments": {"query": "weather"}, **step},
        {"type": "tool_search_output", "tools": [FUNCTION], **step},
    ]
    assert (
        server.respond(turn("", "tool_search", query="weather"), tools=[search]).output[-1].type
        == "tool_search_call"
    )
    assert (
        server.respond(turn("", "weather", city="Oslo"), tools=[search], input=history).output[-1].name
        == "weather"
    )
    server.respond(turn("", "weather", city="Rome"), tools=[search], input=history, max_output_tokens=40)
    assert '"city": "R' in server.engine.masked
