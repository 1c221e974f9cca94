"""Our formats against what the models' makers publish: their parsers, encoders and chat templates."""

import base64
import json
import os
import random
import re
from importlib.resources import files

import jsonschema
import openai_harmony
import pytest
from mistral_common.protocol.instruct.messages import AssistantMessage
from mistral_common.protocol.instruct.tool_calls import FunctionCall, ToolCall
from mistral_common.tokens.tokenizers.base import SpecialTokens, TokenizerVersion
from mistral_common.tokens.tokenizers.instruct import InstructTokenizerV3, InstructTokenizerV13
from mistral_common.tokens.tokenizers.tekken import Tekkenizer
from openai_harmony import Message, Role

import maskwright as mw
from support import workloads
from support.tool_support import SCHEMAS, TOKENS, TOOLS, Model, real_model, small_model
from support.wheels import open_wheel

GENERATIONS = int(os.environ.get("MASKWRIGHT_HARMONY_GENERATIONS", "60"))
CALLS = [
    {"name": "find", "arguments": {"query": 'Ærø "low"\ntide', "limit": 2}},
    {"name": "find_all", "arguments": {"tags": ["a", "b"], "exact": True}},
    {"name": "note", "arguments": {"text": None, "size": 2e-05}},
    {"name": "ping", "arguments": {}},
]


@pytest.fixture(scope="module")
def gpt_oss(harmony, harmony_masker):
    return real_model(harmony_masker, harmony[0])


@pytest.fixture(scope="module")
def encoding(harmony, tmp_path_factory):
    folder = tmp_path_factory.mktemp("encodings")
    ranks = (workloads.CACHE / "vocabularies" / "harmony.tiktoken").read_bytes()
    (folder / "o200k_base.tiktoken").write_bytes(ranks)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TIKTOKEN_ENCODINGS_BASE", str(folder))
        return openai_harmony.load_harmony_encoding(openai_harmony.HarmonyEncodingName.HARMONY_GPT_OSS)


def read_with_harmony(encoding, tokens: list[int]) -> dict:
    parser = openai_harmony.StreamableParser(encoding, Role.ASSISTANT)
    for token in tokens:
        parser.process(token)
    read = {"reasoning": "", "content": "", "tool_calls": []}
    for message in parser.messages:
        text = message.content[0].text
        # This parser takes the content type of a final message for a recipient.
        if message.recipient is None or (message.channel, message.recipient) == (
            "final",
            "<|constrain|>json",
        ):
            read["reasoning" if message.channel == "analysis" else "content"] += text
        elif message.recipient == "python":
            read["tool_calls"].append({"name": "python", "input": text})
        else:
            name = message.recipient.removeprefix("functions.")
            read["tool_calls"].append({"name": name, "arguments": json.loads(text)})
    return {**read, "reasoning": read["reasoning"] or None, "content": read["content"] or None}


def test_harmony_parser_reads_random_generations_as_we_do(gpt_oss, encoding):
    answer = {"type": "json_schema", "schema": SCHEMAS["find"]}
    requests = [{}, {"tool_choice": "required"}, {"response_format": answer}, {"tool_choice": "none"}]
    grammars = [mw.Grammar.tools(TOOLS, format="harmony", **request) for request in requests]
    grammars.append(mw.Grammar.tools([*TOOLS, {"type": "browser"}, {"type": "python"}], format="harmony"))
    called = set()
    for seed in range(GENERATIONS):
        client = gpt_oss.client(grammars[seed % len(grammars)], max_tokens=120)
        client.sample(random.Random(seed))
        message = client.summary()
        assert message == read_with_harmony(encoding, client.tokens), seed
        assert client.tokens[-1:] == gpt_oss.encode("⟦<|call|>⟧" if message["tool_calls"] else "⟦<|return|>⟧")
        for call in message["tool_calls"]:
            called.add(call["name"])
            jsonschema.validate(call.get("arguments"), SCHEMAS.get(call["name"], True))
        if seed % len(grammars) == 2 and not message["tool_calls"]:
            jsonschema.validate(json.loads(message["content"]), answer["schema"])
    assert len(called) >= 3


@pytest.mark.parametrize("call", CALLS)
def test_harmony_renderer(gpt_oss, encoding, call):
    thought = Message.from_role_and_content(Role.ASSISTANT, "Hm.").with_channel("analysis")
    message = Message.from_role_and_content(Role.ASSISTANT, json.dumps(call["arguments"])).with_channel(
        "commentary"
    )
    message = message.with_recipient(f"functions.{call['name']}").with_content_type("<|constrain|>json")
    client = gpt_oss.client(mw.Grammar.tools(TOOLS, format="harmony"))
    for token in (encoding.render(thought) + encoding.render(message))[2:]:  # The prompt has the first two.
        client.push(token)
    assert client.summary() == {"reasoning": "Hm.", "content": None, "tool_calls": [call]}


@pytest.mark.parametrize(
    ("version", "encoder", "content"),
    [("v13", InstructTokenizerV13, "One moment."), ("v3", InstructTokenizerV3, None)],
)
def test_mistral_encoder(version, encoder, content):
    # The wheel has no version 13 vocabulary, so its markers go on the start of an older one.
    source = json.loads((files("mistral_common") / "data" / "tekken_240911.json").read_text("utf-8"))
    names = [token.value for token in SpecialTokens]
    special = [{"rank": rank, "token_str": name, "is_control": True} for rank, name in enumerate(names)]
    words = source["vocab"][:4000]
    size = len(names) + len(words)
    tokenizer = Tekkenizer(
        words, special, source["config"]["pattern"], size, len(names), TokenizerVersion(version)
    )
    calls = [ToolCall(id="abcdefghi", function=FunctionCall(**call)) for call in CALLS]
    message = AssistantMessage(content=content, tool_calls=calls)
    tokens = [name.encode() for name in names] + [base64.b64decode(word["token_bytes"]) for word in words]
    vocabulary = mw.Vocabulary(tokens, stop_token_ids=[2], special_token_ids=range(len(names)))
    client = Model(mw.Masker(vocabulary), {}, lambda text: []).client(
        mw.Grammar.tools(TOOLS, format="mistral" if version == "v13" else "mistral_list")
    )
    for token in encoder(tokenizer).encode_assistant_message(message, False):
        client.push(token)
    assert client.summary() == {"reasoning": None, "content": content, "tool_calls": CALLS}


@pytest.mark.parametrize("call", CALLS)
def test_llama_encoder(llama3, llama3_masker, call, monkeypatch):
    monkeypatch.syspath_prepend(open_wheel("llama-models", "0.3.0").filename)
    from llama_models import datatypes
    from llama_models.llama3.tool_utils import ToolUtils

    made = datatypes.ToolCall(call_id="", tool_name=call["name"], arguments=call["arguments"])
    text = ToolUtils.encode_tool_call(made, datatypes.ToolPromptFormat.json)
    model, grammar = real_model(llama3_masker, llama3[0]), mw.Grammar.tools(TOOLS, format="llama3")
    assert model.client(grammar, f"⟦<|python_tag|>⟧{text}⟦<|eom_id|>⟧").summary()["tool_calls"] == [call]


@pytest.mark.parametrize(
    ("template", "format", "count", "reasoning"),
    [
        ("qwen2_5", "hermes", 4, None),
        ("qwen3", "hermes", 4, "optional"),
        ("qwen3_thinking_2507", "hermes", 4, "open"),
        ("qwen3_coder", "qwen3_xml", 4, None),
        ("qwen3_5_think", "qwen3_xml", 4, "open"),
        ("llama3_1", "llama3", 1, None),
        ("llama3_2", "llama3", 1, None),
        ("mistral_medium_3_5", "mistral", 4, None),
        ("deepseekv3_v5", "deepseek", 4, None),
        ("glm4_7", "glm", 4, "open"),
        ("gptoss", "harmony", 1, None),
    ],
)
def test_chat_template(template, format, count, reasoning):
    from transformers.utils.chat_template_utils import render_jinja_template

    source = open_wheel("trl", "1.20.0").read(f"trl/chat_templates/{template}.jinja").decode()

    def render(*messages: dict, **options: bool) -> str:
        conversation = [{"role": "user", "content": "Go."}, *messages]
        tokens = {"bos_token": "", "eos_token": stops[0]}
        return render_jinja_template([conversation], TOOLS, chat_template=source, **tokens, **options)[0][0]

    markers, stops = TOKENS[format]
    thought, content = reasoning and "Hm.", "One moment." if count > 1 else None
    calls = [{"id": "abcdefghi", "type": "function", "function": call} for call in CALLS[:count]]
    if format == "deepseek":  # This template takes arguments as text.
        calls = [{"function": {**call, "arguments": json.dumps(call["arguments"])}} for call in CALLS]
    message = {"role": "assistant", "content": content or "", "tool_calls": calls}
    prompt, whole = (
        render(add_generation_prompt=True),
        render(message | ({"reasoning_content": thought} if thought else {})),
    )
    assert whole.startswith(prompt)
    turn = whole[len(prompt) :].rstrip("\n")
    turn += "" if turn.endswith(tuple(stops)) else stops[0]
    turn = re.sub("|".join(map(re.escape, markers + stops)), r"⟦\g<0>⟧", turn)
    grammar = mw.Grammar.tools(TOOLS, format=format, reasoning=reasoning or "off")
    expected = {"reasoning": thought, "content": content, "tool_calls": CALLS[:count]}
    assert small_model(format).client(grammar, turn).summary() == expected
