"""A Hugging Face tokenizer or processor, which several hosts use. This does not import transformers."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

from maskwright import Vocabulary
from maskwright._vocabulary.pretrained import chat_stop_ids
from maskwright._vocabulary.table import as_token_ids
from maskwright.tools._adapters import inner_tokenizer, of_tokenizer

from ._host import Message, Tokenizer


class HubTokenizer(Tokenizer):
    """Stop tokens are by default the tokenizer's, and those in the generation config of `model`."""

    def __init__(
        self, tokenizer: Any, stop_token_ids: int | Iterable[int] | None = None, model: Any = None
    ) -> None:
        self._outer, self._inner = tokenizer, inner_tokenizer(tokenizer)
        inner = self._inner
        if not hasattr(inner, "eos_token_id"):
            raise TypeError(f"expected a transformers tokenizer, got {type(tokenizer).__name__}")
        stops = chat_stop_ids(inner, model) if stop_token_ids is None else as_token_ids(stop_token_ids)
        load = partial(Vocabulary.from_tokenizer, inner, stop_token_ids=stops or None)
        super().__init__(inner, (len(inner), frozenset(stops)), load, of_tokenizer(tokenizer))
        self._renders_in_code = "MistralCommon" in type(inner).__name__

    @property
    def has_template(self) -> bool:
        return self._renders_in_code or super().has_template

    @cached_property
    def ends(self) -> tuple[Sequence[int], Sequence[int]]:  # type: ignore[override]
        bare, whole = self.encode("a"), self._inner.encode("a")
        start = whole.index(bare[0])
        return whole[:start], whole[start + len(bare) :]

    def encode(self, text: str) -> list[int]:
        return list(self._inner.encode(text, add_special_tokens=False))

    def added_tokens(self) -> Mapping[str, bool]:
        if self._renders_in_code:  # Such a tokenizer never looks for names in text.
            return {}
        is_special = self.masker.vocabulary._is_special
        return {token.content: is_special(id) for id, token in self._inner.added_tokens_decoder.items()}

    def render(self, messages: Sequence[Message], options: Mapping[str, Any]) -> str | list[int]:
        if self._renders_in_code:
            return list(self._outer.apply_chat_template(messages, return_dict=True, **options)["input_ids"])
        owner = self._outer if getattr(self._outer, "chat_template", None) else self._inner
        return str(owner.apply_chat_template(messages, tokenize=False, **options))
