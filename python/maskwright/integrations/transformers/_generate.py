"""`generate`, `generate_many` and `choose` for a transformers model."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal, TypeVar, overload

from maskwright.generation import Generation, _choice, _run
from maskwright.generation._host import Host
from maskwright.generation._hub_tokenizer import HubTokenizer
from maskwright.generation._options import Options
from maskwright.generation.prompt import Prompt

from ._cache import Architecture, ModelCache

T = TypeVar("T")


def host_for(model: Any, tokenizer: Any, stop_token_ids: int | Iterable[int] | None = None) -> Host:
    architecture, start = Architecture(model), None
    if architecture.is_encoder_decoder:
        config = model.generation_config
        first = (
            config.bos_token_id if config.decoder_start_token_id is None else config.decoder_start_token_id
        )
        start = [first] if config.forced_bos_token_id is None else [first, config.forced_bos_token_id]
    return Host(
        tokenizer=HubTokenizer(tokenizer, stop_token_ids, model),
        open_cache=functools.partial(ModelCache, architecture),
        context_length=architecture.context_length,
        batches=architecture.batches,
        decoder_start=start,
        pass_cost=20 if model.device.type == "cpu" else 200,
    )


@overload
def generate(
    model: Any, tokenizer: Any, prompt: Prompt, constraint: Any, *, stream: Literal[True], **options: Any
) -> Generation: ...
@overload
def generate(model: Any, tokenizer: Any, prompt: Prompt, constraint: type[T], **options: Any) -> T: ...
@overload
def generate(model: Any, tokenizer: Any, prompt: Prompt, constraint: Any, **options: Any) -> Any: ...
def generate(model: Any, tokenizer: Any, prompt: Prompt, constraint: Any, **options: Any) -> Any:
    """Has `model` answer `prompt` with a complete output that satisfies `constraint`.

    `prompt` is a user's message or a list of chat messages, which go through the chat template, or a list
    of token ids, which do not. The result is an instance for a Python type, parsed JSON for a schema, the
    assistant's message for tools, and otherwise text. With `stream=True`, it is a `Generation`.

    Raises `ShortenedError` if `max_tokens` changed the answer. docs/generation.md lists the options.
    """
    given = Options.read(options)
    return _run.generate(host_for(model, tokenizer, given.stop_token_ids), prompt, constraint, given)


def generate_many(
    model: Any, tokenizer: Any, prompts: Iterable[Prompt], constraint: Any, **options: Any
) -> Iterator[Any]:
    """Yields, in order, what `generate` gives for each prompt, or the exception that it raises.

    `batch_size` prompts share their forward passes, and `prompts` is read that far ahead. A bad option or
    a bad constraint raises here.
    """
    given = Options.read(options)
    return _run.generate_many(host_for(model, tokenizer, given.stop_token_ids), prompts, constraint, given)


def choose(
    model: Any,
    tokenizer: Any,
    prompt: Prompt,
    options: Iterable[str],
    *,
    template_options: Mapping[str, Any] | None = None,
) -> dict[str, float]:
    """The probability of each option as the model's answer, likeliest first. They sum to 1.

    Where the model answers in turns (a chat or encoder-decoder model), an option is scored with the
    stop token after it, so `"yes"` gets none of the credit for `"yes, but"`. A base model's options
    are scored as continuations: give them their leading space. The prompt is read once.
    """
    return _choice.choose(host_for(model, tokenizer), prompt, options, template_options)
