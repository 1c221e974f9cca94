"""A streaming agent loop with two tools: the model calls one, reads its result, and answers."""

import json
from collections.abc import Iterator
from typing import Annotated, Any, Literal

import torch
from pydantic import Field
from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache

import maskwright as mw

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def get_weather(city: Literal["Oban", "Paris", "Tokyo"]) -> str:
    """The weather in a city."""
    return {"Oban": "rain, 9 C", "Paris": "sun, 21 C", "Tokyo": "cloud, 16 C"}[city]


def add(a: Annotated[int, Field(ge=0, le=9999)], b: Annotated[int, Field(ge=0, le=9999)]) -> str:
    """The sum of two numbers."""
    return str(a + b)


TOOLS = {"get_weather": get_weather, "add": add}
tokenizer = AutoTokenizer.from_pretrained(MODEL)
model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
masker = mw.Masker(mw.Vocabulary.from_pretrained(MODEL))


@torch.inference_mode()
def deltas(stream: mw.ChatStream, messages: list[dict[str, str]]) -> Iterator[dict[str, Any]]:
    """Decodes one turn. A server would put each delta in a chat.completion.chunk."""
    prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=True)
    tokens, cache = prompt["input_ids"], DynamicCache()
    bitmask = mw.allocate_bitmask(1, masker.vocabulary.size)
    while stream.mode is not mw.Mode.DONE:
        # The cache goes by position, because versions of transformers differ on its name.
        logits = model(torch.tensor([tokens]), None, None, cache).logits[0, -1]
        stream.matcher.fill_bitmask(bitmask)
        mw.apply_bitmask(logits, bitmask)
        tokens = [int(logits.argmax())]
        yield from stream.push(tokens[0])


# SmolLM2's chat template knows nothing of tools, so they and their results go in as plain messages.
messages = [
    {"role": "system", "content": "You have the tools get_weather(city) and add(a, b)."},
    {"role": "user", "content": "What is the weather in Paris?"},
]
# A model this small seldom decides to call a tool. Give a larger one "auto" on every turn.
for tool_choice in ("required", "auto", "none"):
    grammar = mw.Grammar.tools(
        TOOLS.values(),
        format="hermes",
        tool_choice=tool_choice,
        parallel_tool_calls=False,
        whitespace="standard",
    )
    stream = mw.ChatStream(masker.compile(grammar), max_tokens=48)
    for delta in deltas(stream, messages):
        print(delta.get("content", ""), end="", flush=True)
        for call in delta.get("tool_calls", []):
            print(call["function"].get("name", "") + call["function"]["arguments"], end="", flush=True)
    print(f"  [{stream.finish_reason}]")
    calls = [call["function"] for call in stream.message()["tool_calls"]]
    if not calls:
        break
    for call in calls:
        result = TOOLS[call["name"]](**json.loads(call["arguments"]))
        print(f"  -> {result}")
        messages.append(
            {"role": "user", "content": f"The tool {call['name']} says: {result}. Tell me in a sentence."}
        )
