"""`generate`, `generate_many` and `choose` for an mlx-lm model."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Any, Literal, TypeVar, overload

from maskwright.generation import Generation, _choice, _run
from maskwright.generation._host import Host
from maskwright.generation._options import Options
from maskwright.generation.prompt import Prompt

from ._tokenizer import tokenizer_for

T = TypeVar("T")


def host_for(
    model: Any, tokenizer: Any, stop_token_ids: int | Iterable[int] | None = None, *, batch_size: int = 1
) -> Host:
    import mlx.core as mx

    from ._cache import ModelCache, can_rewind

    batches = batch_size > 1 and can_rewind(model)
    return Host(
        tokenizer=tokenizer_for(tokenizer, stop_token_ids),
        open_cache=partial(ModelCache, model, batches),
        context_length=_context_length(model),
        batches=batches,
        pass_cost=20 if mx.default_device() == mx.Device(mx.cpu) else 200,
    )


def _context_length(model: Any) -> int | None:
    inner = getattr(model, "language_model", model)
    args = getattr(inner, "args", None)
    limit: int | None = getattr(args, "max_position_embeddings", None) or getattr(args, "n_positions", None)
    rope = getattr(args, "rope_scaling", None) or getattr(args, "rope_parameters", None) or {}
    if limit and "yarn" in (rope.get("rope_type"), rope.get("type")):
        return max(limit, int((rope.get("original_max_position_embeddings") or limit) * rope["factor"]))
    return limit


@overload
def generate(
    model: Any, tokenizer: Any, prompt: Prompt, constraint: Any, *, stream: Literal[True], **options: Any
) -> Generation: ...
@overload
def generate(model: Any, tokenizer: Any, prompt: Prompt, constraint: type[T], **options: Any) -> T: ...
@overload
def generate(model: Any, tokenizer: Any, prompt: Prompt, constraint: Any, **options: Any) -> Any: ...
def generate(model: Any, tokenizer: Any, prompt: Prompt, constraint: Any, **options: Any) -> Any:
    """Has `model` answer `prompt` within `constraint`. docs/generation.md has the options and results."""
    given = Options.read(options)
    return _run.generate(host_for(model, tokenizer, given.stop_token_ids), prompt, constraint, given)


def generate_many(
    model: Any, tokenizer: Any, prompts: Iterable[Prompt], constraint: Any, **options: Any
) -> Iterator[Any]:
    """Yields, in order, what `generate` gives for each prompt, or the exception that it raises."""
    given = Options.read(options)
    host = host_for(model, tokenizer, given.stop_token_ids, batch_size=given.batch_size)
    return _run.generate_many(host, prompts, constraint, given)


def choose(
    model: Any,
    tokenizer: Any,
    prompt: Prompt,
    options: Iterable[str],
    *,
    template_options: Mapping[str, Any] | None = None,
) -> dict[str, float]:
    """The probability of each option as the model's answer, likeliest first. They sum to 1."""
    return _choice.choose(host_for(model, tokenizer), prompt, options, template_options)
