"""Families whose prompts vLLM writes in code, and which have no template to read."""

import json
from pathlib import Path

import families
import pytest
from apis import chat
from vllm.renderers.registry import RENDERER_REGISTRY

TRIP = {
    "type": "object",
    "properties": {"city": {"enum": ["Oslo"]}, "days": {"type": "integer"}},
    "required": ["city", "days"],
}
TOOLS, CALL = {"trip": TRIP}, [("trip", {"city": "Oslo", "days": 3})]


def check(server, script, thought):
    for stream in (False, True):
        reply = chat(server, script, TOOLS, "auto", stream)
        assert (server.engine.masked, reply.reasoning, reply.values()) == (None, thought, CALL)
    chat(server, script.replace("Oslo", "Rome"), TOOLS, "auto", False, max_tokens=len(server.encode(script)))
    assert server.engine.masked.endswith(("R", "Rome"))


@pytest.mark.parametrize(
    "tokenizer",
    [
        ("tekken_240718.json", "tekken.json", 131072),
        ("mistral_instruct_tokenizer_240323.model.v3", "tokenizer.model.v3", 32768),
    ],
    ids=["Nemo", "7B"],
)
def test_mistral_from_before_its_args_token(tokenizer):
    server = families.mistral(*tokenizer)
    opening = server.tokenizer.get_vocab()["[TOOL_CALLS]"]
    server.encode = lambda text: [opening, *server.tokenizer.tokenizer.encode(text, bos=False, eos=True)]
    check(server, json.dumps([{"name": name, "arguments": arguments} for name, arguments in CALL]), "")


@pytest.mark.parametrize("mode", ["deepseek_v32", "deepseek_v4", "deepseek_v41"])
def test_deepseek(mode):
    """The script is what vLLM's own renderer writes for the turn."""
    if mode not in RENDERER_REGISTRY.renderers:
        pytest.skip(f"this vLLM has no {mode}")
    stop, roles = "<｜end▁of▁sentence｜>", ["<｜User｜>", "<｜Assistant｜>", "<｜System｜>"]
    server = families.rendered_in_code(
        mode, [stop, "<｜begin▁of▁sentence｜>"], [*roles, "<think>", "</think>", "｜DSML｜"]
    )
    calls = [
        {"type": "function", "function": {"name": it, "arguments": json.dumps(args)}} for it, args in CALL
    ]
    asked = [{"role": "user", "content": "Hi"}]
    answered = [*asked, {"role": "assistant", "content": "", "reasoning": "Hm.", "tool_calls": calls}]
    tools = [{"type": "function", "function": {"name": "trip", "parameters": TRIP}}]
    prompt, whole = (
        server.tokenizer.apply_chat_template(it, tools, tokenize=False) for it in (asked, answered)
    )
    check(server, whole.removeprefix(prompt).removesuffix(stop), "Hm." * prompt.endswith("<think>"))

    thinking = {"chat_template_kwargs": {"thinking": True}}
    message = server.chat("Hm.</think>Hello.", **thinking).message
    assert (message.reasoning, message.content, server.engine.is_constrained) == ("Hm.", "Hello.", False)


def test_kimi_k3():
    markers = ["<|end_of_msg|>", "<|open|>", "<|close|>", "<|sep|>"]
    server = families.rendered_in_code("kimi_k3", markers, [], Path(__file__).with_name("xtml_tokenizer.py"))
    thought, end = "Hm.<|close|>think<|sep|><|open|>response<|sep|>", "<|close|>message<|sep|>"
    calls = (
        '<|open|>tools<|sep|><|open|>call tool="trip" index="1"<|sep|>'
        '<|open|>argument key="city" type="string"<|sep|>Oslo<|close|>argument<|sep|>'
        '<|open|>argument key="days" type="number"<|sep|>3<|close|>argument<|sep|>'
        "<|close|>call<|sep|><|close|>tools<|sep|>"
    )
    check(server, f"{thought}<|close|>response<|sep|>{calls}{end}", "Hm.")
    message = server.chat(f"{thought}Hello.<|close|>response<|sep|>{end}").message
    assert (message.reasoning, message.content, server.engine.is_constrained) == ("Hm.", "Hello.", False)
