"""llama-cpp-python: a vocabulary loader and a logits processor."""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from maskwright import CompiledGrammar, Grammar, Masker, Vocabulary, allocate_bitmask, apply_bitmask

if TYPE_CHECKING:
    from llama_cpp import Llama
    from numpy.typing import NDArray

__all__ = ["GrammarLogitsProcessor", "load_vocabulary"]

# For each model: its masker, and the tokens that it leaves out of a completion's text.
_models: weakref.WeakKeyDictionary[Llama, tuple[Masker, list[int]]] = weakref.WeakKeyDictionary()


def load_vocabulary(llm: Llama) -> Vocabulary:
    """The vocabulary of a `llama_cpp.Llama`. Every end-of-generation token is a stop token."""
    import llama_cpp

    if llm.model is None:
        raise ValueError("this model has been closed")
    handle = llama_cpp.llama_model_get_vocab(llm.model)
    buffer = ctypes.create_string_buffer(64)

    # Not `llm.detokenize`, which gives nothing for a token of over 32 bytes.
    def piece(token: int, special: bool) -> bytes:
        nonlocal buffer
        while (length := llama_cpp.llama_token_to_piece(handle, token, buffer, len(buffer), 0, special)) < 0:
            buffer = ctypes.create_string_buffer(-length)
        return buffer.raw[:length]

    texts = [piece(token, special=False) for token in range(llm.n_vocab())]
    names = {token: name for token, text in enumerate(texts) if not text and (name := piece(token, True))}
    return Vocabulary(
        [names.get(token, text) for token, text in enumerate(texts)],
        stop_token_ids=[token for token in range(len(texts)) if llama_cpp.llama_vocab_is_eog(handle, token)],
        special_token_ids=names,
    )


def _prepare(llm: Llama) -> tuple[Masker, list[int]]:
    if llm not in _models:
        vocabulary = load_vocabulary(llm)
        longer = (token for token in range(vocabulary.size) if len(vocabulary.token_bytes(token)) > 32)
        lost = [token for token in longer if not llm.detokenize([token], special=True)]
        _models[llm] = Masker(vocabulary), sorted(set(lost) - set(vocabulary.stop_token_ids))
    return _models[llm]


class GrammarLogitsProcessor:
    """Keeps `llm`'s output within `constraint`: a schema, a Python type, a `Grammar` or a compiled one.

    Pass it as `logits_processor=`, where it stands for a list. It starts again with each new prompt.
    With `max_tokens`, the output is steered to finish within that many tokens.

    llama-cpp-python swallows a processor's exceptions and samples on, unconstrained. So this one
    answers an error by forcing a stop, and raises it from the `llm.detokenize` call that follows.
    """

    #: What went wrong in the latest generation, if anything did.
    error: BaseException | None = None

    def __init__(self, constraint: Any, llm: Llama, *, max_tokens: int | None = None) -> None:
        if llm.draft_model is not None:
            raise ValueError("with a draft_model, a processor is not told its position; load without one")
        masker, self._lost = _prepare(llm)
        if not isinstance(constraint, CompiledGrammar):
            grammar = constraint if isinstance(constraint, Grammar) else Grammar.json_schema(constraint)
            constraint = masker.compile(grammar)
        size = constraint.vocabulary.size
        if size != llm.n_vocab():
            raise ValueError(f"the grammar was compiled for {size} tokens, but the model has {llm.n_vocab()}")
        self._llm = llm
        self._stops = masker.vocabulary.stop_token_ids
        self._matcher = constraint.matcher(max_tokens=max_tokens)
        self._bitmask = allocate_bitmask(1, size)
        self._seen: NDArray[Any] | None = None

    def __call__(self, input_ids: NDArray[Any], scores: NDArray[np.float32]) -> NDArray[np.float32]:
        try:
            self._follow(input_ids)
            self._matcher.fill_bitmask(self._bitmask)
            # The scores are a strided view into llama.cpp's candidates.
            masked = np.array(scores, np.float32)
            apply_bitmask(masked, self._bitmask)
            masked[self._lost] = -np.inf
            if not (masked > -np.inf).any():
                raise ValueError("an earlier processor has forbidden every token that the grammar allows")
        except BaseException as error:  # Ctrl-C would be swallowed too.
            self._raise_later(error)
            masked = np.full(len(scores), -np.inf, np.float32)
            masked[self._stops] = 0
        return masked

    def __iter__(self) -> Iterator[GrammarLogitsProcessor]:
        yield self

    def extend(self, processors: Iterable[Any]) -> list[Any]:
        """A list of `processors` and then this one.

        Given `logit_bias`, llama-cpp-python goes on with what `extend` returns. From a real list
        that is `None`, and so every processor in it is dropped without a word.
        """
        return [*processors, self]

    def reset(self) -> None:
        """Starts a new output at the next call, even if its prompt looks like this one's next step."""
        self._seen = None

    def _follow(self, input_ids: NDArray[Any]) -> None:
        seen, self._seen = self._seen, np.array(input_ids)
        token = int(input_ids[-1])
        if seen is None or token in self._stops or not np.array_equal(seen, input_ids[:-1]):
            self._matcher.reset()
            self.error = None
        elif not self._matcher.accept_token(token):
            raise ValueError(f"token {token} was sampled though forbidden; put this processor last")

    def _raise_later(self, error: BaseException) -> None:
        self.error, self._seen = error, None
        llm = self._llm

        def detokenize(*_: Any, **__: Any) -> NoReturn:
            del llm.detokenize
            raise error

        llm.detokenize = detokenize
