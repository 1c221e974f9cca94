"""`maskwright generate --input`: an answer, or an error, for each row of a file."""

from __future__ import annotations

import contextlib
import itertools
from argparse import Namespace
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from maskwright._bulk.answers import answer_rows
from maskwright._bulk.columns import status_of
from maskwright._bulk.kinds import Kind, kind_of
from maskwright._bulk.prompts import Prompt, prompt_of, select
from maskwright.generation._options import Options

from ._constraint import read_constraint
from ._conversation import read_model, read_options, read_prompt
from ._digests import first_task_digests, task_digest
from ._results import VERSION, Results, line_of, open_results, replacing, results_path, stored_rows
from ._rows import Row, open_input, read_rows
from ._tables import Table, check_writable, table_suffix, write_table
from ._terminal import progress, show

# A run that was begun under an earlier release's default model goes on with that model.
_EARLIER_DEFAULT_MODELS = ("HuggingFaceTB/SmolLM2-135M-Instruct",)
# A row's state is one byte.
_TO_DO, _STATES = 0, {"ok": 1, "error": 2, "shortened": 3}


def generate_rows(arguments: Namespace) -> int:
    from tqdm import tqdm

    run, output = _Run(arguments), arguments.output or "-"
    with open_input(arguments.input, run.wanted) as table, contextlib.ExitStack() as stack:
        digests = run.survey(table)
        states, results = bytearray(count := len(digests)), None
        if table_suffix(output):
            _check_table(output, count)
        if output != "-":
            results = stack.enter_context(open_results(results_path(output), count))
            run.resume(results, digests, states)
        if done := count - states.count(_TO_DO):
            progress(f"Resuming {output}: {done} of {count} rows are done.")
        if done < count:
            rows = itertools.islice(read_rows(table, run.wanted), count)
            answers = run.answer(row for row in rows if states[row.number - 1] == _TO_DO)
            for stored in tqdm(answers, total=count, initial=done, unit="row"):
                if results:
                    results.write(stored)
                else:
                    show(line_of(stored))
                states[stored["row"] - 1] = _STATES[status_of(stored)]
        failed, shortened = count - states.count(_STATES["ok"]), states.count(_STATES["shortened"])
        if results:
            results.finish()
        if table_suffix(output) and (done < count or not _is_current(output, table)):
            with results_path(output).open("rb") as file, replacing(Path(output).expanduser()) as draft:
                failed = write_table(output, draft, table, run.kind, (it for _, _, it in stored_rows(file)))
    advice = f"; {shortened} of those were shortened, and a greater --max-tokens redoes them"
    progress(f"{count} rows, {failed} with an error{advice if shortened else ''}")
    return 1 if failed else 0


def _check_table(name: str, count: int) -> None:
    check_writable(name, count)
    path, stored = Path(name).expanduser(), results_path(name)
    if path.exists() and path.stat().st_size and not (stored.exists() and stored.stat().st_size):
        raise ValueError(
            f"{name} exists, and no {stored.name} says that a run wrote it; choose another --output"
        )


def _is_current(name: str, table: Table) -> bool:
    """Whether the table is newer than all that it is made from. Someone may have corrected it since."""
    path, sources = Path(name).expanduser(), (Path(table.name).expanduser(), results_path(name))
    return path.exists() and all(
        it.is_file() and it.stat().st_mtime_ns <= path.stat().st_mtime_ns for it in sources
    )


class _Run:
    """One task, and its passes over the rows. Only a few bytes of each row stay in memory."""

    def __init__(self, arguments: Namespace) -> None:
        self._arguments, self._constraint = arguments, read_constraint(arguments)
        self._instruction, self.wanted = read_prompt(arguments), tuple(arguments.column or ())
        self._given = read_options(arguments, self._instruction)
        self._options, self._model = Options.read(self._given), read_model(arguments)
        is_choice = self._constraint.kind == "choice"
        self.kind = Kind(choices=tuple(arguments.choice)) if is_choice else kind_of(self._constraint.grammar)

    def survey(self, table: Table) -> array[int]:
        """Each row's digest. Reads the whole input, so that a bad file stops the run before a model loads."""
        digests, has_usable, first_fault = array("Q"), False, None
        layouts: dict[tuple[str, ...], None] = {tuple(table.names): None}
        for row in read_rows(table, self.wanted):
            digests.append(int(row.digest, 16))
            try:
                has_usable = has_usable or bool(self._prompt(row))
            except ValueError as error:
                first_fault = first_fault or error
            if isinstance(row.value, dict) and len(layouts) < 100:
                layouts[tuple(row.value)] = None
        if digests and not has_usable:
            raise ValueError(f"{self._arguments.input} has no row that can be used: {first_fault}")
        if not self.wanted:
            read = dict.fromkeys(name for names in layouts for name in select(names).read)
            if len(read) > 1:
                progress(f"The model reads these columns: {', '.join(read)}. --column chooses fewer.")
            unread = (
                name
                for names in layouts
                for name in names
                if name not in (select(names).id, *select(names).read)
            )
            if listed := ", ".join(dict.fromkeys(unread)):
                progress(f"warning: beside a conversation, the model does not read: {listed}")
        return digests

    def resume(self, results: Results, digests: array[int], states: bytearray) -> None:
        """Sets the state of each stored row, and takes up the model that wrote them."""
        arguments, tasks, name = self._arguments, {}, self._model.resolved_name()
        for model in [name] if arguments.model or arguments.server else [name, *_EARLIER_DEFAULT_MODELS]:
            tasks[self._task(model)] = model
            if not self.wanted:
                tasks |= dict.fromkeys(
                    first_task_digests(self._constraint, model, arguments, self._instruction), model
                )
        try:
            for line, stored in results.read():
                run, index, status = stored["run"], stored["row"] - 1, status_of(stored)
                if run.get("task") not in tasks:
                    raise ValueError(
                        f"line {line} was written for another constraint, model, prompt or --column"
                    )
                if not 0 <= index < len(digests) or f"{digests[index]:016x}" != run.get("input"):
                    raise ValueError(
                        f"line {line} answers a row {index + 1} that the input no longer has in that place"
                    )
                name = tasks[run["task"]]
                has_more_room = status == "shortened" and self._options.max_tokens > run.get("max_tokens", 0)
                states[index] = (
                    _TO_DO if has_more_room or stored.get("error", {}).get("temporary") else _STATES[status]
                )
        except ValueError as error:
            stored_in = results_path(arguments.output)
            raise ValueError(f"cannot resume {stored_in}: {error}; choose another --output") from None
        self._model = replace(self._model, name=name)

    def answer(self, rows: Iterable[Row]) -> Iterator[dict[str, Any]]:
        """Loads the model at once, and answers each row when it is wanted."""
        grammar, task = self._constraint.build(), self._task(self._model.resolved_name())
        model = self._model.load(grammar, self._given, progress)

        def stored(row: Row, prompt: Prompt | None, members: dict[str, Any]) -> dict[str, Any]:
            run: dict[str, Any] = {"version": VERSION, "task": task, "input": row.digest}
            if members.get("finish_reason") == "length":
                run["max_tokens"] = self._options.max_tokens
            if row.number == 1 and (enums := dict(self.kind.enums())):
                run["enums"] = enums
            id = select(tuple(row.value)).id if isinstance(row.value, dict) else None
            given = {} if id is None else {"id": row.value[id]}
            source = {} if prompt is None else {"source": prompt}
            return {"row": row.number, **given, **members, **source, "run": run}

        answers = answer_rows(rows, self._prompt, lambda it: model.generate_many(it, grammar, **self._given))
        return itertools.starmap(stored, answers)

    def _task(self, model: str) -> str:
        return task_digest(self._constraint, model, self._options, self.wanted)

    def _prompt(self, row: Row) -> Prompt:
        try:
            if isinstance(row.value, ValueError):
                raise row.value
            return prompt_of(row.value, bool(self._instruction), self.wanted)
        except (ValueError, RecursionError) as error:
            message = str(error).replace(
                "the column to read, or give an instruction", "it with --column, or give a PROMPT"
            )
            raise ValueError(f"{row.place}: {message}") from None
