"""Scores whole texts as the model's answer, where masks alone would let the first token decide."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from maskwright import Grammar

from ._decoder import Decoder
from ._host import Host, Logits
from ._options import Options
from ._sampling import log_total
from ._task import Task
from .prompt import Prompt


def choose(
    host: Host, prompt: Prompt, options: Iterable[str], template_options: Mapping[str, Any] | None
) -> dict[str, float]:
    texts = [] if isinstance(options, str) else list(dict.fromkeys(options))
    if not texts or not all(isinstance(text, str) and text for text in texts):
        raise ValueError("options must be a list of one or more non-empty strings")
    tokenizer, vocabulary = host.tokenizer, host.tokenizer.masker.vocabulary
    is_encoder_decoder = host.decoder_start is not None
    task = Task(host, Grammar.text(), Options(max_tokens=None, template_options=template_options))
    answer, decoder = task.prepare(prompt)[0], Decoder(host)
    [start] = decoder.begin([answer.prompt])
    scores = []
    for text in texts:
        # A decoder's output starts a document, so it gets the tokenizer's leading space.
        ids = tokenizer.encode(text) if is_encoder_decoder else vocabulary._encode(text)
        if not ids or any(map(vocabulary._is_special, ids)):
            raise ValueError(f"this tokenizer cannot write the option {text!r:.60}")
        if answer.max_tokens is not None and len(ids) > answer.max_tokens:
            raise ValueError(f"the prompt leaves too little of the model's context for {text!r:.60}")
        [logits] = decoder.run([0], [start + ids], [len(ids) + 1])
        score = sum(float(row[token]) - log_total(row) for row, token in zip(logits, ids, strict=False))
        if is_encoder_decoder or tokenizer.has_template:
            score += log_total(logits[-1][vocabulary.stop_token_ids]) - log_total(logits[-1])
        scores.append(score)
    probabilities = np.exp(np.array(scores) - np.logaddexp.reduce(scores)).tolist()
    return dict(sorted(zip(texts, probabilities, strict=True), key=lambda pair: -pair[1]))


def predictions(host: Host, prompt: list[int], tokens: list[int]) -> Iterable[Logits]:
    """The model's logits before each of `tokens` as an answer to `prompt`, read a few at a time."""
    decoder, size = Decoder(host), 64
    [start] = decoder.begin([prompt])
    for first in range(0, len(tokens), size):
        count = len(tokens[first : first + size])
        yield from decoder.run([0], [start + tokens[: first + count - 1]], [count])[0]
