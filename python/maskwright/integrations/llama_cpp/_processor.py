"""The logits processor."""

from __future__ import annotations

import weakref
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from maskwright import CompiledGrammar, Grammar, Matcher, allocate_bitmask, apply_bitmask

from ._vocabulary import masker_for

if TYPE_CHECKING:
    from llama_cpp import Llama
    from numpy.typing import NDArray

_lost: weakref.WeakKeyDictionary[Llama, list[int]] = weakref.WeakKeyDictionary()


def _lost_tokens(llm: Llama) -> list[int]:
    """The tokens that the library leaves out of a completion's text."""
    if llm not in _lost:
        vocabulary = masker_for(llm).vocabulary
        longer = (token for token in range(vocabulary.size) if len(vocabulary.token_bytes(token)) > 32)
        lost = {token for token in longer if not llm.detokenize([token], special=True)}
        _lost[llm] = sorted(lost - set(vocabulary.stop_token_ids))
    return _lost[llm]


def mask_scores(
    matcher: Matcher, bitmask: NDArray[np.int32], scores: NDArray[np.float32], lost: Sequence[int] = ()
) -> NDArray[np.float32]:
    matcher.fill_bitmask(bitmask)
    # The scores are a strided view into llama.cpp's candidates.
    masked = np.array(scores, np.float32)
    apply_bitmask(masked, bitmask)
    masked[list(lost)] = -np.inf
    if not (masked > -np.inf).any():
        raise ValueError("an earlier processor has forbidden every token that the grammar allows")
    return masked


def only(tokens: list[int], scores: NDArray[np.float32]) -> NDArray[np.float32]:
    masked = np.full(len(scores), -np.inf, np.float32)
    masked[tokens] = 0
    return masked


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
        masker, self._lost = masker_for(llm), _lost_tokens(llm)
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
            return mask_scores(self._matcher, self._bitmask, scores, self._lost)
        except BaseException as error:  # Ctrl-C would be swallowed too.
            self._raise_later(error)
            return only(self._stops, scores)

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
