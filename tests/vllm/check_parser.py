"""`--tool-call-parser maskwright`, from a request through vLLM's real endpoints and back."""

import json

import jsonschema
import pytest
from scripted_server import Reasoner, Server, make_config
from vllm.exceptions import VLLMClientError
from vllm.reasoning import ReasoningParserManager

WEATHER = {"type": "object", "properties": {"city": {"enum": ["Oslo", "Zürich"]}}, "required": ["city"]}
NOTE = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}
TOOLS = [
    {"type": "function", "function": {"name": "weather", "parameters": WEATHER}},
    {"type": "function", "function": {"name": "note", "parameters": NOTE}},
    {"type": "function", "function": {"name": "ping"}},
]
OPEN, CLOSE = Reasoner.start_token, Reasoner.end_token
# A family of our own, which no built-in format knows. It opens a reasoning block unless told not to.
TEMPLATE = (
    "{% if tools %}<|im_start|>system\n{{ tools | tojson }}<|im_end|>\n{% endif %}"
    "{% for message in messages %}<|im_start|>{{ message.role }}\n"
    "{% if message.reasoning_content %}<issue_start>{{ message.reasoning_content }}<issue_closed>{% endif %}"
    "{{ message.content or '' }}{% for call in message.tool_calls or [] %}"
    "<jupyter_code>{{ call.function.name }}<jupyter_text>"
    "{{ call.function.arguments | tojson }}<jupyter_output>"
    "{% endfor %}<|im_end|>\n{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n<issue_start>"
    "{% if enable_thinking is false %}<issue_closed>{% endif %}{% endif %}"
)

ReasoningParserManager.register_module("stand-in", module=Reasoner)
streamed_or_not = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


def call(name, **arguments):
    return f"<jupyter_code>{name}<jupyter_text>{json.dumps(arguments, ensure_ascii=False)}<jupyter_output>"


def calls_of(choice):
    return [(it.function.name, json.loads(it.function.arguments)) for it in choice.message.tool_calls or ()]


@pytest.fixture(scope="module", params=["plain", "drafts and a reasoning parser"])
def server(request):
    gate = {} if request.param == "plain" else {"reasoning_parser": "stand-in"}
    config = make_config(3 if gate else 0, **gate)
    return Server(config, chat_template=TEMPLATE, tool_parser="maskwright", **gate)


@streamed_or_not
def test_reasoning_content_and_calls(server, stream):
    script = f"Hm.{CLOSE}One moment.{call('weather', city='Zürich')}{call('ping')}"
    choice = server.chat(script, tools=TOOLS, stream=stream)
    assert (choice.message.reasoning, choice.message.content) == ("Hm.", "One moment.")
    assert calls_of(choice) == [("weather", {"city": "Zürich"}), ("ping", {})]
    assert choice.finish_reason == "tool_calls" and len({it.id for it in choice.message.tool_calls}) == 2


@streamed_or_not
def test_arguments_are_enforced_without_strict(server, stream):
    script = CLOSE + call("weather", city="Atlantis")
    fields = {"tools": TOOLS, "parallel_tool_calls": False, "stream": stream}
    ((name, arguments),) = calls_of(server.chat(script, **fields))
    assert name == "weather"
    jsonschema.validate(arguments, WEATHER)


def test_tool_choice(server):
    named = {"type": "function", "function": {"name": "weather"}}
    assert calls_of(server.chat(CLOSE + call("ping"), tools=TOOLS, tool_choice=named))[0][0] == "weather"
    refused = server.chat(CLOSE + call("ping"), tools=TOOLS, tool_choice="none", max_tokens=20)
    assert not calls_of(refused) and "<jupyter_code>" not in refused.message.content


@streamed_or_not
def test_an_answer_under_a_schema_follows_reasoning(server, stream):
    format = {"type": "json_schema", "json_schema": {"name": "w", "schema": WEATHER}}
    for tools in ({}, {"tools": TOOLS}):
        choice = server.chat(f'Hm.{CLOSE}{{"city": "Oslo"}}', response_format=format, stream=stream, **tools)
        assert (choice.message.reasoning, choice.message.content) == ("Hm.", '{"city": "Oslo"}')
        assert choice.finish_reason == "stop"
    choice = server.chat(f"Hm.{CLOSE}abc", structured_outputs={"regex": r"\d{3}"}, include_reasoning=False)
    assert choice.message.content.isdigit() and not choice.message.reasoning


@pytest.mark.parametrize(
    "off", [{"chat_template_kwargs": {"enable_thinking": False}}, {"reasoning_effort": "none"}]
)
def test_a_requests_template_options_decide_on_reasoning(server, off):
    choice = server.chat(f"Sure.{call('ping')}", tools=TOOLS, **off)
    assert (choice.message.content, calls_of(choice)) == ("Sure.", [("ping", {})])


@streamed_or_not
def test_ends_other_than_the_models_stop(server, stream):
    script = f"Hm.{CLOSE}Go on. STOP here~ now."
    assert server.chat(script, stop=["STOP he"], stream=stream).message.content == "Go on. "
    own = {"stop_token_ids": server.tokenizer.encode("~")}
    assert server.chat(script, stream=stream, **own).message.content == "Go on. STOP here"

    script = CLOSE + call("note", text="la " * 50)
    cut = server.chat(script, tools=TOOLS, max_tokens=24, stream=stream)
    assert cut.finish_reason == "length" and cut.message.tool_calls[0].function.arguments.endswith("la")
    shaped = server.chat(
        script, tools=TOOLS, max_tokens=24, stream=stream, vllm_xargs={"maskwright_budget": 1}
    )
    assert shaped.finish_reason == "length" and calls_of(shaped)[0][1]["text"].startswith("la la")


def test_a_bad_tool_is_refused_before_a_stream_begins(server):
    bad = {"type": "object", "properties": {"code": {"pattern": r"(a+)\1"}}}
    tools = [{"type": "function", "function": {"name": "f", "parameters": bad}}]
    with pytest.raises(VLLMClientError, match="maskwright: .*code/pattern"):
        server.chat("", tools=tools, stream=True)


def test_a_client_cannot_send_a_turn(server):
    with pytest.raises((VLLMClientError, ValueError), match="maskwright_turn|structural"):
        server.chat("", structured_outputs={"structural_tag": '{"type": "maskwright_turn", "format": {}}'})


@streamed_or_not
def test_the_responses_api(server, stream):
    tools = [{"type": "function", "name": "weather", "parameters": WEATHER}]
    text = {"format": {"type": "json_schema", "name": "n", "schema": NOTE}}
    reply = server.respond(
        f"Hm.{CLOSE}{call('weather', city='Oslo')}", input="Hi", tools=tools, text=text, stream=stream
    )
    thought, function = (reply[-1].response if stream else reply).output
    assert thought.content[0].text == "Hm."
    assert (function.name, json.loads(function.arguments)) == ("weather", {"city": "Oslo"})


def test_a_template_without_tools_is_taught_them():
    server = Server(make_config(), tool_parser="maskwright")
    messages = [{"role": "user", "content": [{"type": "text", "text": "Weather?"}]}]
    written = '<tool_call>\n{"name": "weather", "arguments": {"city": "Oslo"}}\n</tool_call>'
    choice = server.chat(written, messages, tools=TOOLS)
    assert calls_of(choice) == [("weather", {"city": "Oslo"})] and "Zürich" in server.engine.prompt
    result = {"role": "tool", "tool_call_id": choice.message.tool_calls[0].id, "content": "Sunny"}
    messages += [choice.message.model_dump(exclude_unset=True), result]
    assert server.chat("It is sunny.", messages, tools=TOOLS).message.content == "It is sunny."
    assert written in server.engine.prompt and "Sunny" in server.engine.prompt
    # Without tools, such a model's turn is nothing but its text.
    assert server.chat(written).message.content == written
