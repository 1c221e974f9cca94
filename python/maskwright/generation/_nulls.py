"""Lets the text decide where the model is torn between null and a string.

Greedy decoding settles that on one token: null against all strings together. A small model then opens a
string and has to make one up, or writes null though it would copy the very words. So where both are likely,
null is compared with the model's one best string, which counts for more if the text has it and for less if
not. A model that is sure of either is never overruled.
"""

from __future__ import annotations

import json
import math
import re
from collections.abc import Generator

from maskwright import Matcher, Vocabulary, allocate_bitmask, apply_bitmask

from ._answer import Answer, Step
from ._evidence import WEIGHT, is_option, is_optional_string, is_taken, strings_in
from ._fields import agreement
from ._held import Held, Place, Revised
from ._host import Logits
from ._sampling import log_total

#: A longer string is no name or phrase, but the model's own prose, which the text cannot be expected to have.
MOST_TOKENS = 10
_STRING = re.compile(r'"(?:[^"\\]|\\.)*"')


def may_become_null(place: Place, steps: list[Step]) -> bool:
    return len(steps) < MOST_TOKENS and steps[0].null_share > 0 and is_optional_string(place.cases)


class NullJudge:
    def __init__(
        self, answer: Answer, held: Held, vocabulary: Vocabulary, written: list[int], overrules: bool
    ) -> None:
        """`written` is the sequence after the prompt. Unless it `overrules`, it only finds doubts."""
        self._answer, self._held, self._vocabulary = answer, held, vocabulary
        self._written, self._overrules = written, overrules

    def revision(
        self, matcher: Matcher, step: Step, logits: Logits, wants_doubts: bool
    ) -> Generator[None, Logits, Revised | None]:
        """What to write in place of the held steps and of `step`, which was just picked from `logits`.

        The caller takes back what this adds to the sequence.
        """
        held = self._held
        if not held.place or not is_optional_string(held.place.cases):
            return None
        if whole := _STRING.match((held.begun + step.text).lstrip()):
            return self._null_instead(matcher, [*held.steps, step], whole[0]) if self._overrules else None
        if held.steps or not step.text.lstrip().startswith("n"):
            return None
        null = agreement(step, "null", is_first=True)
        is_torn = self._overrules and WEIGHT * (1 - null) > null
        if not is_torn and not wants_doubts:
            return None
        words, opening, sure = yield from self._best_copy(matcher, step, logits)
        own = WEIGHT * opening * sure
        if is_torn and own > null and (data := held.fitted(matcher, json.dumps(words, ensure_ascii=False))):
            return Revised.of(data, sure * own / (own + null))
        if words:
            self._answer.missed[held.place.path] = words, sure
        return None

    def _null_instead(self, matcher: Matcher, steps: list[Step], string: str) -> Revised | None:
        assert self._held.place is not None
        if self._answer.evidence.has(words := json.loads(string)):
            return None
        # An enum's option need not stand in the text: it may be a label.
        null, own = steps[0].null_share, 1.0 if is_option(words, self._held.place.cases) else 1 / WEIGHT
        for index, step in enumerate(steps):
            rest = "".join(it.text for it in steps[index:])
            own *= agreement(step, rest[: rest.rindex('"') + 1], is_first=index == 0)
        data = self._held.fitted(matcher, "null") if null > own else None
        return Revised.of(data, null / (null + own)) if data else None

    def _best_copy(
        self, matcher: Matcher, step: Step, logits: Logits
    ) -> Generator[None, Logits, tuple[str, float, float]]:
        """The string that the model writes if it has to, provided that the text has it and no earlier field.

        With it come the probabilities of opening a string, and then of this one.
        """
        vocabulary, answer, matcher = self._vocabulary, self._answer, matcher.fork()
        opening = vocabulary._encode(step.text.partition("n")[0] + '"')
        bitmask, data, logs = allocate_bitmask(1, vocabulary.size), b"", []
        for index in range(min(MOST_TOKENS, (answer.max_tokens or 2**31) - len(answer.steps))):
            logits = (yield) if index else logits
            if index < len(opening):
                token = opening[index]
            else:
                matcher.fill_bitmask(bitmask)
                apply_bitmask(masked := logits.copy(), bitmask)
                token = int(masked.argmax())
                data += vocabulary.token_bytes(token)
            logs.append(float(logits[token]) - log_total(logits))
            words, closed, _ = data.decode(errors="ignore").partition('"')
            if not matcher.accept_token(token) or (data and not answer.evidence.has(words)):
                break
            if closed:
                if is_taken(words, strings_in("".join(step.text for step in answer.steps))):
                    break
                return words, math.exp(sum(logs[: len(opening)])), math.exp(sum(logs[len(opening) :]))
            self._written.append(token)
        return "", 0.0, 0.0
