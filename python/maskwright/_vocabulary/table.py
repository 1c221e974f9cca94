"""What every loader produces: a tokenizer reduced to plain data."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

Encode = Callable[[str], list[int]]

# Phi's `<|end|>` is absent on purpose: in Harmony the same name ends a message but not the output.
_CUSTOMARY_STOP_NAMES = frozenset(
    name.encode()
    for name in (
        "</s>",
        "<eos>",
        "<end_of_turn>",
        "<end_of_utterance>",
        "<turn|>",
        "<|END_OF_TURN_TOKEN|>",
        "<|call|>",
        "<|end_of_text|>",
        "<|endoftext|>",
        "<|eom_id|>",
        "<|eom|>",
        "<|eot_id|>",
        "<|eot|>",
        "<|ifm|im_end|>",
        "<|im_end|>",
        "<|return|>",
        "<|tool_response>",
        "[EOS]",
        "[EOT]",
        "[e~[",
        "<\uff5cend\u2581of\u2581sentence\uff5c>",
    )
)


@dataclass
class TokenTable:
    """`tokens[i]` is the text of id `i`, its name if it is in `special`, or empty if it is unused."""

    tokens: list[bytes]
    special: set[int]
    encode: Encode
    stop: list[int] = field(default_factory=list)
    #: Ids that were added on top of the tokenizer's model, special or not.
    added: set[int] = field(default_factory=set)
    logits_width: int | None = None
    #: The bytes that the tokenizer's decoder gives a token, which it does to added ones too.
    spell: Callable[[str], bytes] = str.encode

    def add(self, token_id: int, content: str, *, special: bool) -> None:
        """Records an added token. An id that the model already has keeps its bytes."""
        self.tokens.extend([b""] * (token_id + 1 - len(self.tokens)))
        if special or not self.tokens[token_id]:
            self.tokens[token_id] = content.encode() if special else self.spell(content)
        self.added.add(token_id)
        if special:
            self.special.add(token_id)

    def default_stop_ids(self) -> list[int]:
        stop = self.stop or [i for i in sorted(self.special) if self.tokens[i] in _CUSTOMARY_STOP_NAMES]
        if not stop:
            raise ValueError(
                "this tokenizer does not say which token ends an output; pass stop_token_ids=[...]"
            )
        return list(dict.fromkeys(stop))

    def drop_unreachable(self, size: int) -> None:
        """Some tokenizers end in added tokens that their model has no logits for."""
        beyond = range(max(size, 0), len(self.tokens))
        if any(self.tokens[i] and i not in self.added and i not in self.special for i in beyond):
            raise ValueError(
                f"size is {size}, but the tokenizer has {len(self.tokens)} ids; "
                "pass the width of the logits of the model that it belongs to"
            )
        del self.tokens[beyond.start :]
        self.special.difference_update(beyond)


def as_token_ids(ids: Any) -> list[int]:
    """Configs and callers give one id, several, or none."""
    if hasattr(ids, "tolist"):
        ids = ids.tolist()
    if ids is None:
        return []
    try:
        return [operator.index(i) for i in (ids if isinstance(ids, Iterable) else [ids])]
    except TypeError:
        raise TypeError(f"expected a token id or a list of token ids, got {ids!r:.60}") from None


def unmappable(reason: str) -> ValueError:
    return ValueError(
        f"this tokenizer cannot be mapped to bytes: {reason}. Masks need a byte-level BPE, "
        "SentencePiece, tiktoken or Tekken tokenizer"
    )
