"""vLLM's structured-output backend, when `MASKWRIGHT_VLLM=1`.

vLLM has no registry of backends, so `register` takes over the names of its xgrammar one. vLLM only
logs a plug-in that fails to import, but stops for one that raises: hence no vLLM import up here.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import inspect
import logging
import os
from collections.abc import Callable, Iterator
from typing import Any

from maskwright import __version__, allocate_bitmask

from .._serving import KINDS, Compiler, RequestMatcher, Settings, read_constraint, served_vocabulary

__all__ = ["register"]

_TESTED_VERSION = "0.32.0"
_PACKAGE = "vllm.v1.structured_output"


class _Grammar:
    """vLLM's `StructuredOutputGrammar`: the state of one request."""

    def __init__(self, matcher: RequestMatcher) -> None:
        self._matcher = matcher

    def accept_tokens(self, request_id: str, tokens: list[int]) -> bool:
        return all(map(self._matcher.accept, tokens))

    def validate_tokens(self, tokens: list[int]) -> list[int]:
        return tokens[: self._matcher.count_valid(tokens)]

    def rollback(self, num_tokens: int) -> None:
        self._matcher.rollback(num_tokens)

    def fill_bitmask(self, bitmask: Any, batch_index: int) -> None:
        self._matcher.fill(bitmask, batch_index)

    def is_terminated(self) -> bool:
        return self._matcher.is_finished

    def reset(self) -> None:
        self._matcher = self._matcher.fresh()


class _Backend:
    """vLLM's `StructuredOutputBackend`: the state of one model."""

    def __init__(self, vllm_config: Any, tokenizer: Any, vocab_size: int) -> None:
        self.vllm_config, self.tokenizer, self.vocab_size = vllm_config, tokenizer, vocab_size
        configured = vllm_config.model_config.try_get_generation_config().get("eos_token_id")
        vocabulary = served_vocabulary(tokenizer, configured, vocab_size)
        compact = vllm_config.structured_outputs_config.disable_any_whitespace
        self.compiler = Compiler(vocabulary, Settings.from_environment(compact=compact))

    def compile_grammar(
        self, request_type: Any, grammar_spec: str, stop_token_ids: set[int] | None = None
    ) -> _Grammar:
        return _Grammar(self.compiler.start(request_type.name, grammar_spec, stop_token_ids or ()))

    def allocate_token_bitmask(self, max_num_seqs: int) -> Any:
        import torch

        return torch.from_numpy(allocate_bitmask(max_num_seqs, self.vocab_size))

    def destroy(self) -> None:
        self.compiler.clear()


def register() -> None:
    """The `vllm.general_plugins` entry point, which vLLM calls in each of its processes."""
    switch = os.environ.get("MASKWRIGHT_VLLM", "")
    if switch in ("", "0"):
        return
    if switch != "1":
        raise ValueError(f"MASKWRIGHT_VLLM must be 1 or 0, not {switch!r}")
    Settings.from_environment()
    try:
        _take_over()
    except (ImportError, AttributeError) as error:
        raise RuntimeError(
            f"maskwright {__version__} cannot plug into this vLLM: {error}. "
            f"Install vLLM {_TESTED_VERSION}, or unset MASKWRIGHT_VLLM to use vLLM's own backends"
        ) from error


def _take_over() -> None:
    package: Any = importlib.import_module(_PACKAGE)
    slot: Any = importlib.import_module(f"{_PACKAGE}.backend_xgrammar")
    if slot.XgrammarBackend is _Backend:
        return
    from vllm.exceptions import VLLMClientError, VLLMValidationError  # noqa: F401
    from vllm.sampling_params import SamplingParams
    from vllm.v1.engine.input_processor import InputProcessor
    from vllm.v1.structured_output import backend_types
    from vllm.v1.structured_output.request import get_structured_output_key  # noqa: F401

    manager = package.StructuredOutputManager
    if unknown := set(backend_types.StructuredOutputOptions.__members__) - KINDS:
        raise AttributeError(f"it has new kinds of constraint, {sorted(unknown)}")
    _check_interface(backend_types.StructuredOutputBackend, _Backend)
    _check_interface(backend_types.StructuredOutputGrammar, _Grammar)
    _check_uses(manager.grammar_init, "backend", "XgrammarBackend")
    _check_uses(SamplingParams._validate_structured_outputs, slot.__name__, "validate_xgrammar_grammar")
    _check_uses(InputProcessor._validate_params, "verify", "structured_outputs_config")

    backend_types.StructuredOutputBackend.register(_Backend)
    backend_types.StructuredOutputGrammar.register(_Grammar)
    package.XgrammarBackend = slot.XgrammarBackend = _Backend
    slot.validate_xgrammar_grammar = _validate_without_model
    _run_after(manager, "__init__", _start_engine)
    _run_after(InputProcessor, "__init__", _start_front_end)
    _run_after(InputProcessor, "_validate_params", _validate_for_model)


def _check_interface(theirs: Any, ours: type) -> None:
    for name in theirs.__abstractmethods__:
        expected = list(inspect.signature(getattr(theirs, name)).parameters)
        if not hasattr(ours, name) or list(inspect.signature(getattr(ours, name)).parameters) != expected:
            raise AttributeError(f"{theirs.__name__}.{name} is new or takes other arguments")


def _check_uses(function: Any, *names: str) -> None:
    """Rebinding a name that vLLM no longer reads would succeed, and change nothing."""
    for name in names:
        if name not in inspect.unwrap(function).__code__.co_names:
            raise AttributeError(f"{function.__qualname__} no longer uses {name}")


def _run_after(owner: Any, name: str, addition: Callable[..., None]) -> None:
    original = getattr(owner, name)

    @functools.wraps(original)
    def method(*arguments: Any, **keywords: Any) -> Any:
        result = original(*arguments, **keywords)
        addition(*arguments, **keywords)
        return result

    setattr(owner, name, method)


def _make_backend(owner: Any) -> _Backend | None:
    """Made at start-up, so that an unusable tokenizer stops the server and no request waits for this."""
    config = owner.vllm_config
    chosen = config.structured_outputs_config.backend
    if chosen not in ("auto", "xgrammar"):
        raise ValueError(f"MASKWRIGHT_VLLM=1 conflicts with the structured-output backend {chosen!r}")
    # Under "auto", a constraint that is refused here would go to another backend.
    config.structured_outputs_config.backend = "xgrammar"
    if config.model_config.skip_tokenizer_init or config.model_config.runner_type == "pooling":
        return None
    return _Backend(config, owner.tokenizer, config.model_config.get_vocab_size())


def _start_engine(manager: Any, *_: Any, **__: Any) -> None:
    manager.backend = _make_backend(manager)
    # A child of vLLM's logger, which alone is set up to show this level.
    logging.getLogger("vllm.maskwright").info("Structured outputs are served by maskwright %s", __version__)


def _start_front_end(processor: Any, *_: Any, **__: Any) -> None:
    processor._maskwright = _make_backend(processor)


def _validate_without_model(sampling_params: Any) -> None:
    if sampling_params.structured_outputs is not None:
        with _refusing(sampling_params) as (kind, text):
            read_constraint(kind, text, Settings.from_environment())


def _validate_for_model(processor: Any, params: Any, *_: Any, **__: Any) -> None:
    """Some errors need the vocabulary, such as an unknown token. In the engine they would be a 500."""
    if getattr(params, "structured_outputs", None) is not None:
        with _refusing(params) as (kind, text):
            processor._maskwright.compiler.compile(kind, text)


@contextlib.contextmanager
def _refusing(params: Any) -> Iterator[tuple[str, str]]:
    """Gives a request's constraint, and turns an error in it into vLLM's 400."""
    from vllm.exceptions import VLLMClientError, VLLMValidationError
    from vllm.v1.structured_output.request import get_structured_output_key

    kind, text = get_structured_output_key(params.structured_outputs)
    try:
        yield kind.name, text
    except (TypeError, ValueError) as error:
        # vLLM looks at a client's tag before it chooses a backend, and there it swaps the message
        # of a validation error for one that says nothing. It lets the base class through.
        is_early = kind.name == "STRUCTURAL_TAG" and params.structured_outputs._backend is None
        raise (VLLMClientError if is_early else VLLMValidationError)(f"maskwright: {error}") from None
