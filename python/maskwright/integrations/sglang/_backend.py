"""SGLang's interface for grammar backends."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from sglang.srt.constrained.base_grammar_backend import (
    BaseGrammarBackend,
    BaseGrammarObject,
    InvalidGrammarObject,
)
from sglang.srt.constrained.reasoner_grammar_backend import ReasonerGrammarBackend, ReasonerGrammarObject
from sglang.srt.parser.reasoning_parser import ReasoningParser
from sglang.srt.runtime_context import get_serving
from sglang.srt.utils import is_pin_memory_available

from maskwright import apply_bitmask

from .._serving import Compiler, RequestMatcher, Settings, fill_step, served_vocabulary


def create(tokenizer: Any, vocab_size: int, eos_token_ids: Iterable[int] | None) -> Any:
    serving = get_serving()
    if serving.enable_strict_thinking:
        raise ValueError("maskwright does not support --enable-strict-thinking")
    settings = Settings.from_environment(compact=serving.constrained_json_disable_any_whitespace)
    backend = Backend(Compiler(served_vocabulary(tokenizer, eos_token_ids, vocab_size), settings))
    # SGLang holds a constraint back during reasoning only for its own backends.
    if serving.reasoning_parser:
        parser = ReasoningParser(serving.reasoning_parser, stream_reasoning=False, tokenizer=tokenizer)
        if parser.detector.get_think_end_token_ids(tokenizer):
            gated = ReasonerGrammarBackend(backend, parser, tokenizer)
            if gated._grammar_object_cls is ReasonerGrammarObject:
                gated._grammar_object_cls = Gate
            return gated
    return backend


def answering(grammar: Any) -> Grammar | None:
    """Our grammar, where nothing else has a say in the request's masks from here on."""
    if type(grammar) is Gate and grammar._is_generation():
        grammar = grammar.grammar
    return grammar.at_answer() if type(grammar) is Grammar else None


class _Batched:
    @staticmethod
    def fill_vocab_mask_batched(entries: list[Any], vocab_mask: torch.Tensor) -> None:
        """SGLang calls this on the batch's first grammar, for all of them."""
        ours, rows = [], []
        for row, grammar in entries:
            if own := answering(grammar):
                ours.append(own)
                rows.append(row)
            else:
                grammar.fill_vocab_mask(vocab_mask, row)
        if ours:
            fill_step(ours[0].compiler.masker, [own.matcher for own in ours], vocab_mask, rows)


class Gate(_Batched, ReasonerGrammarObject):  # type: ignore[misc]
    """SGLang's wrapper that waits for the end of reasoning, but without its loop over rows."""


class Grammar(_Batched, BaseGrammarObject):  # type: ignore[misc]
    def __init__(self, compiler: Compiler, matcher: RequestMatcher) -> None:
        super().__init__()
        self.compiler, self.matcher = compiler, matcher
        #: Under a budget, the wrapper that counts the request's tokens, reasoning included.
        self.gate: Any = None
        self._length = 0

    def at_answer(self, sampled: Sequence[int] = ()) -> Grammar:
        """Before the answer's first token, gives it what is left of the budget.

        `sampled` are about to be accepted, and the gate has counted them already.
        """
        if self._length == 0:
            spent = self.gate._num_accepted - len(sampled) if self.gate else 0
            self.matcher.start_answer(spent, sampled)
        return self

    def accept_token(self, token: int) -> None:
        if not self.try_accept_tokens([token]):
            raise ValueError(f"maskwright: {self.matcher.error or f'token {token} is not allowed here'}")

    def try_accept_tokens(self, tokens: list[int]) -> bool:
        if not self.at_answer(tokens).matcher.accept_all(tokens):
            return False
        self._length += len(tokens)
        if tokens:
            self.current_token = tokens[-1]
        return True

    def rollback(self, k: int) -> None:
        self.matcher.rollback(k)
        self._length -= k

    def is_terminated(self) -> bool:
        return self.matcher.is_finished

    def copy(self) -> Grammar:
        return Grammar(self.compiler, self.matcher.fresh())

    def memory_size_bytes(self) -> int:
        """SGLang's cache is bounded in bytes. At this size it keeps as many grammars as ours does."""
        limit: int = BaseGrammarBackend.DEFAULT_CACHE_LIMIT_BYTES
        return limit // max(self.compiler.settings.cached_grammars, 1)

    def allocate_vocab_mask(self, vocab_size: int, batch_size: int, device: Any) -> torch.Tensor:
        # SGLang counts on pinned memory: a copy from any other waits for the GPU.
        shape = batch_size, (vocab_size + 31) // 32
        return torch.full(shape, -1, dtype=torch.int32, device="cpu", pin_memory=is_pin_memory_available())

    def fill_vocab_mask(self, vocab_mask: torch.Tensor, idx: int) -> None:
        self.at_answer().matcher.fill(vocab_mask, idx)

    @staticmethod
    def reset_vocab_mask(vocab_mask: torch.Tensor) -> None:
        vocab_mask.fill_(-1)

    @staticmethod
    def move_vocab_mask(vocab_mask: torch.Tensor, device: Any) -> torch.Tensor:
        return vocab_mask.to(device, non_blocking=True)

    @staticmethod
    def apply_vocab_mask(logits: torch.Tensor, vocab_mask: torch.Tensor) -> None:
        apply_bitmask(logits, vocab_mask)


class Backend(BaseGrammarBackend):  # type: ignore[misc]
    def __init__(self, compiler: Compiler) -> None:
        super().__init__()
        self._compiler = compiler

    def dispatch_json(self, key_string: str) -> Any:
        return self._start("JSON", "true" if key_string == "$$ANY$$" else key_string)

    def dispatch_regex(self, key_string: str) -> Any:
        return self._start("REGEX", key_string)

    def dispatch_ebnf(self, key_string: str) -> Any:
        return self._start("GRAMMAR", key_string)

    def dispatch_structural_tag(self, key_string: str) -> Any:
        return self._start("STRUCTURAL_TAG", key_string)

    def reset(self) -> None:
        super().reset()
        self._compiler.clear()

    def _start(self, kind: str, text: str) -> Any:
        try:
            return Grammar(self._compiler, self._compiler.start(kind, text))
        except (TypeError, ValueError) as error:
            return InvalidGrammarObject(f"maskwright: {error}")
