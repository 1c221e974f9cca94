"""The command line's flags. One that is not given is None, so that the library's default applies."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from typing import NoReturn

from maskwright import __version__
from maskwright._bulk.models import BACKENDS, DEFAULT_MODEL, GGUF_CONTEXT
from maskwright.generation._options import Options
from maskwright.tools._adapters import FORMAT_NAMES


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ValueError(f"{message} (see {self.prog} --help)")


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = _Parser(prog="maskwright", description="Keep a language model's output valid.")
    parser.add_argument("--version", action="version", version=f"maskwright {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary)

    generate = command("generate", "stream a model's answer under a constraint")
    generate.add_argument(
        "prompt",
        metavar="PROMPT",
        nargs="?",
        help="the user's message, or - to read it from stdin; with --input, the instruction for all rows",
    )
    _add_constraint(generate)
    _add_model(generate, BACKENDS).add_argument(
        "--server", metavar="URL", help="an OpenAI-compatible server; its key is taken from OPENAI_API_KEY"
    )
    _add_generation(generate)

    review = command("review", "write an HTML page of a run's rows, the least confident first")
    review.add_argument("results", metavar="OUTPUT", help="the --output of generate")
    review.add_argument("--output", metavar="PAGE", help="default: OUTPUT, ending in .review.html")

    check = command("check", "check a constraint, and whether it accepts a text")
    _add_constraint(check)
    _add_text(check)

    sample = command("sample", "print short random outputs that a constraint allows, with no model")
    _add_constraint(sample)
    sample.add_argument("-n", "--count", metavar="N", type=_positive, default=5, help="default: %(default)s")
    sample.add_argument("--seed", metavar="N", type=int, help="makes the outputs repeatable")

    explain = command(
        "explain",
        "show token by token what the masks do to a text, or to a model's answer to a prompt; "
        "with neither, print the constraint's rules",
    )
    explain.add_argument("prompt", metavar="PROMPT", nargs="?", help="the user's message; runs a model")
    _add_constraint(explain)
    _add_text(explain)
    _add_model(explain, [name for name in BACKENDS if name != "vllm"])
    explain.add_argument(
        "--tokenizer",
        default=DEFAULT_MODEL,
        help="whose tokens to show when no model runs (default: %(default)s)",
    )
    explain.add_argument("--color", choices=("auto", "always", "never"), default="auto")
    return parser.parse_args(argv)


def _add_constraint(parser: argparse.ArgumentParser) -> None:
    kinds = parser.add_argument_group("constraint (one of)").add_mutually_exclusive_group(required=True)
    kinds.add_argument(
        "--schema",
        metavar="SCHEMA",
        help="a JSON Schema: FILE (JSON or YAML), FILE#/pointer, models.py:Type or module:Type",
    )
    kinds.add_argument("--regex", metavar="R", help="a regular expression for the whole output")
    kinds.add_argument("--choice", metavar="TEXT", nargs="+", help="one of these texts")
    kinds.add_argument("--gbnf", metavar="FILE", help="a GBNF grammar")
    kinds.add_argument("--lark", metavar="FILE", help="a Lark grammar")
    kinds.add_argument(
        "--tools", metavar="FILE", help="JSON or YAML: a list of tools, or a request that has one"
    )

    either = argparse.BooleanOptionalAction
    json = parser.add_argument_group("JSON options, for --schema and --tools")
    json.add_argument(
        "--whitespace",
        choices=("flexible", "natural", "standard", "compact"),
        help="default: natural",
    )
    json.add_argument("--key-order", choices=("schema", "any"), help="default: schema")
    json.add_argument("--closed-objects", action=either, help="forbid undeclared keys (the default)")
    json.add_argument("--assert-formats", action=either, help="enforce known formats (the default)")
    json.add_argument("--lenient", action="store_true", default=None, help="drop what cannot be enforced")
    json.add_argument(
        "--document",
        dest="documents",
        metavar="[URI=]FILE",
        action="append",
        help="another schema that $ref may name; may be repeated",
    )

    parser.add_argument_group("for --lark").add_argument(
        "--longest-match", action=either, help="split the text as a lexer does (the default)"
    )

    tools = parser.add_argument_group("tool options, for --tools")
    tools.add_argument(
        "--format",
        choices=FORMAT_NAMES,
        help="the model's call format (default: its own; hermes with no model)",
    )
    tools.add_argument(
        "--tool-choice",
        metavar="CHOICE",
        help="auto, required, none or a tool's name (default: auto)",
    )
    tools.add_argument("--parallel-tool-calls", action=either, help="allow several calls (the default)")
    tools.add_argument(
        "--reasoning",
        choices=("optional", "open", "off"),
        help="default: as the model's template has it, else optional",
    )


def _add_text(parser: argparse.ArgumentParser) -> None:
    text = parser.add_mutually_exclusive_group()
    text.add_argument("--text", help="the output to judge")
    text.add_argument("--text-file", metavar="FILE", help="the same from a file, or - for stdin")


def _add_model(parser: argparse.ArgumentParser, backends: Sequence[str]) -> argparse._ArgumentGroup:
    model = parser.add_argument_group("model")
    model.add_argument(
        "--model", metavar="M", help=f"a hub name, a folder or a GGUF file (default: {DEFAULT_MODEL})"
    )
    model.add_argument(
        "--backend", choices=backends, help="default: transformers, or llama-cpp for a GGUF file"
    )
    model.add_argument(
        "--max-tokens",
        metavar="N",
        type=_positive,
        help=f"an answer that needs more is an error (default: {Options.max_tokens})",
    )
    model.add_argument("--system", metavar="TEXT", help="a system message")
    model.add_argument("--temperature", metavar="T", type=float, help="default: greedy")
    model.add_argument("--seed", metavar="N", type=int, help="makes sampling repeatable")
    model.add_argument("--device", help="a torch device (default: cuda if there is one, else cpu)")
    model.add_argument(
        "--context",
        metavar="N",
        type=_positive,
        help=f"the context's length in vllm, or in llama-cpp (default: up to {GGUF_CONTEXT})",
    )
    return model


def _add_generation(parser: argparse.ArgumentParser) -> None:
    either = argparse.BooleanOptionalAction
    prompts = parser.add_argument_group("conversations, and many prompts")
    source = prompts.add_mutually_exclusive_group()
    source.add_argument("--messages", metavar="FILE", help="the conversation so far, in JSON or YAML")
    source.add_argument(
        "--input", metavar="FILE", help="a .csv, .tsv, .xlsx or .parquet table, or JSON Lines; - for stdin"
    )
    prompts.add_argument(
        "--column",
        metavar="NAME",
        action="append",
        help="what the model reads; may be repeated (default: all but id)",
    )
    prompts.add_argument(
        "--output", metavar="FILE", help="a table or JSON Lines, which a run resumes (default: stdout)"
    )
    prompts.add_argument(
        "--batch-size", metavar="N", type=_positive, help="rows at a time, or requests in flight"
    )

    answer = parser.add_argument_group("answer")
    answer.add_argument(
        "--show-schema", action=either, help="describe the schema in the prompt (the default)"
    )
    answer.add_argument("--all-fields", action=either, help="write fields that have a default (the default)")
    answer.add_argument("--think", metavar="N", type=_positive, help="reason first, in at most N tokens")
    answer.add_argument("--examples", metavar="FILE", help='rows that each have their right "output"')
    answer.add_argument("--confidence", action="store_true", help="list each field's probability on stderr")


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"expected a whole number above 0, got {text!r}")
    return int(text)
