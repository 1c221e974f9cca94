"""SGLang's grammar backend under `--grammar-backend maskwright`."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Any

from maskwright import allocate_bitmask, apply_bitmask

from ._serving import Compiler, RequestMatcher, Settings, served_vocabulary

__all__ = ["register"]


def register() -> None:
    """The `sglang.srt.plugins` entry point. It only offers the backend; SGLang's flag chooses it."""
    from sglang.srt.constrained import base_grammar_backend as base
    from sglang.srt.server_args import add_grammar_backend_choices

    if "maskwright" not in base.GRAMMAR_BACKEND_REGISTRY:
        add_grammar_backend_choices(["maskwright"])
    base.register_grammar_backend("maskwright", _create_backend)


def _create_backend(_: Any, tokenizer: Any, vocab_size: int, eos_token_ids: Iterable[int] | None) -> Any:
    from sglang.srt.constrained.reasoner_grammar_backend import ReasonerGrammarBackend
    from sglang.srt.parser.reasoning_parser import ReasoningParser
    from sglang.srt.runtime_context import get_serving

    serving = get_serving()
    settings = Settings.from_environment(compact=serving.constrained_json_disable_any_whitespace)
    vocabulary = served_vocabulary(tokenizer, eos_token_ids, vocab_size)
    backend = _backend_class()(Compiler(vocabulary, settings))
    if serving.enable_strict_thinking:
        raise ValueError("maskwright does not support --enable-strict-thinking")
    # SGLang holds a constraint back during reasoning only for its own backends.
    if serving.reasoning_parser:
        parser = ReasoningParser(serving.reasoning_parser, stream_reasoning=False, tokenizer=tokenizer)
        if parser.detector.get_think_end_token_ids(tokenizer):
            return ReasonerGrammarBackend(backend, parser, tokenizer)
    return backend


@functools.cache
def _backend_class() -> Any:
    """The subclasses are made on first use, so that this module can be imported without SGLang."""
    import torch
    from sglang.srt.constrained import base_grammar_backend as base

    class MaskwrightGrammar(base.BaseGrammarObject):  # type: ignore[misc]
        def __init__(self, matcher: RequestMatcher) -> None:
            super().__init__()
            self._matcher = matcher

        def accept_token(self, token: int) -> None:
            if not self._matcher.accept(token):
                raise ValueError(f"maskwright: {self._matcher.error or f'token {token} is not allowed here'}")
            self.current_token = token

        def try_accept_tokens(self, tokens: list[int]) -> bool:
            if self._matcher.count_valid(tokens) < len(tokens):
                return False
            for token in tokens:
                self.accept_token(token)
            return True

        def rollback(self, k: int) -> None:
            self._matcher.rollback(k)

        def is_terminated(self) -> bool:
            return self._matcher.is_finished

        def copy(self) -> MaskwrightGrammar:
            return MaskwrightGrammar(self._matcher.fresh())

        def allocate_vocab_mask(self, vocab_size: int, batch_size: int, device: Any) -> torch.Tensor:
            return torch.from_numpy(allocate_bitmask(batch_size, vocab_size))

        def fill_vocab_mask(self, vocab_mask: torch.Tensor, idx: int) -> None:
            self._matcher.fill(vocab_mask, idx)

        @staticmethod
        def reset_vocab_mask(vocab_mask: torch.Tensor) -> None:
            vocab_mask.fill_(-1)

        @staticmethod
        def move_vocab_mask(vocab_mask: torch.Tensor, device: Any) -> torch.Tensor:
            return vocab_mask.to(device, non_blocking=True)

        @staticmethod
        def apply_vocab_mask(logits: torch.Tensor, vocab_mask: torch.Tensor) -> None:
            apply_bitmask(logits, vocab_mask)

    class MaskwrightBackend(base.BaseGrammarBackend):  # type: ignore[misc]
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
                return MaskwrightGrammar(self._compiler.start(kind, text))
            except (TypeError, ValueError) as error:
                return base.InvalidGrammarObject(f"maskwright: {error}")

    return MaskwrightBackend
