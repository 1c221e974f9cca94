"""A router outside the model decides which tool is called, and the model writes the arguments."""

import re

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache

import maskwright as mw

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def set_timer(minutes: int) -> None:
    """Starts a timer."""


def play_music(artist: str) -> None:
    """Plays an artist's songs."""


def route(request: str) -> str | None:
    """A classifier or a head on the model's hidden state would stand here."""
    if re.search(r"\bminutes?\b", request):
        return "set_timer"
    return "play_music" if "play" in request.lower() else None


tokenizer = AutoTokenizer.from_pretrained(MODEL)
model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
masker = mw.Masker(mw.Vocabulary.from_pretrained(MODEL))
# One compiled grammar serves every request, whatever the router says.
compiled = masker.compile(
    mw.Grammar.tools([set_timer, play_music], format="hermes", parallel_tool_calls=False)
)
bitmask = mw.allocate_bitmask(1, masker.vocabulary.size)

for request in ["Wake me in 20 minutes.", "Play something by Nina Simone."]:
    stream = mw.ChatStream(compiled, max_tokens=48)
    if tool := route(request):
        stream.force_tool(tool)
    chat = [{"role": "user", "content": request}]
    tokens = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_dict=True)["input_ids"]
    cache = DynamicCache()
    while not stream.finish_reason:
        with torch.no_grad():
            # The cache goes by position, because versions of transformers differ on its name.
            logits = model(torch.tensor([tokens]), None, None, cache).logits[0, -1]
        stream.matcher.fill_bitmask(bitmask)
        mw.apply_bitmask(logits, bitmask)
        tokens = [int(logits.argmax())]
        stream.push(tokens[0])
    (call,) = stream.message()["tool_calls"]
    assert call["function"]["name"] == tool
    print(request, "->", call["function"]["name"], call["function"]["arguments"])
