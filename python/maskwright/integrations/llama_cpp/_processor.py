"""The logits processor."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from maskwright.generation._follower import Constraints, Follower, sampled_though_forbidden

from ._tokenizer import LlamaTokenizer

if TYPE_CHECKING:
    from llama_cpp import Llama
    from numpy.typing import NDArray


def _lost_tokens(llm: Llama, tokenizer: LlamaTokenizer) -> list[int]:
    """The tokens that the library leaves out of a completion's text."""
    if (lost := tokenizer.findings.get(_lost_tokens)) is None:
        vocabulary = tokenizer.masker.vocabulary
        longer = (token for token in range(vocabulary.size) if len(vocabulary.token_bytes(token)) > 32)
        empty = {token for token in longer if not llm.detokenize([token], special=True)}
        lost = tokenizer.findings[_lost_tokens] = sorted(empty - set(vocabulary.stop_token_ids))
    return list(lost)


class GrammarLogitsProcessor:
    """Keeps `llm`'s output within `constraint`: a schema, a type, tools, a `Grammar` or a compiled one.

    Pass it as `logits_processor=`, where it stands for a list. It starts again with each new prompt.
    With `max_tokens`, the output is steered to finish within that many tokens.

    llama-cpp-python swallows a processor's exceptions and samples on, unconstrained. So this one
    answers an error by forcing a stop, and raises it from the `llm.detokenize` call that follows.
    """

    #: What went wrong in the latest generation, if anything did.
    error: BaseException | None = None

    def __init__(self, constraint: Any, llm: Llama, *, max_tokens: int | None = None) -> None:
        tokenizer = LlamaTokenizer(llm)
        if llm.draft_model is not None:
            raise ValueError("with a draft_model, a processor is not told its position; load without one")
        self._constraints = Constraints([constraint], tokenizer, max_tokens)
        size = self._constraints.compiled[0].vocabulary.size
        if size != llm.n_vocab():
            raise ValueError(f"the grammar was compiled for {size} tokens, but the model has {llm.n_vocab()}")
        self._llm, self._lost = llm, np.array(_lost_tokens(llm, tokenizer), np.intp)
        self._stops = tokenizer.masker.vocabulary.stop_token_ids
        self._output: Follower | None = None

    @property
    def budget_was_binding(self) -> bool:
        """Whether `max_tokens` shaped the latest output."""
        return self._output is not None and self._output.budget_was_binding()[0]

    def __call__(self, input_ids: NDArray[Any], scores: NDArray[np.float32]) -> NDArray[np.float32]:
        try:
            # The scores are a strided view into llama.cpp's candidates.
            allowed = np.array(scores, np.float32)
            allowed[self._lost] = -np.inf
            masked: NDArray[np.float32] = self._step(np.asarray(input_ids)[None], allowed)[0]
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
        self._output = None

    def _step(self, ids: NDArray[Any], scores: NDArray[np.float32]) -> Any:
        # The library neither takes a token back nor asks for scores after a stop token.
        output, length, token = self._output, ids.shape[1], int(ids[0, -1])
        if output and length == output.length + 1 and token not in self._stops:
            skipped = output.skippable(length)
            if (masked := output.step(ids[:, skipped:], skipped, scores)) is not None:
                if not output.rows.ended:
                    return masked
                ((_, accepted),) = output.rows.matchers()
                if output.prompt_length + accepted == length - 1:
                    raise sampled_though_forbidden(token)
        self._output, self.error = Follower(self._constraints, ids), None
        return self._output.step(ids[:, length:], length, scores)

    def _raise_later(self, error: BaseException) -> None:
        self.error, self._output = error, None
        llm = self._llm

        def detokenize(*_: Any, **__: Any) -> NoReturn:
            del llm.detokenize
            raise error

        llm.detokenize = detokenize
