"""mlx-lm: a logits processor."""

from __future__ import annotations

import weakref
from collections import deque
from typing import TYPE_CHECKING, Any

from maskwright import CompiledGrammar, Grammar, Masker, Matcher, Vocabulary, allocate_bitmask, apply_bitmask

if TYPE_CHECKING:
    import mlx.core

__all__ = ["GrammarLogitsProcessor"]

# Several times the batch that mlx-lm decodes at once, by default 32.
_KEPT_OUTPUTS = 256
# The inner key holds the stop tokens, which `add_eos_token` can change.
_maskers: weakref.WeakKeyDictionary[Any, dict[tuple[int, ...], Masker]] = weakref.WeakKeyDictionary()


def _masker_for(tokenizer: Any) -> Masker:
    """mlx-lm's `TokenizerWrapper` holds a transformers tokenizer, and all of the model's stop tokens."""
    stops = tuple(sorted(getattr(tokenizer, "eos_token_ids", None) or ()))
    kept = _maskers.setdefault(tokenizer, {})
    if stops not in kept:
        inner = tokenizer._tokenizer if type(tokenizer).__name__ == "TokenizerWrapper" else tokenizer
        kept[stops] = Masker(Vocabulary.from_tokenizer(inner, stop_token_ids=stops or None))
    return kept[stops]


class _Output:
    """A matcher that follows what is generated after one prompt, back and forth under speculation."""

    def __init__(self, prompt: list[int], matcher: Matcher) -> None:
        self.matcher, self._prompt = matcher, prompt
        self._tokens: list[int] = []
        self._longest = 0

    def follow(self, sequence: list[int]) -> bool:
        """Moves to `sequence`. False if that is no step of this output, and so another prompt."""
        length = len(sequence) - len(self._prompt)
        if not 0 <= length <= self._longest + 1 or sequence[: len(self._prompt)] != self._prompt:
            return False
        tokens, kept = sequence[len(self._prompt) :], min(length, len(self._tokens))
        if tokens[:kept] != self._tokens[:kept]:
            kept = next(index for index in range(kept) if tokens[index] != self._tokens[index])
        self.matcher.rollback(len(self._tokens) - kept)
        del self._tokens[kept:]
        for token in tokens[kept:]:
            if not self.matcher.accept_token(token):
                # Only the newest token of an output under way can have been sampled against the mask.
                if 0 < len(self._tokens) == length - 1 and not self.matcher.is_finished:
                    raise ValueError(f"token {token} was sampled though forbidden; put this processor last")
                return False
            self._tokens.append(token)
        self._longest = max(self._longest, length)
        return True


class GrammarLogitsProcessor:
    """Keeps mlx-lm's output within `constraint`: a schema, a Python type, a `Grammar` or a compiled one.

    Pass it last in `logits_processors`. It starts again with each new prompt, and the sequences of a
    batch may share it. With `max_tokens`, the output is steered to finish within that many tokens.
    """

    def __init__(self, constraint: Any, tokenizer: Any, *, max_tokens: int | None = None) -> None:
        if not isinstance(constraint, (CompiledGrammar, Grammar)):
            constraint = Grammar.json_schema(constraint, whitespace="natural")
        if isinstance(constraint, Grammar):
            constraint = _masker_for(tokenizer).compile(constraint)
        self._start = constraint.matcher(max_tokens=max_tokens)
        self._bitmask = allocate_bitmask(1, constraint.vocabulary.size)
        self._outputs: deque[_Output] = deque(maxlen=_KEPT_OUTPUTS)  # The newest first.

    def __call__(self, tokens: mlx.core.array, logits: mlx.core.array) -> mlx.core.array:
        sequence: Any = tokens.tolist()
        output = next((output for output in self._outputs if output.follow(sequence)), None)
        if output is None:
            output = _Output(sequence, self._start.fork())
            self._outputs.appendleft(output)
        output.matcher.fill_bitmask(self._bitmask)
        masked = logits[:]
        apply_bitmask(masked, self._bitmask)
        return masked

    def reset(self) -> None:
        """Starts a new output at the next call, even if its prompt looks like an earlier one's next step."""
        self._outputs.clear()
