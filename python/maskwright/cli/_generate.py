"""`maskwright generate`."""

from __future__ import annotations

import json
import re
import time
from argparse import Namespace

from maskwright._bulk.answers import members_of
from maskwright._bulk.exact_json import dumps

from ._bulk import generate_rows
from ._constraint import read_constraint
from ._conversation import read_messages, read_model, read_options, read_prompt
from ._terminal import progress, show

_JSON_LINES = re.compile(r"\s*\{.*\}\s*\n\{.*\}")


def generate(arguments: Namespace) -> int:
    sources = ("prompt", "messages", "input", "examples", "schema", "tools", "gbnf", "lark")
    if len(piped := [name for name in sources if getattr(arguments, name) == "-"]) > 1:
        names = ("PROMPT" if name == "prompt" else f"--{name}" for name in piped)
        raise ValueError(f"only one of {' and '.join(names)} can be read from stdin")
    if arguments.input is not None:
        return generate_rows(arguments)
    if arguments.prompt is None and arguments.messages is None:
        raise ValueError("give a PROMPT, a conversation with --messages FILE, or many with --input FILE")
    if arguments.output or arguments.batch_size or arguments.column:
        raise ValueError("--output, --column and --batch-size apply only with --input")
    messages = [] if arguments.messages is None else read_messages(arguments.messages)
    grammar, text, options = (
        read_constraint(arguments).build(),
        read_prompt(arguments),
        read_options(arguments),
    )
    if arguments.prompt is not None:
        messages.append({"role": "user", "content": text})
    if arguments.prompt == "-" and _JSON_LINES.match(text):
        progress("warning: these JSON Lines are read as one prompt; for an answer to each, pass --input -")
    model = read_model(arguments).load(grammar, options, progress)
    started = time.perf_counter()
    generation = model.generate(messages, grammar, **options)

    # With tools, the result is the parsed message, and the model's own text is only progress.
    live, shown = show if arguments.tools is None else progress, 0
    for _ in generation:
        text = generation.text
        live(text[shown:], end="")
        shown = len(text)
    live(generation.text[shown:])
    members = members_of(generation)
    if arguments.think and "reasoning" in members:
        progress(f"reasoning: {dumps(members['reasoning'])}")
    for pointer, quote in members.get("quotes", {}).items():
        progress(f"{dumps(pointer)} quotes characters {quote['start']} to {quote['end']}")
    if arguments.confidence:
        progress("probability  removed  field")
        for pointer, field in generation.fields.items():
            progress(f"{field.probability:11.1%}  {field.removed:7.1%}  {dumps(pointer)}")
    seconds = time.perf_counter() - started
    work = f"{len(generation.token_ids)} tokens, {generation.forward_passes} forward passes, "
    progress(f"{work if model.host else ''}{seconds:.1f} s")
    if "error" in members:
        advice = "; --max-tokens gives it more" if generation.finish_reason == "length" else ""
        progress(f"maskwright: {members['error']['message']}{advice}")
        return 1
    if arguments.tools is not None:
        show(json.dumps(members["output"], indent=2, ensure_ascii=False))
    return 0
