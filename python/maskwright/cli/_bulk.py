"""`maskwright generate --input`: an answer, or an error, for each row of a file."""

from __future__ import annotations

import json
import posixpath
import re
from argparse import Namespace
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from maskwright import Grammar
from maskwright._schema import is_type, pydantics_schema

from ._conversation import read_prompt, with_system
from ._inputs import build_grammar
from ._model import Session, progress
from ._results import open_results
from ._rows import Row, digest, read_rows

if TYPE_CHECKING:
    from maskwright.integrations.transformers import Generation


def generate_rows(arguments: Namespace) -> int:
    from tqdm import tqdm

    grammar, instruction = build_grammar(arguments, model_writes=True), read_prompt(arguments)
    rows = read_rows(arguments.input, instruction)
    task = digest(
        [_constraint_of(grammar), posixpath.normpath(arguments.model), instruction, arguments.system]
    )
    with open_results(arguments.output, rows, task) as (done, write):
        left = [row for row in rows if row.number not in done]
        failed = sum("error" in stored for stored in done.values())
        if done:
            progress(f"Resuming {arguments.output}: {len(done)} of {len(rows)} rows are done.")
        answers = _answers(Session(arguments, grammar, will_generate=True), left, arguments) if left else ()
        for row, answer in tqdm(
            zip(left, answers, strict=True), total=len(rows), initial=len(done), unit="row"
        ):
            members, is_error = _members(answer, grammar)
            write(row, members)
            failed += is_error
    progress(f"{len(rows)} rows, {failed} with an error")
    return 1 if failed else 0


def _constraint_of(grammar: Grammar) -> Any:
    """What the user asked for. How it is enforced may change between an interruption and its resumption."""
    if is_type(grammar._schema):
        return pydantics_schema(grammar._schema)
    if grammar._tools:
        return grammar._tools.chat_tools
    source = grammar._recipe.arguments[0]
    return json.loads(source) if grammar._is_json else source


def _answers(session: Session, rows: Sequence[Row], arguments: Namespace) -> Iterator[Generation | Exception]:
    usable = (row.prompt for row in rows if not isinstance(row.prompt, ValueError))
    answers = session.generate_many(with_system(prompt, arguments) for prompt in usable)
    return (row.prompt if isinstance(row.prompt, ValueError) else next(answers) for row in rows)


def _members(answer: Generation | Exception, grammar: Grammar) -> tuple[str, bool]:
    """The members of a row as JSON text, and whether they tell of an error."""
    if isinstance(answer, Exception):
        return _error(answer), True
    try:
        result = answer.result()
    except Exception as error:  # A type's own validators may raise anything.
        return f'{_error(error)}, "text": {_json(answer.text)}', True
    # The model's own JSON keeps every digit. A line break can only be between its tokens.
    output = re.sub(r"[\r\n][ \t]*", "", answer.text).strip() if grammar._is_json else _json(result)
    fields = {
        pointer: {"probability": float(f"{it.probability:.4g}"), "removed": float(f"{it.removed:.4g}")}
        for pointer, it in answer.fields.items()
    }
    others = {"finish_reason": answer.finish_reason, "fields": fields}
    if answer.reasoning is not None:
        others["reasoning"] = answer.reasoning
    return f'"output": {output}, {_json(others)[1:-1]}', False


def _error(error: Exception) -> str:
    return f'"error": {_json({"type": type(error).__name__, "message": str(error)})}'


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
