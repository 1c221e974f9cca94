"""A batch with a grammar for each row. Its masks are filled on other threads while the model runs."""

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache

import maskwright as mw

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
REQUESTS = {
    "Is the sun a star? Answer yes or no.": mw.Grammar.choice(["Yes", "No"]),
    "Write 20 July 1969 as an ISO date.": mw.Grammar.regex(r"\d{4}-\d\d-\d\d"),
    "List three fruits as a JSON array.": mw.Grammar.json_schema(list[str], whitespace="standard"),
}

tokenizer = AutoTokenizer.from_pretrained(MODEL, padding_side="left")
model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
masker = mw.Masker(mw.Vocabulary.from_pretrained(MODEL))
matchers = [masker.compile(grammar).matcher(max_tokens=20) for grammar in REQUESTS.values()]
bitmask = mw.allocate_bitmask(len(matchers), masker.vocabulary.size)

chats = [[{"role": "user", "content": prompt}] for prompt in REQUESTS]
inputs = tokenizer.apply_chat_template(
    chats, add_generation_prompt=True, padding=True, return_dict=True, return_tensors="pt"
)
tokens, attention, cache, steps = inputs["input_ids"], inputs["attention_mask"], DynamicCache(), []
while live := [row for row, matcher in enumerate(matchers) if not matcher.is_finished]:
    filling = masker.fill_bitmasks_async(matchers, bitmask)  # A finished matcher allows only stop tokens.
    positions = (attention.cumsum(dim=1) - 1).clamp(min=0)[:, -tokens.shape[1] :]
    with torch.no_grad():
        output = model(tokens, attention, positions, cache, logits_to_keep=1)
    filling.wait()

    logits = output.logits[:, -1]
    mw.apply_bitmask(logits, bitmask)
    tokens = logits.argmax(dim=-1, keepdim=True)
    masker.accept_tokens([matchers[row] for row in live], tokens[live, 0].tolist())
    attention = torch.nn.functional.pad(attention, (0, 1), value=1)
    steps.append(tokens)

print(*tokenizer.batch_decode(torch.cat(steps, dim=1), skip_special_tokens=True), sep="\n")
