"""What the adapters for servers share: settings, a cache of grammars, and a matcher that fails closed."""

from __future__ import annotations

import functools
import json
import logging
import os
import re
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from maskwright import CompiledGrammar, Grammar, Limits, Masker, Vocabulary

logger = logging.getLogger("maskwright")

KINDS = frozenset({"JSON", "JSON_OBJECT", "REGEX", "CHOICE", "GRAMMAR", "STRUCTURAL_TAG"})
_JSON_OPTIONS = ("whitespace", "key_order", "closed_objects", "assert_formats", "lenient")
_GBNF_RULE = re.compile(r"^[ \t]*[\w.-]+\s*::=", re.MULTILINE)
_CACHED_CHARACTERS = 16 << 20


@dataclass(frozen=True)
class Settings:
    """A server's options, from the JSON object in `MASKWRIGHT_OPTIONS`."""

    json_options: tuple[tuple[str, Any], ...] = ()
    limits: Limits | None = None
    cache_bytes: int | None = None
    cached_grammars: int = 256

    @staticmethod
    def from_environment(*, compact: bool = False) -> Settings:
        """`compact` is the engine's own switch against whitespace, which the variable overrides."""
        return _read_settings(os.environ.get("MASKWRIGHT_OPTIONS") or "{}", compact)


@functools.lru_cache(maxsize=2)
def _read_settings(text: str, compact: bool) -> Settings:
    try:
        given = json.loads(text)
        if not isinstance(given, dict):
            raise ValueError('expected a JSON object such as {"whitespace": "compact"}')
        sizes = {name: given.pop(name) for name in ("cache_bytes", "cached_grammars") if name in given}
        for name, size in sizes.items():
            if type(size) is not int or size < 0:
                raise ValueError(f"{name} must be a whole number, 0 or more")
        limits = Limits(**given.pop("limits", {}))
        for name in given:
            if name not in _JSON_OPTIONS:
                known = ", ".join(_JSON_OPTIONS)
                raise ValueError(f"{name!r} is none of {known}, limits, cache_bytes and cached_grammars")
        if compact:
            given.setdefault("whitespace", "compact")
        Grammar.json_schema(True, **given)  # A wrong value is refused now, not with every request.
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"MASKWRIGHT_OPTIONS: {error}") from None
    return Settings(tuple(given.items()), limits, **sizes)


# Remembers a few, because vLLM asks about one request several times in a row.
@functools.lru_cache(maxsize=4)
def read_constraint(kind: str, text: str, settings: Settings) -> Grammar:
    """The grammar for a constraint of one of the `KINDS`, as servers pass it around."""
    options: dict[str, Any] = dict(settings.json_options, limits=settings.limits)
    match kind:
        case "JSON":
            return Grammar.json_schema(text, **options)
        case "JSON_OBJECT":
            return Grammar.json_schema({"type": "object"}, **options)
        case "REGEX":
            return Grammar.regex(text, limits=settings.limits)
        case "CHOICE":
            return Grammar.choice(json.loads(text))
        case "GRAMMAR":
            read = Grammar.gbnf if _GBNF_RULE.search(text) else Grammar.lark
            return read(text, limits=settings.limits)
        case "STRUCTURAL_TAG":
            return Grammar.structural_tag(text, **options)
    raise ValueError(f"constraints of kind {kind} are not supported")


class Compiler:
    """Compiles requests' constraints for one model, and keeps the most recent. Thread-safe."""

    def __init__(self, vocabulary: Vocabulary, settings: Settings) -> None:
        # The engines fill one row at a time, on threads of their own.
        self.masker = Masker(vocabulary, threads=1, cache_bytes=settings.cache_bytes, limits=settings.limits)
        self._settings = settings
        self._recent: OrderedDict[tuple[str, str], CompiledGrammar] = OrderedDict()
        self._characters = 0
        self._lock = threading.RLock()

    def compile(self, kind: str, text: str) -> CompiledGrammar:
        key = kind, text
        with self._lock:
            if key in self._recent:
                self._recent.move_to_end(key)
                return self._recent[key]
        compiled = self.masker.compile(read_constraint(kind, text, self._settings))
        for warning in compiled.grammar.warnings:
            logger.warning("maskwright does not enforce %s", warning)
        with self._lock:
            self._forget(key)
            self._recent[key] = compiled
            self._characters += len(text)
            while len(self._recent) > self._settings.cached_grammars or self._characters > _CACHED_CHARACTERS:
                self._forget(next(iter(self._recent)))
        return compiled

    def start(self, kind: str, text: str, stop_token_ids: Iterable[int] = ()) -> RequestMatcher:
        # A compiled grammar grows as it is used, so one that passed a limit is not given out again.
        return RequestMatcher(self.compile(kind, text), stop_token_ids, lambda: self._forget((kind, text)))

    def clear(self) -> None:
        with self._lock:
            self._recent.clear()
            self._characters = 0

    def _forget(self, key: tuple[str, str]) -> None:
        with self._lock:
            if self._recent.pop(key, None) is not None:
                self._characters -= len(key[1])


class RequestMatcher:
    """One request's matcher. It never raises, since that would take down a whole batch or server.

    After any error, `error` is set for good: masks allow only stop tokens, so that the sampler still
    has a choice, and no token is accepted, so that the engine ends the request as failed.

    `stop_token_ids` may go beyond the model's. Those too are allowed only where the output is complete.
    """

    def __init__(
        self,
        compiled: CompiledGrammar,
        stop_token_ids: Iterable[int] = (),
        on_error: Callable[[], None] = lambda: None,
    ) -> None:
        self.error: Exception | None = None
        self._compiled = compiled
        self._matcher = compiled.matcher()
        self._on_error = on_error
        self._stops = compiled.vocabulary.stop_token_ids
        size = compiled.vocabulary.size
        self._extra_stops = {token for token in stop_token_ids if 0 <= token < size} - set(self._stops)
        self._extra_words, self._extra_bits = _words_and_bits(self._extra_stops)
        # Accepted tokens that the matcher has not seen: an extra stop, and whatever follows any stop.
        self._past_end = 0

    def fresh(self) -> RequestMatcher:
        return RequestMatcher(self._compiled, self._extra_stops, self._on_error)

    @property
    def is_finished(self) -> bool:
        """Engines stop masking once this is true, so a failed request is never finished."""
        return self.error is None and (self._past_end > 0 or self._matcher.is_finished)

    def accept(self, token: int) -> bool:
        if self.error is not None:
            return False
        try:
            if not self.is_finished:
                if token not in self._extra_stops:
                    return self._matcher.accept_token(token)
                if not self._matcher.is_complete:
                    return False
        except IndexError:
            return False
        except Exception as error:
            self._fail(error)
            return False
        self._past_end += 1
        return True

    def count_valid(self, draft: Sequence[int]) -> int:
        """How many tokens at the start of `draft` would be accepted, up to and including a stop."""
        count = 0
        while count < len(draft) and not self.is_finished and self.accept(draft[count]):
            count += 1
        self.rollback(count)
        return count

    def rollback(self, count: int) -> None:
        unseen = min(count, self._past_end)
        try:
            self._matcher.rollback(count - unseen)
            self._past_end -= unseen
        except Exception as error:
            self._fail(error)

    def fill(self, bitmask: Any, row: int) -> None:
        if self.error is None:
            try:
                self._matcher.fill_bitmask(bitmask, row)
                if self._extra_stops:
                    self._place_extra_stops(np.asarray(bitmask)[row].view(np.uint32))
                return
            except Exception as error:
                self._fail(error)
        words, bits = _words_and_bits(self._stops)
        mask = np.asarray(bitmask)[row].view(np.uint32)
        mask[:] = 0
        mask[words] = bits

    def _place_extra_stops(self, mask: Any) -> None:
        if self._matcher.is_complete:
            mask[self._extra_words] |= self._extra_bits
        else:
            mask[self._extra_words] &= ~self._extra_bits
            if not mask.any():
                raise ValueError("the output can only go on with one of the request's stop_token_ids")

    def _fail(self, error: Exception) -> None:
        if self.error is None:
            self.error = error
            logger.error("maskwright is ending a request with an error: %s", error)
            self._on_error()


def _words_and_bits(tokens: Iterable[int]) -> tuple[Any, Any]:
    """The indices of the bitmask words that hold `tokens`, and their bits in each."""
    bits: dict[int, int] = {}
    for token in tokens:
        bits[token // 32] = bits.get(token // 32, 0) | 1 << token % 32
    return np.array(list(bits), np.intp), np.array(list(bits.values()), np.uint32)
