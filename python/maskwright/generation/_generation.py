"""`Generation`: an output as its caller sees it."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from ._answer import Answer
from ._fields import FieldConfidence, fields_of
from ._quotes import QuoteSpan, quotes_of


class ShortenedError(ValueError):
    """The answer is valid, but `max_tokens` made it end otherwise than the model would have.

    Attributes:
        value: What `allow_shortened=True` returns. `None` if the type's own validators reject it, or if
            a server cut the answer off.
        text: The answer as it was written.
        max_tokens: The budget, after the model's context had cut it.
    """

    def __init__(self, value: Any, text: str, max_tokens: int | None) -> None:
        super().__init__(value, text, max_tokens)
        self.value, self.text, self.max_tokens = value, text, max_tokens

    def __str__(self) -> str:
        return (
            f"the answer was shortened to fit max_tokens={self.max_tokens}, so parts of it are missing or "
            "made up; raise max_tokens if the model's context has room, or pass allow_shortened=True"
        )


class Generation(Iterator[Any]):
    """An output in progress, from `generate(..., stream=True)`.

    Iterating runs the model. It yields pieces of the answer in whole characters or, for a
    `Grammar.tools` grammar, OpenAI `delta` objects.
    """

    def __init__(self, answer: Answer, allow_shortened: bool, step: Callable[[], None] | None = None) -> None:
        """`step` writes more of `answer`. One that is over needs none."""
        self._answer, self._allow_shortened, self._step = answer, allow_shortened, step

    def __next__(self) -> Any:
        answer = self._answer
        while not answer.pieces:
            if answer.is_over or self._step is None:
                self._step = None  # That frees the model's cache.
                raise answer.error or StopIteration
            self._step()
        return answer.pieces.popleft()

    @property
    def text(self) -> str:
        """The answer so far, with the names of special tokens but without the stop token."""
        return "".join(step.text for step in self._answer.steps)

    @property
    def token_ids(self) -> list[int]:
        """The answer's tokens so far, the stop token included. Empty if a server wrote it."""
        return [step.token for step in self._answer.steps if step.token >= 0]

    @property
    def prompt_token_ids(self) -> list[int]:
        """The prompt as the model reads it."""
        return list(self._answer.prompt)

    @property
    def reasoning(self) -> str | None:
        """What the model has written before its answer, with `think` or in a tool format's block."""
        answer = self._answer
        deltas = (delta for step in answer.steps for delta in step.deltas)
        return answer.reasoning or "".join(it.get("reasoning") or "" for it in deltas) or answer.reasoning

    @property
    def fields(self) -> dict[str, FieldConfidence]:
        """How sure the model was of each finished value, by JSON pointer. Plain text is one value, `""`."""
        return fields_of(self._answer)

    @property
    def quotes(self) -> dict[str, QuoteSpan]:
        """Where each finished quote stands in its source, by JSON pointer."""
        return quotes_of(self._answer)

    @property
    def forward_passes(self) -> int:
        """How often the model has run for this output."""
        return self._answer.forward_passes

    @property
    def finish_reason(self) -> str | None:
        """`"stop"`, `"tool_calls"`, `"length"` if `max_tokens` changed the answer, or `None` till the end."""
        return self._answer.finish_reason

    def result(self) -> Any:
        """Finishes the output if need be, and returns what `generate` returns without `stream`."""
        deque(self, maxlen=0)
        answer, is_shortened = self._answer, self.finish_reason == "length"
        try:
            source = answer.grammar._json
            value = answer.message or (source.parse(self.text) if source else self.text)
        except ValueError as error:
            if is_shortened:
                raise ShortenedError(None, self.text, answer.max_tokens) from error
            raise
        if is_shortened and not self._allow_shortened:
            raise ShortenedError(value, self.text, answer.max_tokens)
        return value
