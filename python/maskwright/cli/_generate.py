"""`maskwright generate`."""

from __future__ import annotations

import json
import re
import sys
import time
from argparse import Namespace

from maskwright._schema import is_type

from ._bulk import generate_rows
from ._conversation import read_messages, read_prompt, with_system
from ._inputs import build_grammar
from ._model import Session, progress

_JSON_LINES = re.compile(r"\s*\{.*\}\s*\n\{.*\}")


def generate(arguments: Namespace) -> int:
    sources = ("prompt", "messages", "input", "schema", "tools", "gbnf", "lark")
    if len(piped := [name for name in sources if getattr(arguments, name) == "-"]) > 1:
        names = ("PROMPT" if name == "prompt" else f"--{name}" for name in piped)
        raise ValueError(f"only one of {' and '.join(names)} can be read from stdin")
    if arguments.input is not None:
        return generate_rows(arguments)
    if arguments.prompt is None and arguments.messages is None:
        raise ValueError("give a PROMPT, a conversation with --messages FILE, or many with --input FILE")
    if arguments.output is not None or arguments.batch_size is not None:
        raise ValueError("--output and --batch-size apply only with --input")
    messages = [] if arguments.messages is None else read_messages(arguments.messages)
    has_results = arguments.prompt is None and messages[-1]["role"] == "tool"
    grammar, text = (
        build_grammar(arguments, model_writes=True, has_results=has_results),
        read_prompt(arguments),
    )
    if messages and arguments.prompt is not None:
        messages.append({"role": "user", "content": text})
    if arguments.prompt == "-" and _JSON_LINES.match(text):
        progress("warning: these JSON Lines are read as one prompt; for an answer to each, pass --input -")
    session = Session(arguments, grammar, will_generate=True)
    started = time.perf_counter()
    generation = session.generate(with_system(messages or text, arguments))

    # With tools, the result is the parsed message, and the model's own text is only progress.
    live = sys.stdout if arguments.tools is None else sys.stderr
    shown = 0
    for _ in generation:
        print(generation.text[shown:], end="", file=live, flush=True)
        shown = len(generation.text)
    print(generation.text[shown:], file=live, flush=True)
    if generation.reasoning is not None and arguments.think:
        progress(f"reasoning: {json.dumps(generation.reasoning, ensure_ascii=False)}")
    if arguments.confidence:
        progress("probability  removed  field")
        for pointer, field in generation.fields.items():
            progress(
                f"{field.probability:11.1%}  {field.removed:7.1%}  {json.dumps(pointer, ensure_ascii=False)}"
            )
    if is_type(grammar._schema):
        generation.result()  # The type's own validators may reject it.
    if arguments.tools is not None:
        print(json.dumps(generation.result(), indent=2, ensure_ascii=False), flush=True)

    seconds = time.perf_counter() - started
    progress(
        f"{len(generation.token_ids)} tokens, {generation.forward_passes} forward passes, {seconds:.1f} s"
    )
    if generation.finish_reason == "length":
        progress(f"The answer was shaped to fit {arguments.max_tokens} tokens; --max-tokens gives it more.")
    return 0
