"""Scores whole options, where masks alone would let the first token decide."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import torch

from ._constraints import masker_for
from ._decoder import Decoder
from ._prompts import Prompt, has_chat_template, prompt_ids


def choose(
    model: Any,
    tokenizer: Any,
    prompt: Prompt,
    options: Iterable[str],
    *,
    template_options: Mapping[str, Any] | None = None,
) -> dict[str, float]:
    """The probability of each option as the model's answer, likeliest first. They sum to 1.

    Where the model answers in turns (a chat or encoder-decoder model), an option is scored with the
    stop token after it, so `"yes"` gets none of the credit for `"yes, but"`. A base model's options
    are scored as continuations: give them their leading space. The prompt is read once.
    """
    texts = [] if isinstance(options, str) else list(dict.fromkeys(options))
    if not texts or not all(isinstance(text, str) and text for text in texts):
        raise ValueError("options must be a list of one or more non-empty strings")
    vocabulary = masker_for(tokenizer, model=model).vocabulary
    is_encoder_decoder = model.config.is_encoder_decoder
    must_stop = is_encoder_decoder or has_chat_template(tokenizer)

    decoder = Decoder(model, [prompt_ids(tokenizer, prompt, None, template_options)])
    [first] = decoder.run([[]])
    scores = []
    for text in texts:
        # A decoder's output starts a document, so it gets the tokenizer's leading space.
        ids = (
            tokenizer.encode(text, add_special_tokens=False)
            if is_encoder_decoder
            else vocabulary._encode(text)
        )
        if not ids or any(map(vocabulary._is_special, ids)):
            raise ValueError(f"this tokenizer cannot write the option {text!r:.60}")
        if decoder.room is not None and len(ids) > decoder.room:
            raise ValueError(f"the prompt leaves too little of the model's context for {text!r:.60}")
        logits = first
        if fed := ids if must_stop else ids[:-1]:
            branch = decoder.fork()
            branch.append([fed[:1]])
            logits = torch.cat([first, *branch.run([fed[1:]])])
        log_probabilities = logits.log_softmax(dim=-1)
        score = log_probabilities[range(len(ids)), ids].sum()
        if must_stop:
            score += log_probabilities[-1, list(vocabulary.stop_token_ids)].logsumexp(dim=0)
        scores.append(float(score))
    probabilities = torch.tensor(scores, dtype=torch.float64).softmax(dim=0).tolist()
    return dict(sorted(zip(texts, probabilities, strict=True), key=lambda pair: -pair[1]))
