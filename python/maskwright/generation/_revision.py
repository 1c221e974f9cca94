"""Keeps masks from bending a value into nonsense.

A model that starts to copy "1 March 2024" into a date is pushed on to "1234-01-01", and one that wants words
which a quote's source lacks is pushed into some other span. So where the mask removes most of what the model
wants within a value, it is let finish the value its own way. That text is then put into a form that the
grammar takes, and the answer is rolled back to the value's start.
"""

from __future__ import annotations

import codecs
import json
import math
import re
from collections.abc import Generator, Iterator
from functools import partial

from maskwright import Grammar, Masker, Matcher, allocate_bitmask, apply_bitmask

from ._answer import Answer
from ._cursor import Path
from ._evidence import WEIGHT, weighted
from ._held import Held, Revised
from ._host import Logits
from ._outline import Keywords, values_of
from ._sampling import log_total
from ._spellings import Form, form_of

# A value as a model may write it: a string, or bare text in which a comma may group digits.
_OWN_VALUE = re.compile(r'\s*(?:"((?:[^"\\\n]|\\.)*)["\n]|([^"\s](?:[^,}\]\n]|,(?=\d))*)(?=[}\]\n]|,\D))')
# The most tokens that the model writes for a value in its own way, and for that value in the right form.
_MOST_TOKENS = 32
# What a revision may add to the sequence for a while, with the text that shows the model a form.
_ROOM = 256
# A model that is less sure than this of its own spelling has none.
_LEAST_SURE = math.log(1e-3)


def has_spellings(cases: list[Keywords]) -> bool:
    """Whether such a value may be revised at any of its tokens. Any other may be at its first."""
    return any(case.get("x-quote") or values_of(case) or form_of(case) for case in cases)


class Reviser:
    def __init__(
        self, answer: Answer, held: Held, masker: Masker, room: int | None, written: list[int]
    ) -> None:
        """`written` is the sequence after the prompt, for which the model's context has `room`."""
        self._answer, self._held, self._masker, self._written = answer, held, masker, written
        self._room = math.inf if room is None else room
        #: The last value that was looked at. None is revised twice.
        self._revised: Path | None = None

    def revision(
        self, matcher: Matcher, logits: Logits, log_allowed: float
    ) -> Generator[None, Logits, Revised | None]:
        """What to write in place of the held steps, if anything.

        `logits` follow them, and the mask leaves `log_allowed` of those. The caller takes back what this adds
        to the sequence.
        """
        held = self._held
        if not held.place or held.place.path == self._revised or len(self._written) + _ROOM > self._room:
            return None
        (_, self._revised, cases), fitted = held.place, partial(held.fitted, matcher)
        form = next(filter(None, map(form_of, cases)), None)
        own, is_whole, sure = yield from self._own_value(held.begun, logits, cases, has_form=form is not None)
        if not own or own[0] in "[]{}" or (is_whole and fitted(own)):
            return None
        words = _words_of(own)
        begun = sum((step.log_probability or 0.0) + step.log_allowed for step in held.steps)

        def revised(data: bytes, also: float = 0.0) -> Revised:
            # Other spellings of the same value compete with this one, so the text's support counts.
            own = weighted(math.exp(begun + sure), WEIGHT if self._answer.evidence.has(words) else 1.0)
            return Revised.of(data, own * math.exp(also), log_allowed)

        if is_whole:
            if data := next(filter(None, map(fitted, self._respelled(words, cases))), None):
                return revised(data)
            if form and words:
                if data := fitted(words):
                    return revised(data)
                value, also = yield from self._converted(words, form)
                if value and (data := fitted(value) or fitted(json.dumps(value))):
                    return revised(data, also)
            if own[0].isdigit() and (data := fitted(json.dumps(words))):
                return revised(data)
        is_absent = any(it.get("x-quote") for it in cases) and (
            is_whole or not self._could_begin(words, cases)
        )
        if (is_absent or (is_whole and not words)) and (data := fitted("null")):
            return Revised.of(data, held.steps[0].null_share if held.steps else 0.0, log_allowed)
        return None

    def _own_value(
        self, text: str, logits: Logits, cases: list[Keywords], has_form: bool
    ) -> Generator[None, Logits, tuple[str, bool, float]]:
        """Goes on from `text` with no mask, while that can lead somewhere.

        Returns the value, whether it is whole, and its log-probability.
        """
        vocabulary, utf8, sure = self._masker.vocabulary, codecs.getincrementaldecoder("utf-8")("ignore"), 0.0
        for _ in range(_MOST_TOKENS):
            token = int(logits[: vocabulary.size].argmax())
            self._written.append(token)
            sure += float(logits[token]) - log_total(logits)
            is_special = vocabulary._is_special(token)
            text += "\n" if is_special else utf8.decode(vocabulary.token_bytes(token))
            if match := _OWN_VALUE.match(text):
                return match[0].strip(), True, sure
            # A bare number may be meant for a string, such as a year or a postcode.
            is_convertible = (has_form or text.lstrip()[:1].isdigit()) and sure > _LEAST_SURE
            is_promising = is_convertible or self._could_begin(_words_of(text), cases)
            if is_special or not is_promising or text.lstrip()[:1] in tuple("[]{}"):
                break
            logits = yield
        return text.strip(), False, sure

    def _could_begin(self, words: str, cases: list[Keywords]) -> bool:
        """Whether an option or a quote could start with `words`, in a spelling that `_respelled` finds."""
        options = (_letters(str(value)) for case in cases for value in values_of(case))
        return any(it.startswith(_letters(words)) for it in options) or any(
            True for _ in self._spans(words, cases)
        )

    def _respelled(self, words: str, cases: list[Keywords]) -> Iterator[str]:
        """The options and quotes that differ from `words` only in case, spacing or the signs around them."""
        options = (it for case in cases for it in values_of(case) if _letters(str(it)) == _letters(words))
        for value in (*options, *dict.fromkeys(self._spans(words, cases))) if words else ():
            yield json.dumps(value, ensure_ascii=False)

    def _spans(self, words: str, cases: list[Keywords]) -> Iterator[str]:
        pattern = r"\s+".join(map(re.escape, words.strip(" .,;:!?'\"\\").split()))
        for source in filter(None, (case.get("x-quote") for case in cases)):
            for text in [source] if isinstance(source, str) else [it.text for it in self._answer.sources]:
                yield from (match[0] for match in re.finditer(pattern, text, re.IGNORECASE))

    def _converted(self, words: str, form: Form) -> Generator[None, Logits, tuple[str, float]]:
        """Unless a parser is sure, shows the model some conversions, for it to make the next."""
        if value := form.parsed(words):
            return value, 0.0
        vocabulary = self._masker.vocabulary
        self._written += vocabulary._encode(form.question(words))
        matcher = self._masker.compile(Grammar.regex(f" {form.pattern}\n")).matcher()
        bitmask, text, sure = allocate_bitmask(1, vocabulary.size), b"", 0.0
        for _ in range(_MOST_TOKENS):
            logits = (yield).copy()
            total = log_total(logits)
            matcher.fill_bitmask(bitmask)
            apply_bitmask(logits, bitmask)
            token = int(logits.argmax())
            matcher.accept_token(token)
            text, sure = text + vocabulary.token_bytes(token), sure + float(logits[token]) - total
            if matcher.is_complete:
                return text.decode().strip(), sure
            self._written.append(token)
        return "", sure


def _words_of(value: str) -> str:
    """What a value says, whole or not, without its quotation marks and escapes."""
    words = value.strip().removeprefix('"').removesuffix('"')
    try:
        return str(json.loads(f'"{words}"', strict=False)).strip()
    except ValueError:
        return words.strip()


def _letters(text: str) -> str:
    return re.sub(r"[\s_-]", "", text).casefold()
