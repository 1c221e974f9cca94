"""A hand-written sampling loop in NumPy. Any function from tokens to logits can be the model."""

import numpy as np

import maskwright as mw

SCHEMA = {
    "type": "object",
    "properties": {
        "id": {"type": "string", "format": "uuid"},
        "born": {"type": "string", "format": "date"},
        "tags": {"type": "array", "items": {"enum": ["red", "green", "blue"]}, "uniqueItems": True},
        "note": {"type": "string"},
    },
    "required": ["id", "born", "tags", "note"],
    "additionalProperties": False,
}

random = np.random.default_rng(0)
vocabulary = mw.Vocabulary.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")


def model(tokens: list[int]) -> np.ndarray:
    """Pure noise: whatever is valid in the output is the masks' doing."""
    return random.standard_normal(vocabulary.size, dtype=np.float32)


def sample(logits: np.ndarray) -> int:
    weights = np.exp(logits.astype(np.float64) - logits.max())
    return int(random.choice(len(weights), p=weights / weights.sum()))


compiled = mw.Masker(vocabulary).compile(mw.Grammar.json_schema(SCHEMA, whitespace="standard"))
matcher = compiled.matcher(max_tokens=90)  # Without a budget, noise would take very long to end "note".
bitmask = mw.allocate_bitmask(1, vocabulary.size)
tokens: list[int] = []
while not matcher.is_finished:
    step = matcher.forced_tokens()  # These need no logits.
    if not step:
        logits = model(tokens)
        matcher.fill_bitmask(bitmask)
        mw.apply_bitmask(logits, bitmask)
        step = [sample(logits)]
    for token in step:
        matcher.accept_token(token)
    tokens += step

print(b"".join(map(vocabulary.token_bytes, tokens[:-1])).decode())
