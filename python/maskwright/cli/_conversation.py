"""Which model is asked, and what: a PROMPT, the `--messages` before it, `--system` and `--examples`."""

from __future__ import annotations

import json
from argparse import Namespace
from dataclasses import fields
from typing import Any

from maskwright._bulk.models import Model
from maskwright._bulk.prompts import is_conversation, prompt_of
from maskwright._native import dump_json
from maskwright.generation._options import Options
from maskwright.generation.prompt import paragraphs

from ._files import read_file, read_values


def read_model(arguments: Namespace) -> Model:
    flags = vars(arguments)
    return Model(arguments.model, arguments.backend, flags.get("server"), arguments.device, arguments.context)


def read_prompt(arguments: Namespace) -> str:
    return read_file("-") if arguments.prompt == "-" else arguments.prompt or ""


def read_options(arguments: Namespace, instruction: str = "") -> dict[str, Any]:
    """The options of `generate` that were given. Each is the flag of its name."""
    flags = {field.name: getattr(arguments, field.name, None) for field in fields(Options)}
    flags["instruction"] = paragraphs(arguments.system, instruction) or None
    flags["examples"] = flags["examples"] and _read_examples(arguments.examples)
    return {name: value for name, value in flags.items() if value is not None} | {"stream": True}


def read_messages(name: str) -> list[Any]:
    """Messages, lists of them or a request, one after another, so that a reply can be appended."""
    messages = []
    for value in json.loads(dump_json(read_values(name), None)):
        value = value.get("messages", value) if isinstance(value, dict) else value
        messages += value if isinstance(value, list) else [value]
    if not messages:
        raise ValueError(f"{name}: there is no message in it")
    for number, message in enumerate(messages, start=1):
        if not is_conversation([message]):
            raise ValueError(
                f'{name}: message {number} is not an object with a "role": {json.dumps(message):.60}'
            )
    return messages


def _read_examples(name: str) -> list[tuple[Any, Any]]:
    """Rows with an `output`, or pairs of a text and a value; in a list, or one after another."""
    values, examples = read_values(name), []
    if (
        len(values) == 1
        and isinstance(values[0], list)
        and not any(isinstance(it, str) for it in values[0][:1])
    ):
        values = values[0]
    for number, row in enumerate(values, start=1):
        try:
            if isinstance(row, list) and len(row) == 2:
                row, value = row
            elif isinstance(row, dict) and (keys := [key for key in ("output", "value") if key in row]):
                value = row.pop(keys[0])
            else:
                raise ValueError('expected {"text": ..., "output": ...}')
            examples.append((prompt_of(row, has_instruction=True), value))
        except ValueError as error:
            raise ValueError(f"{name}: example {number}: {error}") from None
    if not examples:
        raise ValueError(f"{name}: there is no example in it")
    return examples
