"""Speculative decoding under a grammar: draft, cut the draft to what is valid, verify, roll back."""

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache

import maskwright as mw

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
DRAFT_LENGTH = 6
SCHEMA = {
    "type": "object",
    "properties": {"title": {"type": "string"}, "author": {"type": "string"}, "year": {"type": "integer"}},
    "required": ["title", "author", "year"],
    "additionalProperties": False,
}
PROMPT = "As JSON: The Strange Case of Dr Jekyll and Mr Hyde, by Robert Louis Stevenson, came out in 1886."


def look_up(tokens: list[int]) -> list[int]:
    """The drafter: whatever followed the last token where it was last seen. A small model also does."""
    for index in reversed(range(len(tokens) - 1)):
        if tokens[index] == tokens[-1]:
            return tokens[index + 1 : index + 1 + DRAFT_LENGTH]
    return []


tokenizer = AutoTokenizer.from_pretrained(MODEL)
model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
masker = mw.Masker(mw.Vocabulary.from_pretrained(MODEL))
matcher = masker.compile(mw.Grammar.json_schema(SCHEMA, whitespace="standard")).matcher(max_tokens=64)
bitmask = mw.allocate_bitmask(DRAFT_LENGTH + 1, masker.vocabulary.size)

messages = [{"role": "user", "content": PROMPT}]
tokens = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=True)["input_ids"]
start, passes, cache = len(tokens), 0, DynamicCache()
while not matcher.is_finished:
    draft = (matcher.forced_tokens() or look_up(tokens))[:DRAFT_LENGTH]
    draft = draft[: matcher.validate_tokens(draft)]

    # One mask for the position of each draft token, and one for the position after them.
    for row, token in enumerate(draft):
        matcher.fill_bitmask(bitmask, row)
        matcher.accept_token(token)
    matcher.fill_bitmask(bitmask, len(draft))

    unseen = torch.tensor([(tokens + draft)[cache.get_seq_length() :]])
    with torch.no_grad():
        # The cache goes by position, because versions of transformers differ on its name.
        logits = model(unseen, None, None, cache, logits_to_keep=len(draft) + 1).logits[0]
    passes += 1
    mw.apply_bitmask(logits, bitmask[: len(draft) + 1])
    wanted = logits.argmax(dim=-1).tolist()

    agreed = next((i for i, token in enumerate(draft) if token != wanted[i]), len(draft))
    if agreed < len(draft):
        matcher.rollback(len(draft) - agreed)
        cache.crop(agreed - len(draft))
    tokens += draft[:agreed]
    if not matcher.is_finished:
        matcher.accept_token(wanted[agreed])
        tokens.append(wanted[agreed])

print(tokenizer.decode(tokens[start:], skip_special_tokens=True))
print(f"{len(tokens) - start} tokens in {passes} forward passes")
