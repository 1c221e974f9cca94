"""`generate_table`, and the actor that it runs on each worker."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import ray
from ray.data import ActorPoolStrategy, Dataset

from maskwright import Grammar
from maskwright._bulk.answers import answer_rows
from maskwright._bulk.arrow import answer_arrays, records_of
from maskwright._bulk.columns import Columns
from maskwright._bulk.kinds import kind_of
from maskwright._bulk.models import Model
from maskwright._bulk.prompts import prompt_of, select
from maskwright.generation._constraint import read_constraint
from maskwright.generation._options import Options

# Enough to keep a server or vLLM busy, and few enough that a worker's death costs little.
_ROWS_AT_A_TIME = 256


def generate_table(
    dataset: Dataset,
    constraint: Any,
    *,
    model: str | None = None,
    backend: str | None = None,
    server: str | None = None,
    device: str | None = None,
    context: int | None = None,
    column: str | Sequence[str] = (),
    workers: int | tuple[int, int] = 1,
    map_options: Mapping[str, Any] | None = None,
    **options: Any,
) -> Dataset:
    """`dataset` with a typed column for each field of the answer, and `status`, `confidence` and `error`.

    Nothing runs until the result is consumed. `model`, `backend`, `server`, `device`, `context` and `column`
    are the command line's flags of those names, and `options` are `generate_many`'s.

    Args:
        workers: How many copies of the model run, or the least and the most.
        map_options: Passed on to `Dataset.map_batches`, such as `num_gpus`, `num_cpus` and `batch_size`.
    """
    if not ray.is_initialized():
        raise RuntimeError("Ray is not running; call ray.init() first")
    # A bad argument raises here, and not on a worker.
    read_constraint(constraint)
    Options.read(options)
    wanted = (column,) if isinstance(column, str) else tuple(column)
    arguments = Model(model, backend, server, device, context), constraint, wanted, options | {"stream": True}
    least, most = (workers, workers) if isinstance(workers, int) else workers
    defaults = {"batch_size": _ROWS_AT_A_TIME, "compute": ActorPoolStrategy(min_size=least, max_size=most)}
    return dataset.map_batches(
        _Answer, fn_constructor_args=arguments, batch_format="pyarrow", **{**defaults, **(map_options or {})}
    )


class _Answer:
    def __init__(
        self, model: Model, constraint: Any, wanted: tuple[str, ...], options: dict[str, Any]
    ) -> None:
        self._grammar: Grammar = read_constraint(constraint)
        self._wanted, self._options, self._kind = wanted, options, kind_of(self._grammar)
        self._model = model.load(self._grammar, options)

    def __call__(self, table: Any) -> Any:
        has_instruction = bool(self._options.get("instruction"))
        answers = answer_rows(
            records_of(table, select(tuple(table.column_names), self._wanted).read),
            lambda record: prompt_of(record, has_instruction, self._wanted),
            lambda prompts: self._model.generate_many(prompts, self._grammar, **self._options),
        )
        columns = Columns(self._kind, table.column_names)
        arrays = answer_arrays(columns, (members for _, _, members in answers))
        for name, array in zip(columns.names, arrays, strict=True):
            table = table.append_column(name, array)
        return table
