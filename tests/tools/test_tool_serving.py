"""What servers and other hosts take from `tools._adapters`."""

import json
import tracemalloc

import pytest
from openai.lib.streaming.chat import ChatCompletionStreamState
from openai.types.chat import ChatCompletion, ChatCompletionChunk

import maskwright as mw
from maskwright.tools import Format, for_history
from maskwright.tools._adapters import (
    FAMILIES,
    CompletionWriter,
    StopStrings,
    accept_forced,
    align_reasoning,
    format_for,
    from_data,
    has_open_call,
    join_deltas,
    logprob_entry,
    push_forced,
    text_of,
    to_data,
)
from support.template_support import derived, model_for, render, template
from support.tool_support import TOOLS, small_model

CALL = '⟦<tool_call>⟧\n{"name": "find", "arguments": {"query": "é"}}\n⟦</tool_call>⟧'


def start(format="hermes", **request):
    model = small_model(format)
    return model, mw.ChatStream(model.masker.compile(mw.Grammar.tools(TOOLS, format=format, **request)))


@pytest.mark.parametrize("include_usage", [False, True])
def test_chunks_and_the_whole_completion_agree_for_openais_client(include_usage):
    model, stream = start()
    tokens = model.encode(f"On it.\n{CALL}\n{CALL}⟦<|im_end|>⟧")
    steps = [(stream.push(token), [logprob_entry(b"\xc3", -1.5, [(b"a", -0.5)])]) for token in tokens]
    end = (stream.finish_reason, 7, len(tokens))
    writer, state = CompletionWriter("m", include_usage=include_usage), ChatCompletionStreamState()
    for chunk in [*(chunk for step in steps for chunk in writer.chunks(*step)), *writer.finish(*end)]:
        state.handle_chunk(ChatCompletionChunk.model_validate(chunk, strict=True))
    deltas, logprobs = ([item for part in parts for item in part] for parts in zip(*steps, strict=True))
    whole = ChatCompletion.model_validate(writer.whole(deltas, logprobs, *end), strict=True)
    streamed = state.get_final_completion()
    assert whole.usage.total_tokens == 7 + len(tokens)
    assert streamed.usage == (whole.usage if include_usage else None)
    for (choice,) in (whole.choices, streamed.choices):
        assert (choice.finish_reason, choice.message.content) == ("tool_calls", "On it.")
        assert [call.function.arguments for call in choice.message.tool_calls] == ['{"query": "é"}'] * 2
        assert [entry.bytes for entry in choice.logprobs.content] == [[0xC3]] * len(tokens)


@pytest.mark.parametrize(("keep", "text"), [(False, "an E "), (True, "an E END")])
def test_a_stop_string_ends_the_text(keep, text):
    stops = StopStrings(["END"], keep)
    deltas = [delta for letter in "an E END." for delta in stops.apply([{"content": letter}], is_last=False)]
    assert "".join(delta["content"] for delta in deltas) == text and stops.was_found


def test_a_stop_string_is_not_sought_across_two_parts():
    deltas = [{"reasoning": "E"}, {"content": "ND E"}]
    assert join_deltas(StopStrings("END").apply(deltas, is_last=True)) == {
        "reasoning": "E",
        "content": "ND E",
    }


def test_a_call_is_open_until_its_arguments_end():
    model, stream = start()
    for text, is_open in [
        ("a⟦<tool_call>⟧", False),
        ('\n{"name": "ping", "arguments": {', True),
        ("}", False),
    ]:
        for token in model.encode(text):
            stream.push(token)
        assert has_open_call(stream) == is_open


@pytest.mark.parametrize("character", ["é", "\u0800", "\ud7ff", "🦀", "\U00100000"])
@pytest.mark.parametrize("phrase", ["", "Enough."])
def test_reasoning_can_be_closed_inside_a_character(character, phrase):
    data = character.encode()
    for length in range(1, len(data)):
        model, stream = start(reasoning="open")
        matcher = stream.matcher.fork()
        for token in [*b"Hm ", *data[:length], *model.encode(f"{phrase}⟦</think>⟧Hello⟦<|im_end|>⟧")]:
            push_forced(stream, token)
            assert accept_forced(matcher, token)
        assert (stream.message()["reasoning"], stream.message()["content"]) == (f"Hm {phrase}", "Hello")


def test_any_other_forced_token_is_still_refused():
    model, stream = start(tool_choice="required")
    assert not accept_forced(stream.matcher, ord("a"))
    with pytest.raises(ValueError, match="not allowed"):
        push_forced(stream, ord("a"))


@pytest.mark.parametrize("name", ["qwen3", "qwen3_5_think", "deepseekv3_v5", "glm4_7"])
def test_a_thought_that_a_client_began_is_open(name):
    text = template(name)
    format, messages = derived(text), [{"role": "user", "content": "What is <think> for?"}]
    prompt = render(text, messages, None, add_generation_prompt=True)
    assert align_reasoning(format, prompt) == format
    opening = prompt.rstrip().removesuffix("</think>").removesuffix("<think>")
    for prefill, is_open in [("<think>\nWell,", True), ("Well,", False), ("<think>a</think>Well,", False)]:
        assert (align_reasoning(format, opening + prefill).reasoning == "open") == is_open


@pytest.mark.parametrize("name", FAMILIES)
def test_a_named_format_survives_json(name):
    format = FAMILIES[name]
    again = from_data(json.loads(json.dumps(to_data(format))))
    assert (again, type(again), again._conventions) == (format, type(format), format._conventions)


@pytest.mark.parametrize("channel", ["analysis", "commentary"])
def test_a_server_may_declare_a_built_in_tool(channel):
    schema = {"properties": {"cmd": {"type": "array"}}}
    tools = [*TOOLS, {"type": "built_in", "name": "container.exec", "parameters": schema}]
    model, grammar = small_model("harmony"), mw.Grammar.tools(tools, format="harmony")
    turn = f'⟦<|channel|>⟧{channel} to=container.exec⟦<|message|>⟧{{"cmd": []}}⟦<|call|>⟧'
    assert model.client(grammar, turn).summary()["tool_calls"] == [
        {"name": "container.exec", "arguments": {"cmd": []}}
    ]
    assert not model.admits(grammar, turn.replace("[]", "1"))


def test_hosted_tools_that_a_format_lacks_are_left_out():
    tools = [TOOLS[3], {"type": "web_search"}, {"type": "file_search"}]
    choice = {"type": "allowed_tools", "mode": "required", "tools": tools}
    lenient = mw.Grammar.tools(tools, format="mistral", tool_choice=choice, lenient=True)
    for grammar in (lenient, mw.Grammar.tools(tools[:1], format="mistral", tool_choice=choice)):
        assert grammar.accepts("[TOOL_CALLS]ping[ARGS]{}")
    assert all(any(name in warning for warning in lenient.warnings) for name in ("browser", "file_search"))
    with pytest.raises(mw.UnsupportedError, match="harmony format only"):
        mw.Grammar.tools(tools[:2], format="mistral", tool_choice=tools[1], lenient=True)


@pytest.mark.parametrize("options", [{}, {"thinking": True}])
def test_a_renderer_in_code_gives_the_format_of_its_template(options):
    text = template("deepseekv3_v5")
    vocabulary = model_for(text).masker.vocabulary
    format = format_for(
        lambda messages, tools, **more: render(text, messages, tools, **more), vocabulary, options
    )
    assert format == derived(text, json.dumps(options))


def test_parts_are_joined_and_never_dropped():
    parts = [{"type": "text", "text": "a"}, {"type": "output_text", "text": ""}, "b"]
    assert text_of(parts) == "a\n\nb"
    picture = [*parts, {"type": "image_url", "image_url": {"url": "data:,"}}]
    format = Format.from_pretrained("HuggingFaceTB/SmolLM3-3B")
    call = {"function": {"name": "ping", "arguments": "{}"}}
    with pytest.raises(ValueError, match="a part of the type 'image_url'"):
        for_history({"role": "assistant", "content": picture, "tool_calls": [call]}, format)


def test_a_run_of_line_breaks_is_passed_on_and_takes_memory_in_proportion():
    _, stream = start()
    tracemalloc.start()
    assert stream.matcher.accept_bytes(b"a" + b"\n" * 200_000)
    length, peak = len(stream.message()["content"]), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert length == 199_999 and peak < 2_000_000
