"""The options of `generate` and `generate_many`, with their defaults."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

_USUAL_THINKING_TOKENS = 512


@dataclass(frozen=True, kw_only=True)
class Options:
    """docs/generation.md describes each. A bad value raises here, before any model runs."""

    instruction: str | None = None
    examples: Sequence[tuple[str, Any]] = ()
    #: Cut to what the model's context leaves. `None` is all of that.
    max_tokens: int | None = 4096
    allow_shortened: bool = False
    temperature: float = 0.0
    top_k: int | None = None
    top_p: float | None = None
    seed: int | None = None
    stop_token_ids: int | Iterable[int] | None = None
    template_options: Mapping[str, Any] | None = None
    #: By default, wherever there is a chat template.
    show_schema: bool | None = None
    #: By default, for a bare type or schema.
    all_fields: bool | None = None
    think: bool | int = False
    draft_tokens: int = 8
    batch_size: int = 8
    stream: bool = False

    @classmethod
    def read(cls, given: Mapping[str, Any]) -> Options:
        names = [field.name for field in fields(cls)]
        if unknown := given.keys() - names:
            raise TypeError(f"there is no option {min(unknown)!r}; the options are {', '.join(names)}")
        return cls(**given)

    def __post_init__(self) -> None:
        for name, least in {
            "think": 0,
            "draft_tokens": 0,
            "batch_size": 1,
            "max_tokens": 1,
            "top_k": 1,
        }.items():
            count = getattr(self, name)
            if count is None and name in ("max_tokens", "top_k"):
                continue
            if not hasattr(count, "__index__") or count < least:
                raise ValueError(f"{name} must be a whole number, {least} or more, got {count!r}")
        if not 0 <= self.temperature < math.inf:
            raise ValueError(f"temperature must be 0 (greedy) or a positive number, got {self.temperature}")
        if self.top_p is not None and not 0 <= self.top_p <= 1:
            raise ValueError(f"top_p must be from 0 to 1, got {self.top_p}")
        if not isinstance(self.instruction, (str, type(None))):
            raise TypeError(f"instruction must be a str, not {type(self.instruction).__name__}")

    @property
    def thinking_tokens(self) -> int:
        return _USUAL_THINKING_TOKENS if self.think is True else self.think
