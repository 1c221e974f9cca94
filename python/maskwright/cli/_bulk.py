"""`maskwright generate --input`: an answer, or an error, for each row of a file."""

from __future__ import annotations

import contextlib
import itertools
from argparse import Namespace
from array import array
from collections.abc import Callable, Iterable, Iterator
from enum import IntEnum
from pathlib import Path
from typing import Any

from maskwright._bulk.answers import members_of
from maskwright._bulk.prompts import Prompt, columns_read, prompt_of
from maskwright.generation import _run

from ._constraint import read_constraint
from ._conversation import read_options, read_prompt
from ._digests import first_task_digests, task_digest
from ._files import open_file
from ._model import DEFAULT_MODEL, load_host
from ._results import VERSION, Results, line_of, open_results
from ._rows import Row, read_rows
from ._terminal import progress, show

# A run that was begun under an earlier release's default model goes on with that model.
_EARLIER_DEFAULT_MODELS = ("HuggingFaceTB/SmolLM2-135M-Instruct",)


class _State(IntEnum):
    TO_DO = 0
    ANSWERED = 1
    FAILED = 2
    SHORTENED = 3


def generate_rows(arguments: Namespace) -> int:
    from tqdm import tqdm

    run = _Run(arguments)
    with open_file(arguments.input) as file, contextlib.ExitStack() as stack:
        digests = run.survey(read_rows(arguments.input, file))
        states = bytearray(count := len(digests))
        write: Callable[[dict[str, Any]], None] = _print_row
        if arguments.output not in (None, "-"):
            results = stack.enter_context(open_results(Path(arguments.output).expanduser(), count))
            run.resume(results, digests, states)
            write = results.write
        if done := count - states.count(_State.TO_DO):
            progress(f"Resuming {arguments.output}: {done} of {count} rows are done.")
        if done < count:
            rows = itertools.islice(read_rows(arguments.input, file), count)
            answers = run.answer(row for row in rows if states[row.number - 1] == _State.TO_DO)
            for stored in tqdm(answers, total=count, initial=done, unit="row"):
                write(stored)
                states[stored["row"] - 1] = _state_of(stored)
    failed, shortened = count - states.count(_State.ANSWERED), states.count(_State.SHORTENED)
    advice = f"; {shortened} of those were shortened, and a greater --max-tokens redoes them"
    progress(f"{count} rows, {failed} with an error{advice if shortened else ''}")
    return 1 if failed else 0


def _print_row(stored: dict[str, Any]) -> None:
    show(line_of(stored))


def _state_of(stored: dict[str, Any]) -> _State:
    if stored.get("finish_reason") == "length":
        return _State.SHORTENED
    return _State.FAILED if "error" in stored else _State.ANSWERED


class _Run:
    """One task, and its passes over the rows. Only a few bytes of each row stay in memory."""

    def __init__(self, arguments: Namespace) -> None:
        self._arguments, self._constraint = arguments, read_constraint(arguments)
        self._instruction = read_prompt(arguments)
        self._options = read_options(arguments, self._instruction)
        self._model = arguments.model or DEFAULT_MODEL

    def survey(self, rows: Iterable[Row]) -> array[int]:
        """Each row's digest. Reads the whole input, so that a bad file stops the run before a model loads."""
        digests, has_usable, first_fault = array("Q"), False, None
        read: dict[str, None] = {}
        unread: dict[str, None] = {}
        for row in rows:
            digests.append(int(row.digest, 16))
            if not has_usable:
                prompt = self._prompt(row)
                has_usable, first_fault = not isinstance(prompt, ValueError), first_fault or prompt
            if isinstance(row.value, dict) and len(read) + len(unread) < 100:
                read |= (names := dict.fromkeys(columns_read(row.value)))
                unread |= {name: None for name in row.value if name not in names and name != "id"}
        if digests and not has_usable:
            raise ValueError(f"{self._arguments.input} has no row that can be used: {first_fault}")
        if len(read) > 1:
            progress(f"The model reads these columns: {', '.join(read)}.")
        if unread:
            progress(f"warning: beside a conversation, the model does not read: {', '.join(unread)}")
        return digests

    def resume(self, results: Results, digests: array[int], states: bytearray) -> None:
        """Sets the state of each stored row, and takes up the model that wrote them."""
        arguments, tasks = self._arguments, {}
        for model in [self._model] if arguments.model else [self._model, *_EARLIER_DEFAULT_MODELS]:
            tasks[task_digest(self._constraint, model, self._options)] = model
            tasks |= dict.fromkeys(
                first_task_digests(self._constraint, model, arguments, self._instruction), model
            )
        try:
            for line, stored in results.read():
                run, index = stored["run"], stored["row"] - 1
                if run.get("task") not in tasks:
                    raise ValueError(
                        f"line {line} was written for another constraint, model, instruction or examples"
                    )
                if not 0 <= index < len(digests) or f"{digests[index]:016x}" != run.get("input"):
                    raise ValueError(
                        f"line {line} answers a row {index + 1} that the input no longer has in that place"
                    )
                self._model, state = tasks[run["task"]], _state_of(stored)
                has_more_room = state == _State.SHORTENED and self._options.max_tokens > run.get(
                    "max_tokens", 0
                )
                states[index] = (
                    _State.TO_DO if has_more_room or stored.get("error", {}).get("temporary") else state
                )
        except ValueError as error:
            raise ValueError(f"cannot resume {arguments.output}: {error}; choose another --output") from None

    def answer(self, rows: Iterable[Row]) -> Iterator[dict[str, Any]]:
        """Loads the model at once, and answers each row when it is wanted."""
        grammar, options = self._constraint.build(), self._options
        task = task_digest(self._constraint, self._model, options)
        host = load_host(self._model, self._arguments, grammar, options)
        # The model reads ahead of the rows that are written.
        ahead, behind = itertools.tee((row, self._prompt(row)) for row in rows)
        prompts = (prompt for _, prompt in ahead if not isinstance(prompt, ValueError))
        answers = _run.generate_many(host, prompts, grammar, options)

        def stored(row: Row, prompt: Prompt | ValueError) -> dict[str, Any]:
            members = members_of(prompt if isinstance(prompt, ValueError) else next(answers))
            run: dict[str, Any] = {"version": VERSION, "task": task, "input": row.digest}
            if members.get("finish_reason") == "length":
                run["max_tokens"] = options.max_tokens
            given = {"id": row.value["id"]} if isinstance(row.value, dict) and "id" in row.value else {}
            return {"row": row.number, **given, **members, "run": run}

        return itertools.starmap(stored, behind)

    def _prompt(self, row: Row) -> Prompt | ValueError:
        try:
            if isinstance(row.value, ValueError):
                raise row.value
            return prompt_of(row.value, bool(self._instruction))
        except (ValueError, RecursionError) as error:
            return ValueError(f"line {row.line}: {error}")
