"""`generate`, `generate_many` and `choose` for a `llama_cpp.Llama`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, TypeVar, overload

from maskwright.generation import Generation, _choice, _run
from maskwright.generation._host import Host
from maskwright.generation._options import Options
from maskwright.generation.prompt import Prompt

from ._tokenizer import LlamaTokenizer

if TYPE_CHECKING:
    from llama_cpp import Llama

T = TypeVar("T")
# The most sequences that every supported release allows in a context.
_MOST_SEQUENCES = 64


def host_for(
    llm: Llama,
    stop_token_ids: int | Iterable[int] | None = None,
    *,
    batch_size: int = 1,
    chat_template: str | None = None,
) -> Host:
    tokenizer = LlamaTokenizer(llm, stop_token_ids, chat_template)

    import llama_cpp

    from ._cache import BatchContext, LlamaCache, can_rewind

    if llama_cpp.llama_model_has_encoder(llm.model):
        raise ValueError("llama-cpp-python cannot run a model with an encoder; use transformers")
    # An adapter belongs to the Llama's own context.
    wants_batches = 1 < batch_size <= llm.n_batch and can_rewind(llm) and not llm.lora_path
    batch = BatchContext(llm, batch_size) if wants_batches else None
    batch = batch if batch and batch.handle else None  # There was no memory for it.
    is_on_gpu = llm.model_params.n_gpu_layers and llama_cpp.llama_supports_gpu_offload()
    return Host(
        tokenizer=tokenizer,
        open_cache=partial(LlamaCache, llm, batch),
        context_length=min(llm.n_ctx(), len(llm.input_ids)),
        batches=batch is not None,
        # On a CPU, llama.cpp fetches the weights in about the time that it computes a few tokens.
        pass_cost=200 if is_on_gpu else 4,
    )


@overload
def generate(
    llm: Llama, prompt: Prompt, constraint: Any, *, stream: Literal[True], **options: Any
) -> Generation: ...
@overload
def generate(llm: Llama, prompt: Prompt, constraint: type[T], **options: Any) -> T: ...
@overload
def generate(llm: Llama, prompt: Prompt, constraint: Any, **options: Any) -> Any: ...
def generate(llm: Llama, prompt: Prompt, constraint: Any, **options: Any) -> Any:
    """Has `llm` answer `prompt` within `constraint`. docs/generation.md has the options and results."""
    given = Options.read(options)
    return _run.generate(host_for(llm, given.stop_token_ids), prompt, constraint, given)


def generate_many(llm: Llama, prompts: Iterable[Prompt], constraint: Any, **options: Any) -> Iterator[Any]:
    """Yields, in order, what `generate` gives for each prompt, or the exception that it raises."""
    given = Options.read(options)
    given = replace(given, batch_size=min(given.batch_size, _MOST_SEQUENCES))
    host = host_for(llm, given.stop_token_ids, batch_size=given.batch_size)
    return _run.generate_many(host, prompts, constraint, given)


def choose(
    llm: Llama, prompt: Prompt, options: Iterable[str], *, template_options: Mapping[str, Any] | None = None
) -> dict[str, float]:
    """The probability of each option as the model's answer, likeliest first. They sum to 1."""
    return _choice.choose(host_for(llm), prompt, options, template_options)
