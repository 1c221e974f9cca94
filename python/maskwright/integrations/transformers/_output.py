"""One output's side of the decoding loop: its masks, its choice of each token, and its record of them."""

from __future__ import annotations

import codecs
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from maskwright import ChatStream, CompiledGrammar, allocate_bitmask, apply_bitmask

from ._sampling import Sampler
from ._thinking import Thought


@dataclass(frozen=True)
class Step:
    """One token of an answer."""

    token: int
    text: str  # The characters that it completes.
    deltas: Sequence[Any]  # What a chat stream made of it.
    log_probability: float  # Among the tokens that the mask allowed.
    log_allowed: float  # Of all that the mask allowed, among all tokens.


class Output:
    """Picks each token from the model's logits at its place, so a draft only saves passes."""

    def __init__(
        self,
        compiled: CompiledGrammar,
        sampler: Sampler,
        max_tokens: int | None,
        *,
        prompt: list[int],
        draft_tokens: int,
        force_tokens: bool,
        thought: Thought | None,
    ) -> None:
        self.compiled, self.prompt, self.thought = compiled, prompt, thought
        is_chat = compiled.grammar._tools is not None
        self.chat = ChatStream(compiled, max_tokens=max_tokens) if is_chat else None
        self.matcher = self.chat.matcher if self.chat else compiled.matcher(max_tokens=max_tokens)
        #: All that follows the prompt, and the part of it that is the answer.
        self.written = list(thought.opening) if thought else []
        self.steps: list[Step] = []
        #: Pieces of text, or a chat's deltas, that no reader has taken yet.
        self.pieces: deque[Any] = deque()
        self.forward_passes = 0
        self.error: Exception | None = None

        self._sampler, self._draft_tokens, self._force_tokens = sampler, draft_tokens, force_tokens
        self._vocabulary = vocabulary = compiled.vocabulary
        self._context = b"".join(vocabulary.token_bytes(i) for i in prompt if i < vocabulary.size)
        self._bitmask = allocate_bitmask(1, vocabulary.size)
        self._utf8 = codecs.getincrementaldecoder("utf-8")("replace")
        self._write_what_is_settled()

    @property
    def is_over(self) -> bool:
        return self.error is not None or self.matcher.is_finished

    def draft(self) -> list[int]:
        if thought := self._open_thought():
            return thought.draft(self._draft_tokens, self._context)
        return self.matcher.draft(self._draft_tokens, self._context)

    def verify(self, draft: Sequence[int], logits: torch.Tensor) -> list[int]:
        """Takes a token from each row of `logits` while the draft holds, and returns all that it wrote."""
        self.forward_passes += 1
        start = len(self.written)
        try:
            for count, row in enumerate(logits, start=1):
                if thought := self._open_thought():
                    self._think(thought, row)
                else:
                    self._answer(row)
                self._write_what_is_settled()
                if self.is_over or self.written[start:] != draft[:count]:
                    break
        except ValueError as error:
            self.error = error
        return self.written[start:]

    def _open_thought(self) -> Thought | None:
        return self.thought if self.thought and self.thought.is_open else None

    def _think(self, thought: Thought, logits: torch.Tensor) -> None:
        thought.fill_bitmask(self._bitmask)
        self.written += thought.push(self._sampler(self._masked(logits)))
        if not thought.is_open:
            self._context += thought.text.encode()

    def _answer(self, logits: torch.Tensor) -> None:
        self.matcher.fill_bitmask(self._bitmask)
        masked = self._masked(logits)
        token = self._sampler(masked)
        allowed = float(masked.logsumexp(dim=0))
        self._accept(token, float(masked[token]) - allowed, allowed - float(logits.logsumexp(dim=0)))

    def _masked(self, logits: torch.Tensor) -> torch.Tensor:
        masked = logits.clone()
        apply_bitmask(masked, self._bitmask)
        return masked

    def _write_what_is_settled(self) -> None:
        """Accepts the tokens for which the model is not asked."""
        while not self.is_over and not self._open_thought():
            tokens = self.matcher.forced_tokens() if self._force_tokens else []
            if not (tokens := tokens or self._certain_stop()):
                return
            for token in tokens:
                self._accept(token, 0.0, 0.0)

    def _certain_stop(self) -> list[int]:
        """A stop token, if nothing else is allowed."""
        if not self.matcher.is_complete:
            return []
        self.matcher.fill_bitmask(self._bitmask)
        row = self._bitmask[0]
        stops = [
            token for token in self._vocabulary.stop_token_ids if int(row[token // 32]) >> token % 32 & 1
        ]
        is_certain = np.count_nonzero(np.unpackbits(row.view(np.uint8))) == len(stops)
        # In a chat format, which stop token ends the output can say whether it was a call.
        return stops[:1] if is_certain and (len(stops) == 1 or not self.chat) else []

    def _accept(self, token: int, log_probability: float, log_allowed: float) -> None:
        deltas = self.chat.push(token) if self.chat else []
        if not self.chat and not self.matcher.accept_token(token):
            raise RuntimeError(f"token {token} was in the mask but was not accepted")
        ended = self.matcher.is_finished
        text = self._utf8.decode(b"" if ended else self._vocabulary.token_bytes(token), ended)
        self.steps.append(Step(token, text, deltas, log_probability, log_allowed))
        self.pieces += deltas if self.chat else filter(None, [text])
        self.written.append(token)
