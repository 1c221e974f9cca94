"""Keeps matchers in step with rows of token ids that a decoding strategy rewrites as it likes."""

from __future__ import annotations

import copy
from collections.abc import Sequence

from maskwright import Matcher

Tokens = tuple[int, ...]


class Row:
    """A matcher that has accepted as much of `tokens` as it could."""

    def __init__(self, matcher: Matcher, constraint_index: int, vocabulary_size: int) -> None:
        self.matcher = matcher
        self.constraint_index = constraint_index
        self.tokens: Tokens = ()
        self._accepted = 0
        self._ids = range(vocabulary_size)

    @property
    def is_live(self) -> bool:
        """False after a stop token, and after a masked one: padding, a bad draft or a dead beam."""
        return self._accepted == len(self.tokens) and not self.matcher.is_finished

    def fork(self) -> Row:
        row = copy.copy(self)
        row.matcher = self.matcher.fork()
        return row

    def move_to(self, tokens: Tokens) -> None:
        kept = min(self._accepted, len(tokens))
        if tokens[:kept] != self.tokens[:kept]:
            kept = next(i for i in range(kept) if tokens[i] != self.tokens[i])
        self.matcher.rollback(self._accepted - kept)
        self.tokens, self._accepted = tokens, kept
        for token in tokens[kept:]:
            if self.matcher.is_finished or token not in self._ids or not self.matcher.accept_token(token):
                break
            self._accepted += 1


class Batch:
    """The rows of one generation. State follows the generated tokens, never a row's position."""

    def __init__(self, prompts: list[list[int]], starts: Sequence[Row]) -> None:
        if len(prompts) % len(starts):
            raise ValueError(
                f"got {len(starts)} constraints for {len(prompts)} rows; pass one constraint, "
                "or one for each prompt"
            )
        # Beams and return sequences repeat each prompt's row consecutively.
        repeats = len(prompts) // len(starts)
        self.prompts = prompts
        self.rows = [start.fork() for start in starts for _ in range(repeats)]
        self._longest = 0

    def follow(self, sequences: list[list[int]]) -> bool:
        """Moves to `sequences`. False if they cannot be a step of this generation."""
        start = len(self.prompts[0])
        if [sequence[:start] for sequence in sequences] != self.prompts:
            return False
        outputs = [tuple(sequence[start:]) for sequence in sequences]

        # Beam search continues a row from any other. All forks are taken before any row moves.
        by_tokens = {(row.constraint_index, row.tokens): row for row in self.rows}
        for index, (row, output) in enumerate(zip(self.rows, outputs, strict=True)):
            if row.tokens != output[:-1] and (parent := by_tokens.get((row.constraint_index, output[:-1]))):
                self.rows[index] = parent.fork()
        for row, output in zip(self.rows, outputs, strict=True):
            row.move_to(output)

        # A leap that leaves nothing to continue is a longer prompt, such as a chat's next turn.
        leapt = len(outputs[0]) > self._longest + 1
        self._longest = max(self._longest, len(outputs[0]))
        return not leapt or any(row.is_live for row in self.rows)
