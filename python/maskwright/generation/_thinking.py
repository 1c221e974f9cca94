"""Free reasoning before the answer: in the model's own block, or else in plain text."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

from maskwright import CompiledGrammar, Grammar

from ._host import Tokenizer

#: For a model without a reasoning block: what it is asked, and the texts around its reasoning.
INSTRUCTION = "Before you answer, think it through briefly in plain text."
_PLAIN_OPENING, _PLAIN_CLOSING = "Let me think.", "\n\nAnswer:\n"
# Such a model has finished thinking when it starts on the answer.
_PLAIN_END = re.compile(rb'\n(?:```|[{\[]|Answer:)|\{\s*"')


@dataclass(frozen=True)
class Thinking:
    """How one model thinks. The prompt opens a block of its own, so only plain text has an `opening`."""

    text: CompiledGrammar
    opening: list[int]
    closing: list[int]
    #: Finds where the model ends its reasoning. A stop token ends it too.
    end: re.Pattern[bytes]
    max_tokens: int

    @staticmethod
    def of(tokenizer: Tokenizer, markers: tuple[str, str] | None, max_tokens: int) -> Thinking:
        masker = tokenizer.masker
        text, encode = masker.compile(Grammar.text()), masker.vocabulary._encode
        if markers is None:
            return Thinking(text, encode(_PLAIN_OPENING), encode(_PLAIN_CLOSING), _PLAIN_END, max_tokens)
        # A marker may be special tokens, which only the tokenizer itself finds in a text.
        closing = tokenizer.encode(markers[1])
        if not masker.vocabulary._is_special(closing[0]):
            closing = encode(markers[1])
        if masker.vocabulary._is_special(closing[0]):
            end = masker.vocabulary.token_bytes(closing[0])
        else:
            end = markers[1].strip().encode()
        # Templates put a blank line after a closing tag, and nothing after the header of an answer.
        padding = encode("\n\n") if markers[1].startswith("</") else []
        return Thinking(text, [], closing + padding, re.compile(re.escape(end)), max_tokens)

    @property
    def longest(self) -> int:
        """The most tokens that a thought takes of the model's context."""
        return len(self.opening) + self.max_tokens + len(self.closing)


class Thought:
    """The reasoning of one output."""

    def __init__(self, thinking: Thinking) -> None:
        self.opening = thinking.opening
        self.is_open = True
        self._thinking, self.matcher = thinking, thinking.text.matcher()
        self._written, self._left = b"", thinking.max_tokens

    @property
    def text(self) -> str:
        return self._written.decode(errors="ignore").strip()

    def fill_bitmask(self, bitmask: Any) -> None:
        """Allows any text, a stop, and the special token that closes the block."""
        self.matcher.fill_bitmask(bitmask)
        closer = self._thinking.closing[0]
        if self._thinking.text.vocabulary._is_special(closer):
            bitmask.view("uint32")[0, closer // 32] |= 1 << closer % 32

    def push(self, token: int) -> list[int]:
        """The tokens to write for the one that the model chose: that, the closing, or both."""
        vocabulary, closing = self._thinking.text.vocabulary, self._thinking.closing
        written = self._written + vocabulary.token_bytes(token)
        if vocabulary._is_special(token):
            self.is_open = False
            return closing
        if end := self._thinking.end.search(written):
            # The model may have read the start of a marker that is several tokens long.
            begun, self._written, self.is_open = self._written[end.start() :], written[: end.start()], False
            whole = b"".join(map(vocabulary.token_bytes, closing))
            is_marker = begun and whole.startswith(begun)
            return vocabulary._encode(whole[len(begun) :].decode(errors="ignore")) if is_marker else closing
        self.matcher.accept_token(token)
        self._written, self._left = written, self._left - 1
        self.is_open = self._left > 0
        return [token] if self.is_open else [token, *closing]
