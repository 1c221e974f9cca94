"""A streaming agent loop with two tools: the model calls one, reads its result, and answers.

No format is named, so MODEL may be any chat model.
"""

import json
from typing import Annotated, Any, Literal

import torch
from pydantic import BaseModel, Field
from transformers import AutoModelForCausalLM, AutoTokenizer

import maskwright as mw
from maskwright.integrations.transformers import generate

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def get_weather(city: Literal["Oban", "Paris", "Tokyo"]) -> str:
    """The weather in a city."""
    return {"Oban": "rain, 9 C", "Paris": "sun, 21 C", "Tokyo": "cloud, 16 C"}[city]


def add(a: Annotated[int, Field(ge=0, le=9999)], b: Annotated[int, Field(ge=0, le=9999)]) -> str:
    """The sum of two numbers."""
    return str(a + b)


class Report(BaseModel):
    sky: Literal["cloud", "rain", "sun"]
    celsius: int


TOOLS = {"get_weather": get_weather, "add": add}
tokenizer = AutoTokenizer.from_pretrained(MODEL)
model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)

messages: list[dict[str, Any]] = [{"role": "user", "content": "What is the weather in Paris?"}]
# A model this small seldom decides well whether to call a tool, and unless its answer has a form, it only
# repeats the call. Give a larger one "auto" on every turn, and a response format if you want one.
for tool_choice in ("required", "none"):
    grammar = mw.Grammar.tools(
        TOOLS.values(),
        tool_choice=tool_choice,
        parallel_tool_calls=False,
        response_format=Report,
        whitespace="standard",  # Each turn is printed on one line.
    )
    turn = generate(model, tokenizer, messages, grammar, stream=True)
    for delta in turn:
        print(delta.get("content", ""), end="", flush=True)
        for call in delta.get("tool_calls", []):
            print(call["function"].get("name", "") + call["function"]["arguments"], end="", flush=True)
    print(f"  [{turn.finish_reason}]")

    message = turn.result()
    messages.append(message)
    for call in message["tool_calls"]:
        function = call["function"]
        result = TOOLS[function["name"]](**json.loads(function["arguments"]))
        print(f"  -> {result}")
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
