"""`generate` and `generate_many` on a host. An integration's own functions only make the host."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from ._batch import Batch
from ._decoder import Decoder
from ._generation import Generation
from ._host import Host
from ._options import Options
from ._output import Output
from ._task import Task
from .prompt import Prompt


def generate(host: Host, prompt: Prompt, constraint: Any, options: Options) -> Any:
    output = Task(host, constraint, options).start(prompt)
    generation = Generation(output.answer, options.allow_shortened, Batch(Decoder(host), [output]).step)
    return generation if options.stream else generation.result()


def generate_many(host: Host, prompts: Iterable[Prompt], constraint: Any, options: Options) -> Iterator[Any]:
    rest, task = each_prompt(prompts), Task(host, constraint, options)
    # One decoder serves the whole run, so what all prompts start with is read once.
    decoder, size = Decoder(host), options.batch_size if host.batches else 1
    chunks = iter(lambda: list(itertools.islice(rest, size)), [])
    return (result for chunk in chunks for result in _results(task, decoder, chunk))


def each_prompt(prompts: Iterable[Prompt]) -> Iterator[Prompt]:
    if isinstance(prompts, (str, bytes, Mapping)):
        raise TypeError("prompts must be a list of prompts; for a single one, use generate")
    return iter(prompts)


def result_of(generation: Generation, options: Options) -> Any:
    """What `generate_many` yields for a generation that is over."""
    return generation._answer.error or (generation if options.stream else attempt(generation.result))


def attempt(function: Callable[..., Any], *arguments: Any) -> Any:
    """The function's result, or the exception that it raises."""
    try:
        return function(*arguments)
    except Exception as error:
        return error


def _results(task: Task, decoder: Decoder, prompts: list[Prompt]) -> Iterator[Any]:
    started = [attempt(task.start, prompt) for prompt in prompts]
    batch: Batch | None = Batch(decoder, [it for it in started if isinstance(it, Output)])
    for output in started:
        if isinstance(output, Exception):
            yield output
            continue
        # A pass that fails, for want of memory or over one prompt, is repeated for each prompt alone.
        if batch and attempt(_finish, output, batch):
            batch = None
        error = attempt(_finish, output, Batch(decoder, [output]))
        yield error or result_of(Generation(output.answer, task.options.allow_shortened), task.options)


def _finish(output: Output, batch: Batch) -> None:
    while not output.is_over:
        batch.step()
