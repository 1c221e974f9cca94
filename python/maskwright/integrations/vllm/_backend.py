"""vLLM's plain interface for backends. It has no registry, so this one takes the xgrammar one's name."""

from __future__ import annotations

import importlib
import inspect
import json
import logging
import weakref
from collections.abc import Iterable
from typing import Any

from maskwright import Vocabulary, __version__, allocate_bitmask

from .._serving import Compiler, RequestMatcher, Settings, served_vocabulary
from .._serving.compiler import TURN, TURN_PREFIX
from .._serving.hooks import check_parameters, replace, run_after, uses

PACKAGE = "vllm.v1.structured_output"
BUDGETS = "budgets"
_SIGNED = "maskwright "

# A child of vLLM's logger, which alone is set up to show every level.
logger = logging.getLogger("vllm.maskwright")
#: The extras that do not fit this vLLM, each with the reason.
extras_off: dict[str, str] = {}
# By the id of vLLM's config, which cannot be hashed.
_compilers: weakref.WeakValueDictionary[int, _ModelCompiler] = weakref.WeakValueDictionary()


class _ModelCompiler(Compiler):
    def __init__(self, config: Any, tokenizer: Any) -> None:
        self._config = config  # No other config can take its id meanwhile.
        model = config.model_config
        stops = model.try_get_generation_config().get("eos_token_id")
        settings = Settings.from_environment(compact=config.structured_outputs_config.disable_any_whitespace)
        super().__init__(served_vocabulary(tokenizer, stops, model.get_vocab_size()), settings)


class Grammar(RequestMatcher):
    """vLLM's `StructuredOutputGrammar`: the state of one request."""

    __slots__ = ("context",)

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        #: The prompt's text, once a draft has needed it.
        self.context: bytes | None = None

    def accept_tokens(self, request_id: str, tokens: list[int]) -> bool:
        return self.accept_all(tokens)

    def validate_tokens(self, tokens: list[int]) -> list[int]:
        return tokens[: self.count_valid(tokens)]

    def fill_bitmask(self, bitmask: Any, batch_index: int) -> None:
        self.fill(bitmask, batch_index)

    def is_terminated(self) -> bool:
        return self.is_finished

    def reset(self) -> None:
        self._restart(self.max_tokens)


class Backend:
    """vLLM's `StructuredOutputBackend`: the state of one model."""

    def __init__(self, vllm_config: Any, tokenizer: Any, vocab_size: int) -> None:
        self.vllm_config, self.tokenizer, self.vocab_size = vllm_config, tokenizer, vocab_size
        self.compiler = compiler_for(vllm_config, tokenizer)

    def compile_grammar(
        self, request_type: Any, grammar_spec: str, stop_token_ids: set[int] | None = None
    ) -> RequestMatcher:
        kind = kind_of(request_type, grammar_spec)
        return self.compiler.start(kind, grammar_spec, stop_token_ids or (), Grammar)

    def allocate_token_bitmask(self, max_num_seqs: int) -> Any:
        import torch

        return torch.from_numpy(allocate_bitmask(max_num_seqs, self.vocab_size))

    def destroy(self) -> None:
        self.compiler.clear()


def kind_of(request_type: Any, text: str) -> str:
    kind: str = request_type.name
    return TURN if kind == "STRUCTURAL_TAG" and text.startswith(TURN_PREFIX) else kind


def turn_in(constraint: Any) -> str | None:
    """The text of the turn that a request's `structured_outputs` hold, if they hold one."""
    tag: str | None = constraint and constraint.structural_tag
    return tag if tag and tag.startswith(TURN_PREFIX) else None


def signature_of(settings: Settings) -> str:
    """Stands in a request for the name of its backend, which an engine without the plug-in then refuses.

    It holds all that decides the masks, on which the front end and the engine must agree.
    """
    return f"{_SIGNED}{__version__} {json.dumps(dict(settings.json_options, budget=settings.budget))}"


def text_of(vocabulary: Vocabulary, prompt: Iterable[int]) -> bytes:
    """With the names of special tokens. A prompt may hold placeholders that are no tokens."""
    ids = range(vocabulary.size)
    return b"".join([vocabulary.token_bytes(token) for token in prompt if token in ids])


def compiler_for(config: Any, tokenizer: Any) -> Compiler:
    """The compiler that all of one process shares for a model."""
    if (compiler := _compilers.get(id(config))) is None:
        compiler = _compilers[id(config)] = _ModelCompiler(config, tokenizer)
    return compiler


def start_component(owner: Any, *_: Any, **__: Any) -> None:
    """Gives a part of vLLM the compiler, as `_maskwright`.

    That is at start-up, so that an unusable tokenizer stops the server and no request waits for this.
    """
    config = owner.vllm_config
    chosen = config.structured_outputs_config.backend
    if chosen not in ("auto", "xgrammar"):
        raise ValueError(f"MASKWRIGHT_VLLM=1 conflicts with the structured-output backend {chosen!r}")
    # Under "auto", a constraint that we refuse would be checked by another backend, and let in.
    config.structured_outputs_config.backend = "xgrammar"
    has_text = not config.model_config.skip_tokenizer_init and config.model_config.runner_type != "pooling"
    owner._maskwright = compiler_for(config, owner.tokenizer) if has_text else None


def manager_class() -> Any:
    return importlib.import_module(PACKAGE).StructuredOutputManager


def is_installed() -> bool:
    return importlib.import_module(PACKAGE).XgrammarBackend is Backend


def install() -> None:
    package: Any = importlib.import_module(PACKAGE)
    slot: Any = importlib.import_module(f"{PACKAGE}.backend_xgrammar")
    types: Any = importlib.import_module(f"{PACKAGE}.backend_types")
    manager = manager_class()
    _check_interface(types.StructuredOutputBackend, Backend)
    _check_interface(types.StructuredOutputGrammar, Grammar)
    check_parameters(manager.grammar_init, "request")
    methods = [method for _, method in inspect.getmembers(manager, inspect.isfunction)]
    for name in ("XgrammarBackend", "_backend"):
        if not any(uses(method, name) for method in methods):
            raise AttributeError(f"{manager.__name__} no longer uses {name}")

    types.StructuredOutputBackend.register(Backend)
    types.StructuredOutputGrammar.register(Grammar)
    package.XgrammarBackend = slot.XgrammarBackend = Backend
    run_after(manager, "__init__", _start_engine)
    their_grammar_init = manager.grammar_init

    def grammar_init(self: Any, request: Any, *arguments: Any, **keywords: Any) -> Any:
        if (constraint := getattr(request.sampling_params, "structured_outputs", None)) is not None:
            # A front end that is not Python's signs nothing, and chooses a backend by itself.
            asked, own = constraint._backend or "", signature_of(self._maskwright.settings)
            if asked.startswith(_SIGNED) and asked != own:
                raise ValueError(
                    f"the front end runs {asked}, but this engine runs {own}; "
                    "give every machine the same version and MASKWRIGHT_OPTIONS"
                )
            constraint._backend = "xgrammar"
        return their_grammar_init(self, request, *arguments, **keywords)

    replace(manager, "grammar_init", grammar_init)


def _check_interface(theirs: Any, ours: type) -> None:
    for name in theirs.__abstractmethods__:
        expected = list(inspect.signature(getattr(theirs, name)).parameters)
        if not hasattr(ours, name) or list(inspect.signature(getattr(ours, name)).parameters) != expected:
            raise AttributeError(f"{theirs.__name__}.{name} is new or takes other arguments")


def _start_engine(manager: Any, *_: Any, **__: Any) -> None:
    start_component(manager)
    logger.info("Structured outputs are served by maskwright %s", __version__)
    for name, reason in extras_off.items():
        logger.warning("maskwright is serving without %s: %s", name, reason)
