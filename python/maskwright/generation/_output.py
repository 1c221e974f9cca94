"""One output's side of the decoding loop: its masks, its choice of each token, and its record of them."""

from __future__ import annotations

import codecs
import math
import re
from collections.abc import Callable, Generator, Sequence
from dataclasses import replace

import numpy as np

from maskwright import ChatStream, CompiledGrammar, Matcher, allocate_bitmask, apply_bitmask

from ._answer import Answer, Step
from ._editor import Editor
from ._held import Held, Revised
from ._host import Logits
from ._sampling import log_total
from ._thinking import Thinking, Thought

#: A part of writing an output. It yields whenever it needs the logits that follow `Output.written`.
Writing = Generator[None, Logits, None]

# Other tokens are recorded if they are at least this likely.
_LEAST_ALTERNATIVE = math.log(0.005)
# A mask bends a value if it leaves less than this share of what the model wants.
_BENT = math.log(0.5)
_GOES_ON = re.compile(r"[0-9.eE]")


class Output:
    """Picks each token from the model's logits at its place, so a draft only saves passes.

    With `steers`, the answer's `max_tokens` is a budget in which it finishes. Without, it is cut off there.
    """

    def __init__(
        self,
        answer: Answer,
        compiled: CompiledGrammar,
        sample: Callable[[Logits], int],
        *,
        draft_tokens: int,
        steers: bool = True,
        thinking: Thinking | None = None,
        make_editor: Callable[[list[int]], Editor] | None = None,
    ) -> None:
        self.answer, self.prompt = answer, answer.prompt
        #: All that follows the prompt: reasoning, and then the answer.
        self.written: list[int] = []
        self._sample, self._draft_tokens, self._vocabulary = sample, draft_tokens, compiled.vocabulary

        budget = answer.max_tokens if steers else None
        self.chat = ChatStream(compiled, max_tokens=budget) if compiled.grammar._tools else None
        self._budgeted = self.chat.matcher if self.chat else compiled.matcher(max_tokens=budget)
        #: Tokens are picked under the grammar's own masks, until the budget refuses one. So it is known
        #: whether the budget changed the answer, or only narrowed masks.
        self._matcher = self._budgeted if budget is None else compiled.matcher()
        self._is_shortened = False

        size = self._vocabulary.size
        self._context = b"".join(self._vocabulary.token_bytes(i) for i in self.prompt if i < size)
        self._bitmask = allocate_bitmask(1, size)
        self._utf8 = codecs.getincrementaldecoder("utf-8")("replace")
        self._drafter: Matcher | None = self._matcher
        self._editor = make_editor(self.written) if make_editor else None
        #: While a revised value is written: how many of its bytes are due, and the figures for its next step.
        self._due, self._figures = 0, (0.0, 0.0)
        #: Whether that value is a number, and nothing has come after it yet.
        self._is_ending = False
        #: The logits of the token that is being picked, from before any mask.
        self.logits: Logits = np.empty(0, np.float32)
        #: Whether the model's cache takes tokens back. If not, a second look would read everything again.
        self.can_rewind = False
        self._writing = self._write(thinking)
        next(self._writing, None)

    @property
    def is_over(self) -> bool:
        return self.answer.is_over

    @property
    def _length(self) -> int:
        return len(self.answer.steps) + (len(self._editor.held.steps) if self._editor else 0)

    def draft(self) -> list[int]:
        """No longer than the answer's budget, which is all that the model's context is sure to hold."""
        most = self.answer.max_tokens
        left = self._draft_tokens if most is None else most - self._length - 1
        return self._drafter.draft(min(self._draft_tokens, left), self._context) if self._drafter else []

    def verify(self, draft: Sequence[int], logits: Logits) -> None:
        """Takes a token from each row of `logits`, for as long as the draft holds."""
        self.answer.forward_passes += 1
        expected = list(self.written)
        for index, self.logits in enumerate(logits):  # noqa: B020
            try:
                self._writing.send(self.logits)
            except StopIteration:
                return
            except BaseException as error:
                # What was being written cannot go on, even after Ctrl-C.
                self.answer.error = error if isinstance(error, Exception) else RuntimeError("interrupted")
                if isinstance(error, ValueError):
                    return
                raise
            expected += draft[index : index + 1]
            if self.written != expected:
                return

    def _write(self, thinking: Thinking | None) -> Writing:
        if thinking:
            yield from self._think(Thought(thinking))
        answer = self.answer
        while not self._budgeted.is_finished and self._length != answer.max_tokens:
            self._drafter = self._matcher
            self._matcher.fill_bitmask(self._bitmask)
            if (stop := self._certain_stop()) is not None:
                self._accept(Step(stop, "", 0.0))
            else:
                yield from self._pick((yield))
        if self.chat:
            answer.message = self.chat.message()
            answer.reasoning = answer.reasoning or answer.message["reasoning"]
        has_calls = answer.message and answer.message.get("tool_calls")
        is_whole = self._budgeted.is_finished and not self._is_shortened
        answer.finish_reason = "length" if not is_whole else "tool_calls" if has_calls else "stop"

    def _think(self, thought: Thought) -> Writing:
        self._drafter = thought.matcher
        self.written += thought.opening
        while thought.is_open:
            logits = yield
            thought.fill_bitmask(self._bitmask)
            self.written += thought.push(self._sample(self._masked(logits)))
            self.answer.reasoning = thought.text
        self._context += thought.text.encode()

    def _pick(self, logits: Logits) -> Writing:
        masked, total = self._masked(logits), log_total(logits)
        allowed = log_total(masked)
        editor = self._editor if not self._is_shortened and not self._is_ending and self._due <= 0 else None
        if editor and allowed - total < _BENT:
            revision = editor.reviser.revision(self._matcher, logits, allowed - total)
            if (yield from self._revise(editor.held, revision)):
                return
        token = self._sample_past_revised(masked) if self._is_ending else self._sample(masked)
        if self._matcher is not self._budgeted and not self._budgeted.validate_tokens([token]):
            self._matcher, self._is_shortened, self._due, editor = self._budgeted, True, 0, None
            self._matcher.fill_bitmask(self._bitmask)
            masked = self._masked(logits)
            token, allowed = self._sample(masked), log_total(masked)
        self._is_ending = self._is_ending and len(self._vocabulary.token_bytes(token)) <= self._due
        if self._due > 0:
            figures, self._figures = self._figures, (0.0, 0.0)
            self._due -= len(self._vocabulary.token_bytes(token))
            self._accept(Step(token, "", *figures))
            return
        likely = np.flatnonzero(logits[: self._vocabulary.size] > total + _LEAST_ALTERNATIVE).tolist()
        others = [(self._text_of(it), math.exp(logits[it] - total)) for it in likely if it != token]
        step = Step(token, self._text_of(token), float(masked[token]) - allowed, allowed - total, (), others)
        if editor:
            revision = editor.instead_of(step, self._matcher, logits, self.can_rewind)
            if (yield from self._revise(editor.held, revision)):
                return
        self._accept(step)

    def _sample_past_revised(self, masked: Logits) -> int:
        """The masks would let a revised number go on with more digits, which would make it another."""
        while True:
            token = self._sample(masked)
            if not _GOES_ON.match(self._text_of(token), self._due):
                return token
            masked[token] = -np.inf

    def _revise(
        self, held: Held, revision: Generator[None, Logits, Revised | None]
    ) -> Generator[None, Logits, bool]:
        """If the value is to be another, takes its tokens back and makes the masks allow only that."""
        length, self._drafter = len(self.written), None
        revised = yield from revision
        count = len(held.steps) if revised else 0
        del self.written[length - count :]
        if revised:
            for matcher in {self._matcher, self._budgeted}:
                matcher.rollback(count)
            held.steps.clear()
            self._utf8.reset()
            self._matcher._require([revised.data])
            self._is_ending = revised.data[-1:].isdigit()
            self._due, self._figures = len(revised.data), (revised.log_probability, revised.log_allowed)
        return revised is not None

    def _text_of(self, token: int) -> str:
        is_stop = token in self._vocabulary.stop_token_ids
        return "" if is_stop else self._vocabulary.token_bytes(token).decode(errors="replace")

    def _masked(self, logits: Logits) -> Logits:
        masked = logits.copy()
        apply_bitmask(masked, self._bitmask)
        return masked

    def _certain_stop(self) -> int | None:
        """A stop token, if the mask allows nothing else. The model is not asked for that."""
        if not self._matcher.is_complete:
            return None
        row = self._bitmask[0]
        stops = [it for it in self._vocabulary.stop_token_ids if int(row[it // 32]) >> it % 32 & 1]
        is_certain = stops and np.count_nonzero(np.unpackbits(row.view(np.uint8))) == len(stops)
        # In a chat format, which stop token ends the output can say whether it was a call.
        return stops[0] if is_certain and (len(stops) == 1 or not self.chat) else None

    def _accept(self, step: Step) -> None:
        """Adds the token of `step`, whose text and deltas are worked out here."""
        token = step.token
        deltas = self.chat.push(token) if self.chat else []
        # A chat stream has given the token to its own matcher.
        for matcher in {self._matcher, self._budgeted} - ({self._budgeted} if self.chat else set()):
            if not matcher.accept_token(token):
                raise RuntimeError(f"token {token} was in the mask but was not accepted")
        ended = self._budgeted.is_finished
        text = self._utf8.decode(b"" if ended else self._vocabulary.token_bytes(token), ended)
        self.written.append(token)
        step = replace(step, text=text, deltas=deltas)
        for final in self._editor.held.add(step, is_last=ended) if self._editor else [step]:
            self.answer.steps.append(final)
            self.answer.pieces += final.deltas if self.chat else filter(None, [final.text])
