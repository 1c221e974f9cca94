"""The record of one answer, whichever loop or server wrote it."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from maskwright import Grammar

from ._cursor import Path
from ._evidence import Evidence
from ._outline import Outline
from .prompt import Source


@dataclass(frozen=True)
class Step:
    """One token of an answer. Where a server gives no log-probabilities, one step holds all the text."""

    token: int
    #: The characters that it completes.
    text: str
    #: Among the tokens that the mask allowed.
    log_probability: float | None = None
    #: Of all that the mask allowed, among all tokens.
    log_allowed: float = 0.0
    #: What a chat stream made of it.
    deltas: Sequence[Any] = ()
    #: The text and the probability of the other tokens that were likely there, before any mask.
    alternatives: Sequence[tuple[str, float]] = ()

    @property
    def null_share(self) -> float:
        """The probability that the model would have written `null` instead."""
        return sum(share for text, share in self.alternatives if text.lstrip().startswith("null"))


@dataclass
class Answer:
    grammar: Grammar
    #: The budget, after the context has cut it.
    max_tokens: int | None
    prompt: list[int] = field(default_factory=list)
    #: Where open quotes come from.
    sources: Sequence[Source] = ()
    #: Of a JSON grammar.
    outline: Outline | None = None
    steps: list[Step] = field(default_factory=list)
    #: Pieces of text, or a chat's deltas, that no reader has taken yet.
    pieces: deque[Any] = field(default_factory=deque)
    reasoning: str | None = None
    #: For tools, the assistant's message once it is whole.
    message: dict[str, Any] | None = None
    #: For a null, the words of the text that the model would copy there if it had to, and how surely.
    missed: dict[Path, tuple[str, float]] = field(default_factory=dict)
    forward_passes: int = 0
    #: `"stop"`, `"tool_calls"` or `"length"`, once the answer is over.
    finish_reason: str | None = None
    error: Exception | None = None

    @cached_property
    def evidence(self) -> Evidence:
        return Evidence(self.sources)

    @property
    def is_over(self) -> bool:
        return self.finish_reason is not None or self.error is not None
