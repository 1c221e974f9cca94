"""From a request's constraint to its matcher, with a cache of compiled grammars."""

from __future__ import annotations

import functools
import json
import logging
import re
import threading
from collections import OrderedDict
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

from maskwright import CompiledGrammar, Grammar, LimitError, Limits, Masker, Vocabulary
from maskwright._grammar import bare_schema
from maskwright._vocabulary.table import as_token_ids

from .matcher import RequestMatcher
from .settings import Settings

if TYPE_CHECKING:
    from maskwright.tools import Format

logger = logging.getLogger("maskwright")

KINDS = frozenset({"JSON", "JSON_OBJECT", "REGEX", "CHOICE", "GRAMMAR", "STRUCTURAL_TAG"})
# A whole assistant turn. Only our own tool parser sends this kind, inside vLLM's field for a tag.
TURN = "TURN"
TURN_PREFIX = '{"type": "maskwright_turn"'
_GBNF_RULE = re.compile(r"^[ \t\ufeff]*[\w.-]+(\[[^\]\n]*\])?\s*::=", re.MULTILINE)
_CACHED_CHARACTERS = 16 << 20


def served_vocabulary(tokenizer: Any, model_stop_ids: int | Iterable[int] | None, size: int) -> Vocabulary:
    """Its stop tokens are the model's and the tokenizer's, with those that SGLang adds to a tokenizer."""
    lists = (tokenizer.eos_token_id, getattr(tokenizer, "additional_stop_token_ids", None), model_stop_ids)
    stops = sorted({token for ids in lists for token in as_token_ids(ids)})
    return Vocabulary.from_tokenizer(tokenizer, stop_token_ids=stops or None, size=size)


# Remembers a few, because vLLM asks about one request several times in a row.
@functools.lru_cache(maxsize=4)
def read_constraint(kind: str, text: str, settings: Settings) -> Grammar:
    """The grammar for a constraint of one of the `KINDS`, as servers pass it around."""
    options: dict[str, Any] = dict(settings.json_options, limits=settings.limits)
    match kind:
        case "JSON":
            return bare_schema(text, **options)
        case "JSON_OBJECT":
            return bare_schema({"type": "object"}, **options)
        case "REGEX":
            return Grammar.regex(text, limits=settings.limits)
        case "CHOICE":
            # `Grammar.choice` takes no limits, and its work grows only with this size.
            most = (settings.limits or Limits()).source_bytes
            if len(text.encode(errors="replace")) > most:
                raise LimitError(f"the choices exceed the limit source_bytes ({most}); shorten them")
            return Grammar.choice(json.loads(text))
        case "GRAMMAR":
            read = Grammar.gbnf if _GBNF_RULE.search(text) else Grammar.lark
            return read(text, limits=settings.limits)
        case "STRUCTURAL_TAG":
            return Grammar.structural_tag(text, **options)
        case "TURN":
            return _read_turn(json.loads(text), settings, options)
    raise ValueError(f"constraints of kind {kind} are not supported")


def write_turn(format: Format, answer: tuple[str, str] | None, **fields: Any) -> str:
    """The text of a `TURN`. `answer` is a constraint's kind and text, and `fields` are a request's."""
    from maskwright.tools._adapters import to_data

    return json.dumps({"type": "maskwright_turn", "format": to_data(format), "answer": answer, **fields})


def _read_turn(turn: dict[str, Any], settings: Settings, options: dict[str, Any]) -> Grammar:
    from maskwright.tools._adapters import from_data

    return Grammar.tools(
        turn["tools"],
        format=from_data(turn["format"]),
        tool_choice=turn["tool_choice"],
        parallel_tool_calls=turn["parallel_tool_calls"],
        response_format=turn["answer"] and read_constraint(*turn["answer"], settings),
        max_reasoning_tokens=turn.get("max_reasoning_tokens"),
        **options,
    )


class Compiler:
    """Compiles requests' constraints for one model, and keeps the most recent. Thread-safe."""

    def __init__(self, vocabulary: Vocabulary, settings: Settings) -> None:
        self.masker = Masker(
            vocabulary, threads=settings.threads, cache_bytes=settings.cache_bytes, limits=settings.limits
        )
        self.settings = settings
        self._recent: OrderedDict[tuple[str, str], CompiledGrammar] = OrderedDict()
        self._characters = 0
        self._lock = threading.Lock()

    def compile(self, kind: str, text: str) -> CompiledGrammar:
        key = kind, text
        with self._lock:
            if key in self._recent:
                self._recent.move_to_end(key)
                return self._recent[key]
        compiled = self.masker.compile(read_constraint(kind, text, self.settings))
        for warning in compiled.grammar.warnings:
            # Quoted, since it may repeat a client's text, escape codes included.
            logger.warning("maskwright warns of a request's constraint: %r", str(warning))
        with self._lock:
            self._forget(key)
            self._recent[key] = compiled
            self._characters += len(text)
            while len(self._recent) > self.settings.cached_grammars or self._characters > _CACHED_CHARACTERS:
                self._forget(next(iter(self._recent)))
        return compiled

    def start(
        self,
        kind: str,
        text: str,
        stop_token_ids: Iterable[int] = (),
        matcher_class: type[RequestMatcher] = RequestMatcher,
    ) -> RequestMatcher:
        return matcher_class(self.compile(kind, text), stop_token_ids, _Entry(self, kind, text))

    def discard(self, kind: str, text: str, compiled: CompiledGrammar) -> None:
        """Forgets `compiled`, but not a grammar that has taken its place."""
        with self._lock:
            if self._recent.get((kind, text)) is compiled:
                self._forget((kind, text))

    def clear(self) -> None:
        with self._lock:
            self._recent.clear()
            self._characters = 0

    def _forget(self, key: tuple[str, str]) -> None:
        if self._recent.pop(key, None) is not None:
            self._characters -= len(key[1])


class _Entry(NamedTuple):
    compiler: Compiler
    kind: str
    text: str

    def compile(self) -> CompiledGrammar:
        return self.compiler.compile(self.kind, self.text)

    def discard(self, compiled: CompiledGrammar) -> None:
        self.compiler.discard(self.kind, self.text, compiled)
