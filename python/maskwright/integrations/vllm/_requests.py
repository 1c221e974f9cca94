"""A request's constraint in vLLM's front end: checked there, where an error is a 400, and then signed."""

from __future__ import annotations

import contextlib
import copy
import importlib
from collections.abc import Iterator
from typing import Any

from .._serving import Settings, read_constraint
from .._serving.hooks import check_parameters, check_uses, replace, run_after
from ._backend import BUDGETS, PACKAGE, extras_off, kind_of, signature_of, start_component
from ._budgets import wants_budget


def install() -> None:
    from vllm.exceptions import VLLMClientError, VLLMValidationError  # noqa: F401
    from vllm.sampling_params import SamplingParams
    from vllm.v1.engine.input_processor import InputProcessor
    from vllm.v1.structured_output.request import get_structured_output_key  # noqa: F401

    slot: Any = importlib.import_module(f"{PACKAGE}.backend_xgrammar")
    check_uses(SamplingParams._validate_structured_outputs, slot.__name__, "validate_xgrammar_grammar")
    check_uses(InputProcessor._validate_params, "verify", "structured_outputs_config")
    check_parameters(InputProcessor._validate_params, "params")

    slot.validate_xgrammar_grammar = _validate_without_model
    run_after(InputProcessor, "__init__", start_component)
    run_after(InputProcessor, "_validate_params", _validate_for_model)


def install_signing() -> None:
    from vllm.v1.engine.input_processor import InputProcessor

    theirs = InputProcessor.process_inputs
    check_uses(theirs, "clone", "EngineCoreRequest")

    def process_inputs(self: Any, *arguments: Any, **keywords: Any) -> Any:
        request = theirs(self, *arguments, **keywords)
        params = request.sampling_params
        if params is not None and params.structured_outputs is not None:
            # The caller's own may be used again, and vLLM would refuse the signature then.
            params.structured_outputs = copy.copy(params.structured_outputs)
            params.structured_outputs._backend = signature_of(self._maskwright.settings)
        return request

    run_after(InputProcessor, "__init__", start_component)
    replace(InputProcessor, "process_inputs", process_inputs)


def _validate_without_model(sampling_params: Any) -> None:
    if sampling_params.structured_outputs is not None:
        with _refusing(sampling_params) as (kind, text):
            read_constraint(kind, text, Settings.from_environment())


def _validate_for_model(processor: Any, params: Any, *_: Any, **__: Any) -> None:
    """Some errors need the vocabulary, such as an unknown token or a budget that is too small."""
    if getattr(params, "structured_outputs", None) is None:
        return
    compiler = processor._maskwright
    with _refusing(params) as (kind, text):
        matcher = compiler.start(kind, text, params.stop_token_ids or ())
        if BUDGETS in extras_off:
            if wants_budget(params, Settings()):
                raise ValueError(f"this server has no budgets: {extras_off[BUDGETS]}")
        elif wants_budget(params, compiler.settings) and params.max_tokens is not None:
            matcher.set_budget(params.max_tokens)


@contextlib.contextmanager
def _refusing(params: Any) -> Iterator[tuple[str, str]]:
    """Gives a request's constraint, and turns an error in it into vLLM's 400."""
    from vllm.exceptions import VLLMClientError, VLLMValidationError
    from vllm.v1.structured_output.request import get_structured_output_key

    kind, text = get_structured_output_key(params.structured_outputs)
    # vLLM looks at a client's own tag before it chooses a backend. Such a tag is never one of our turns.
    is_early = kind.name == "STRUCTURAL_TAG" and params.structured_outputs._backend is None
    try:
        yield kind.name if is_early else kind_of(kind, text), text
    except (TypeError, ValueError) as error:
        # That early, vLLM swaps the message of a validation error for one that says nothing.
        raise (VLLMClientError if is_early else VLLMValidationError)(f"maskwright: {error}") from None
