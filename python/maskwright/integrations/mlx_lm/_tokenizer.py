"""mlx-lm's `TokenizerWrapper`, which holds a transformers tokenizer and all of the model's stop tokens."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from maskwright.generation._host import Message, Tokenizer
from maskwright.generation._hub_tokenizer import HubTokenizer


def tokenizer_for(wrapper: Any, stop_token_ids: int | Iterable[int] | None = None) -> Tokenizer:
    """mlx-lm also takes a bare transformers tokenizer."""
    if type(wrapper).__name__ != "TokenizerWrapper":
        return HubTokenizer(wrapper, stop_token_ids)
    return _Wrapped(wrapper, stop_token_ids)


class _Wrapped(HubTokenizer):
    def __init__(self, wrapper: Any, stop_token_ids: int | Iterable[int] | None) -> None:
        stops = (wrapper.eos_token_ids or None) if stop_token_ids is None else stop_token_ids
        super().__init__(wrapper._tokenizer, stops)
        #: For a few models, mlx-lm has a function in place of a template.
        self._function = getattr(wrapper, "_chat_template", None)

    @property
    def has_template(self) -> bool:
        return self._function is not None or super().has_template

    def render(self, messages: Sequence[Message], options: Mapping[str, Any]) -> str | list[int]:
        return self._function(messages, **options) if self._function else super().render(messages, options)
