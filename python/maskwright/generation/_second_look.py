"""Finds the nulls that may hide a value which the text gives.

A model that has written one null is often sure of the next, right or wrong, so a null's own probability says
little. Once the answer is whole, the model is made to open a string in each null's place. If it then copies
words of the text that no other field has, the null is doubted as much as the model is sure of those words.
"""

from __future__ import annotations

import bisect
import json
import math
from collections.abc import Generator

from maskwright import Vocabulary

from ._answer import Answer
from ._cursor import values_in
from ._fields import offsets_of
from ._host import Logits
from ._outline import types_of
from ._sampling import log_total

_MOST_TOKENS = 8


def look_at_nulls(
    answer: Answer, vocabulary: Vocabulary, written: list[int]
) -> Generator[None, Logits, None]:
    """Fills `answer.missed`. `written` ends with the answer's tokens, and is used up."""
    assert answer.outline is not None
    text, before = "".join(step.text for step in answer.steps), len(written) - len(answer.steps)
    offsets = offsets_of([step.text for step in answer.steps])
    values = values_in(text, is_finished=True)
    used = {json.loads(text[start:end]).casefold() for start, end, _ in values if text[start] == '"'} - {""}
    sources = [source.text.casefold() for source in answer.sources]
    # From the last to the first, so that the model's cache is only ever rewound.
    for start, end, path in reversed(values):
        if text[start:end] != "null" or not any(
            "string" in types_of(it) for it in answer.outline.cases_at(path)
        ):
            continue
        index = bisect.bisect_right(offsets, start) - 1
        written[before + index :] = vocabulary._encode(text[offsets[index] : start] + '"')
        data, sure = b"", 0.0
        for _ in range(min(_MOST_TOKENS, (answer.max_tokens or 2**31) + before - len(written))):
            logits = yield
            token = int(logits[: vocabulary.size].argmax())
            data, sure = data + vocabulary.token_bytes(token), sure + float(logits[token]) - log_total(logits)
            words, closed, _ = data.decode(errors="ignore").casefold().partition('"')
            if not any(words in source for source in sources):
                break
            if closed:
                if words and not any(words in other or other in words for other in used):
                    answer.missed[path] = math.exp(sure)
                break
            written.append(token)
