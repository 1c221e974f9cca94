"""`generate` and `generate_many`: prompts and a constraint in, finished values out."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal, TypeVar, overload

from ._batch import Batch
from ._decoder import can_batch
from ._generation import Generation
from ._prompts import Prompt
from ._task import Task

T = TypeVar("T")


@overload
def generate(
    model: Any, tokenizer: Any, prompt: Prompt, constraint: Any, *, stream: Literal[True], **options: Any
) -> Generation: ...
@overload
def generate(model: Any, tokenizer: Any, prompt: Prompt, constraint: type[T], **options: Any) -> T: ...
@overload
def generate(model: Any, tokenizer: Any, prompt: Prompt, constraint: Any, **options: Any) -> Any: ...
def generate(  # type: ignore[misc]
    model: Any,
    tokenizer: Any,
    prompt: Prompt,
    constraint: Any,
    *,
    max_tokens: int | None = 256,
    stream: bool = False,
    temperature: float = 0.0,
    top_k: int | None = None,
    top_p: float | None = None,
    seed: int | None = None,
    stop_token_ids: int | Iterable[int] | None = None,
    template_options: Mapping[str, Any] | None = None,
    show_schema: bool | None = None,
    all_fields: bool | None = None,
    think: bool | int = False,
    draft_tokens: int = 8,
    force_tokens: bool = False,
) -> Any:
    """Has `model` answer `prompt` with a complete output that satisfies `constraint`.

    `prompt` is a user's message or a list of chat messages, which go through the chat template with
    `template_options`, or a list of token ids, which do not. The result is an instance for a Python
    type, parsed JSON for a schema, the assistant's message for `Grammar.tools`, and otherwise text.
    With `stream`, it is a `Generation` to iterate over, which also tells how sure each field is.

    The output and its stop token fit in `max_tokens` and in the model's context; `ValueError` says
    so at once if they cannot. Decoding is greedy unless `temperature` is above 0.

    Args:
        show_schema: Whether the prompt gets a description of a JSON constraint. By default it does
            where it goes through a chat template.
        all_fields: Whether fields that have a default must be written. By default they must for a
            bare type or schema, and a `Grammar` is taken as it is.
        think: The most tokens of free reasoning before the answer; `True` is 512.
        draft_tokens: The most guessed tokens that one pass verifies. It does not change the output.
        force_tokens: Whether forced text is split by the tokenizer, without asking the model.
    """
    task = Task(
        model,
        tokenizer,
        constraint,
        max_tokens=max_tokens,
        temperature=temperature,
        top_k=top_k,
        top_p=top_p,
        seed=seed,
        stop_token_ids=stop_token_ids,
        template_options=template_options,
        show_schema=show_schema,
        all_fields=all_fields,
        think=think,
        draft_tokens=draft_tokens,
        force_tokens=force_tokens,
    )
    generation = task.start(prompt, Batch(model))
    return generation if stream else generation.result()


def generate_many(
    model: Any,
    tokenizer: Any,
    prompts: Iterable[Prompt],
    constraint: Any,
    *,
    batch_size: int = 8,
    stream: bool = False,
    **options: Any,
) -> Iterator[Any]:
    """Yields, in order, what `generate` gives for each prompt, or the exception that it raises.

    `batch_size` prompts share their forward passes, and `prompts` is read that far ahead. With
    `stream`, each result is a finished `Generation`. `options` are `generate`'s; a bad one, or a bad
    constraint, raises here.
    """
    if isinstance(prompts, (str, bytes, Mapping)):
        raise TypeError("prompts must be a list of prompts; for a single one, use generate")
    if not isinstance(batch_size, int) or batch_size < 1:
        raise ValueError(f"batch_size must be 1 or more, got {batch_size!r}")
    known = generate.__kwdefaults__ or {}
    if unknown := options.keys() - known:
        raise TypeError(
            f"there is no option {min(unknown)!r}; the options are batch_size, {', '.join(known)}"
        )
    task, rest, size = Task(model, tokenizer, constraint, **options), iter(prompts), batch_size
    chunks = iter(lambda: list(itertools.islice(rest, size if can_batch(model) else 1)), [])
    return (result for chunk in chunks for result in _results(model, task, chunk, stream))


def _results(model: Any, task: Task, prompts: list[Prompt], stream: bool) -> Iterator[Any]:
    batch, has_failed = Batch(model), False
    for generation in [_attempt(task.start, prompt, batch) for prompt in prompts]:
        if isinstance(generation, Exception):
            yield generation
            continue
        # A pass that fails, for want of memory or over one prompt, is repeated for each prompt alone.
        if has_failed := has_failed or _attempt(generation._run_passes) is not None:
            generation._move_to(Batch(model))
        error = _attempt(generation._run_passes) or generation._output.error
        yield error or (generation if stream else _attempt(generation.result))


def _attempt(function: Any, *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except Exception as error:
        return error
