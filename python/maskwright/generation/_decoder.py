"""Keeps a host's cache in step with sequences that grow, are taken back, and give way to other prompts."""

from __future__ import annotations

from collections.abc import Sequence

from ._host import Cache, Host, Logits

# A prefix of this many tokens is worth the extra pass that reads it once for a whole batch.
_SHORTEST_SHARED_PREFIX = 16


class Decoder:
    """Each pass is given whole sequences, and reads only where they differ from what the cache holds.

    That one rule takes back a draft that was wrong, and keeps the instructions that all prompts start with.
    """

    def __init__(self, host: Host) -> None:
        self.host = host
        self._cache: Cache | None = None
        #: The tokens that the cache holds for each row.
        self._read: list[list[int]] = [[]]

    def begin(self, prompts: Sequence[list[int]]) -> list[list[int]]:
        """Makes a row for each prompt, and returns the tokens that its sequence starts with."""
        start = self.host.decoder_start
        if self._cache is None or start is not None:
            self._cache, self._read = self.host.open_cache(prompts[0]), [[]]
        if start is not None:
            return [list(start)]
        if len(prompts) > 1:
            shared = prompts[0][: min(_shared_length(prompts[0], prompt[:-1]) for prompt in prompts)]
            if len(shared) - _shared_length(self._read[0], shared) >= _SHORTEST_SHARED_PREFIX:
                self.run([0], [shared], [1])
        if len(prompts) > 1 or len(self._read) > 1:
            lengths = [_shared_length(self._read[0], prompt[:-1]) for prompt in prompts]
            self._cache.rewind([0] * len(prompts), lengths)
            self._read = [prompt[:length] for prompt, length in zip(prompts, lengths, strict=True)]
        return list(prompts)

    @property
    def takes_drafts(self) -> bool:
        return self._cache is not None and self._cache.can_rewind

    def run(
        self, rows: Sequence[int], sequences: Sequence[list[int]], keep: Sequence[int]
    ) -> Sequence[Logits]:
        """The logits after the last `keep[i]` tokens of each sequence, which takes the place of `rows[i]`."""
        # A pass that raises leaves the cache half written, so the next `begin` opens another.
        cache, self._cache = self._cache, None
        assert cache is not None, "begin comes first"
        lengths = [
            min(_shared_length(self._read[row], sequence), len(sequence) - count)
            for row, sequence, count in zip(rows, sequences, keep, strict=True)
        ]
        if len(rows) != len(self._read) or lengths != list(map(len, self._read)):
            if cache.can_rewind:
                cache.rewind(rows, lengths)
            else:
                cache, lengths = self.host.open_cache(sequences[0]), [0]
        logits = cache.forward([it[length:] for it, length in zip(sequences, lengths, strict=True)], keep)
        self._cache, self._read = cache, list(sequences)
        return logits


def _shared_length(one: list[int], other: list[int]) -> int:
    """Found by halving, since lists are compared far quicker than they are looped over."""
    low, high = 0, min(len(one), len(other))
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if one[low:middle] == other[low:middle] else (low, middle - 1)
    return low
