"""What a library that runs models must supply: a `Tokenizer`, and a `Cache` that a `Host` opens."""

from __future__ import annotations

import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from maskwright import Masker, Vocabulary
from maskwright.tools._adapters import Source

Logits = NDArray[np.float32]
Message = Mapping[str, Any]


# For each model or tokenizer, while it lives: its maskers, each with what is known of its chat templates.
_kept: weakref.WeakKeyDictionary[Any, dict[Hashable, tuple[Masker, dict[Any, Any]]]] = (
    weakref.WeakKeyDictionary()
)
_kept_lock = threading.Lock()


class Tokenizer(ABC):
    """A model's vocabulary and its chat template. One is cheap to make, since its masker is kept."""

    #: What a prompt gets before and after it where there is no template, such as a start token.
    ends: tuple[Sequence[int], Sequence[int]] = ((), ())

    def __init__(self, owner: Any, key: Hashable, load: Callable[[], Vocabulary], source: Source) -> None:
        """`load` is called once for each `owner` and `key`, which holds what can change, such as stop tokens.

        The vocabulary needs `_encode`, which reads all text as text, and must not keep `owner` alive.
        """
        #: The chat template in Jinja, if there is one, and its variables.
        self.source = source
        with _kept_lock:
            kept = _kept.setdefault(owner, {})
            if key not in kept:
                kept[key] = Masker(load()), {}
            self.masker, self.findings = kept[key]

    @abstractmethod
    def encode(self, text: str) -> list[int]:
        """The tokens of `text`, in which the name of a control token is that token. Nothing is added."""

    @abstractmethod
    def added_tokens(self) -> Mapping[str, bool]:
        """The names that `encode` reads as one token wherever they stand, and whether each is special."""

    @abstractmethod
    def render(self, messages: Sequence[Message], options: Mapping[str, Any]) -> str | list[int]:
        """The chat template's text. `options` has `add_generation_prompt`, and may have `tools`.

        A tokenizer that writes conversations in code, not in Jinja, returns token ids.
        """

    @property
    def has_template(self) -> bool:
        return self.source.template is not None


class Cache(Protocol):
    """What a model has read of each sequence of a batch. A new cache has one empty sequence."""

    #: If not, as with recurrent layers, the cache gets no drafts, and `rewind` is never called.
    can_rewind: bool

    def forward(self, tokens: Sequence[Sequence[int]], keep: Sequence[int]) -> Sequence[Logits]:
        """Appends `tokens[i]` to sequence `i`, and returns the logits after its last `keep[i]` tokens."""

    def rewind(self, rows: Sequence[int], lengths: Sequence[int]) -> None:
        """Makes the first `lengths[i]` tokens of sequence `rows[i]` the new sequence `i`, and drops the rest.

        A row may be named twice. With `Host.batches` off, `rows` is always `[0]`.
        """


@dataclass(frozen=True, kw_only=True)
class Host:
    """A model in the library that runs it."""

    tokenizer: Tokenizer
    #: Opens a cache. Only an encoder-decoder model needs the argument, which is the prompt.
    open_cache: Callable[[Sequence[int]], Cache]
    #: How many tokens a sequence can hold, if the model states a limit.
    context_length: int | None
    #: Whether a cache may hold several sequences. It must then be able to rewind.
    batches: bool = False
    #: For an encoder-decoder model, the tokens that a sequence starts with in place of the prompt.
    decoder_start: Sequence[int] | None = None
    #: The cost of a pass before it reads anything, in tokens: the time to fetch the weights.
    pass_cost: int = 20
