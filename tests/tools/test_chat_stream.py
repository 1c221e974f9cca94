"""Modes, deltas, budgets, rollback and force_tool."""

import pickle
import random
import re

import pytest
from openai.lib.streaming.chat import ChatCompletionStreamState
from openai.types.chat import ChatCompletionChunk

import maskwright as mw
from maskwright import Mode
from maskwright.tools._format.families import FAMILIES, FORMAT_NAMES
from support.tool_support import KINDS, TOOLS, function, small_model

CALL = '⟦<tool_call>⟧\n{"name": "find", "arguments": {"query": "é🦀"}}\n⟦</tool_call>⟧'
STOP = "⟦<|im_end|>⟧"


def start(text="", format="hermes", kind="special", max_tokens=None, tools=TOOLS, **request):
    grammar = mw.Grammar.tools(tools, format=format, **request)
    return small_model(format, kind).client(grammar, text, max_tokens=max_tokens)


def test_each_marker_switches_the_mode_at_once():
    client = start()
    for text, mode in [
        ("", Mode.TEXT),
        ("⟦<think>⟧", Mode.REASONING),
        ("a⟦</think>⟧", Mode.TEXT),
        ("b⟦<tool_call>⟧", Mode.TOOL_NAME),
        ('\n{"name": "ping', Mode.TOOL_NAME),
        ('", "arguments": ', Mode.TOOL_ARGS),
        ("{}}\n⟦</tool_call>⟧\n⟦<tool_call>⟧", Mode.TOOL_NAME),
        ('\n{"name": "ping", "arguments": {}}\n⟦</tool_call>⟧', Mode.TOOL_ARGS),
    ]:
        client.write(text)
        assert (client.stream.mode, client.stream.finish_reason) == (mode, None)
    client.write(STOP)
    assert client.stream.mode is Mode.DONE
    assert start(reasoning="open").stream.mode is Mode.REASONING


def test_text_is_passed_on_at_once_in_whole_characters():
    stream = start().stream
    assert [stream.push(byte) for byte in "a🦀".encode()] == [
        [{"content": "a"}],
        [],
        [],
        [],
        [{"content": "🦀"}],
    ]


def test_arguments_are_passed_on_before_they_end():
    xml = "⟦<tool_call>⟧\n<function=find>\n<parameter=query>\nab"
    for client in start(CALL[: CALL.index("é")] + "ab"), start(xml, "qwen3_xml"):
        assert client.received["tool_calls"][0]["function"] == {"name": "find", "arguments": '{"query": "ab'}


@pytest.mark.parametrize("whitespace", ["flexible", "compact"])
def test_a_json_answer_after_reasoning_is_passed_on_before_it_ends(whitespace):
    text = '⟦<think>⟧a⟦</think>⟧\n\n{"b'
    assert (
        start(text, response_format={"type": "json_object"}, whitespace=whitespace).received["content"]
        == '{"b'
    )


def test_a_partly_spelled_marker_is_held_back():
    client = start("a<tool_c", kind="spelled")
    assert client.received["content"] == "a"
    client.write("u")
    assert client.received["content"] == "a<tool_cu"


def test_a_refused_token_changes_nothing():
    client = start("⟦<tool_call>⟧")
    with pytest.raises(ValueError, match="not allowed"):
        client.stream.push(ord("x"))
    client.write(CALL.removeprefix("⟦<tool_call>⟧") + STOP)
    assert client.summary()["tool_calls"] == [{"name": "find", "arguments": {"query": "é🦀"}}]


def test_call_ids_suit_the_family():
    (call,) = start("⟦[TOOL_CALLS]⟧ping⟦[ARGS]⟧", "mistral").received["tool_calls"]
    assert re.fullmatch("[a-zA-Z0-9]{9}", call["id"])
    kimi = "⟦<|tool_call_begin|>⟧functions.ping:7⟦<|tool_call_argument_begin|>⟧{}⟦<|tool_call_end|>⟧"
    first, repeated = start("⟦<|tool_calls_section_begin|>⟧" + 2 * kimi, "kimi").received["tool_calls"]
    assert first["id"] == "functions.ping:7" != repeated["id"]


def test_only_a_budget_that_binds_gives_length():
    assert start("abc" + STOP, max_tokens=200).stream.finish_reason == "stop"
    client = start(CALL[: CALL.index("é")], max_tokens=50)
    while client.model.allows(client.stream.matcher, ord("a")):
        client.write("a")
    client.sample(random.Random(0))
    assert len(client.tokens) <= 50 and client.stream.finish_reason == "length"
    assert client.summary()["tool_calls"][0]["arguments"]["query"].startswith("aaa")


@pytest.mark.parametrize("kind", KINDS)
def test_drafts_that_are_rolled_back_leave_no_trace(kind):
    client, generator = start(kind=kind), random.Random(kind)
    matcher = client.stream.matcher
    for token in client.model.encode("é\n" + CALL + "\n" + CALL + STOP):
        drafted = 0
        while drafted < 4 and not matcher.is_finished:
            drafted += matcher.accept_token(int(generator.choice(client.model.allowed(matcher))))
        client.stream.message()
        matcher.rollback(drafted)
        client.push(token)
    assert client.summary()["content"] == "é" and len(client.summary()["tool_calls"]) == 2


def test_the_message_follows_a_rollback_past_what_was_pushed():
    client = start("ab")
    stream, before = client.stream, client.stream.message()
    client.write(CALL + STOP)
    stream.matcher.rollback(len(client.tokens) - 2)
    assert (stream.message(), stream.mode, stream.finish_reason) == (before, Mode.TEXT, None)
    stream.matcher.rollback(1)
    assert stream.matcher.accept_bytes(b"cd")
    assert stream.deltas() == [{"content": "cd"}] and stream.message()["content"] == "acd"
    stream.matcher.reset()
    assert stream.push(ord("e")) == [{"content": "e"}] and stream.message()["content"] == "e"


@pytest.mark.parametrize("name", [None, "find", "ping"])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("format", FORMAT_NAMES)
def test_a_forced_call_comes_whatever_the_sampler_does(format, kind, name):
    generator = random.Random(format + kind)
    midway = {"reasoning": "open"} if FAMILIES[format].think else {}
    for text, request in [("", {}), ("", {"response_format": {"type": "json_object"}}), ("a", midway)]:
        client = start(text, format, kind, max_tokens=220, **request)
        client.stream.force_tool(name)
        client.sample(generator)
        message = client.summary()
        assert name in (None, message["tool_calls"][0]["name"])
        assert (message["reasoning"] or "") + (message["content"] or "") == text


@pytest.mark.parametrize("format", FORMAT_NAMES)
def test_one_of_many_tools_can_be_forced(format):
    tools = [function(f"tool_{index}_of_many") for index in range(1000)]
    client = start(format=format, tools=tools, parallel_tool_calls=False)
    client.stream.force_tool("tool_987_of_many")
    client.sample(random.Random(0))
    assert client.summary()["tool_calls"] == [{"name": "tool_987_of_many", "arguments": {}}]


def test_forcing_any_call_leaves_the_choice_of_tool():
    client = start(format="harmony", tools=[*TOOLS, {"type": "python"}])
    client.stream.force_tool()
    client.write(" to=")
    assert {bytes([token]) for token in client.model.allowed(client.stream.matcher)} == {b"f", b"p"}


def test_forcing_a_name_writes_the_usual_header():
    client = start(format="harmony")
    client.stream.force_tool("find")
    assert client.model.allowed(client.stream.matcher).tolist() == client.model.encode("⟦<|channel|>⟧")
    client.write('⟦<|channel|>⟧commentary to=functions.find ⟦<|constrain|>⟧json⟦<|message|>⟧{"query": ""}')


def test_a_tool_can_be_forced_inside_a_name_and_after_a_call():
    client = start('⟦<tool_call>⟧\n{"name": "f')
    client.stream.force_tool()
    with pytest.raises(ValueError, match="no call to 'ping'"):
        client.stream.force_tool("ping")
    client.stream.force_tool("find")
    client.write('ind", "arguments": {"query": ""}}\n⟦</tool_call>⟧')
    client.stream.force_tool("ping")
    client.sample(random.Random(0))
    assert [call["name"] for call in client.summary()["tool_calls"]][:2] == ["find", "ping"]


@pytest.mark.parametrize(
    ("text", "settings", "name"),
    [
        ("", {}, "missing"),
        ("", {"tool_choice": "none"}, None),
        ("", {"tool_choice": {"type": "function", "name": "find"}}, "ping"),
        ("a", {"max_tokens": 5}, "find"),
        ("a" + STOP, {}, None),
        ("{", {"response_format": {"type": "json_object"}}, None),
        ('{"name": "', {"format": "llama3", "response_format": {"type": "json_object"}}, None),
        (CALL, {"parallel_tool_calls": False}, None),
        (CALL[: CALL.index("é")], {}, None),
        ("⟦<|channel|>⟧final⟦<|message|>⟧a", {"format": "harmony"}, None),
    ],
)
def test_force_tool_refuses_and_changes_nothing(text, settings, name):
    client = start(text, **settings)
    before = client.model.allowed(client.stream.matcher).tolist()
    with pytest.raises(ValueError):
        client.stream.force_tool(name)
    assert client.model.allowed(client.stream.matcher).tolist() == before


def test_a_pickled_grammar_still_streams():
    grammar = pickle.loads(
        pickle.dumps(mw.Grammar.tools([function("find", query="string")], format="hermes"))
    )
    assert small_model("hermes").client(grammar, CALL + STOP).summary()["tool_calls"][0]["name"] == "find"


def test_a_stream_needs_a_compiled_tools_grammar():
    with pytest.raises(ValueError, match="Grammar.tools"):
        mw.ChatStream(small_model("hermes").masker.compile(mw.Grammar.literal("a")))
    with pytest.raises(TypeError, match="masker.compile"):
        mw.ChatStream(mw.Grammar.tools(TOOLS, format="hermes"))


@pytest.mark.parametrize("name", ["get", "get_time"])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("format", FORMAT_NAMES)
def test_a_name_that_begins_another_can_be_forced(format, kind, name):
    tools = [function("get", [], key="string"), function("get_time")]
    for seed in range(4):
        client = start(format=format, kind=kind, tools=tools, max_tokens=200)
        client.stream.force_tool(name)
        client.sample(random.Random(seed))
        assert client.summary()["tool_calls"][0]["name"] == name


@pytest.mark.parametrize("format", ["hermes", "qwen3_xml", "harmony"])
def test_a_long_turn_reads_the_same_after_any_rollback(format):
    generator = random.Random(format)
    client = start(format=format, reasoning="open", max_tokens=2900)
    client.write("é, then. " * 300)
    client.stream.force_tool("find")
    client.sample(generator)
    stream, tokens = client.stream, client.tokens
    while tokens:
        kept = max(0, len(tokens) - generator.choice([1, 30, 100, 1100]))
        stream.matcher.rollback(len(tokens) - kept)
        del tokens[kept:]
        fresh = start(format=format, reasoning="open").stream
        assert all(map(fresh.matcher.accept_token, tokens))
        assert without_ids(stream.message()) == without_ids(fresh.message()) and stream.mode is fresh.mode


def without_ids(message):
    return {**message, "tool_calls": [call["function"] for call in message["tool_calls"]]}


def test_openais_client_puts_the_chunks_together():
    client, state = start(), ChatCompletionStreamState()
    chunks = []
    for token in client.model.encode("On it.\n" + CALL + "\n" + CALL + STOP):
        chunks += client.stream.chunks(client.stream.push(token), model="m")
    assert client.stream.chunks() == []
    for chunk in chunks:
        state.handle_chunk(ChatCompletionChunk.model_validate(chunk, strict=True))
    assert [index for index, chunk in enumerate(chunks) if "role" in chunk["choices"][0]["delta"]] == [0]
    assert len({chunk["id"] for chunk in chunks}) == 1
    (choice,) = state.get_final_completion().choices
    assert (choice.message.role, choice.message.content) == ("assistant", "On it.")
    assert choice.finish_reason == "tool_calls"
    assert [call.function.arguments for call in choice.message.tool_calls] == ['{"query": "é🦀"}'] * 2
