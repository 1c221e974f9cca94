"""From flags and files to a grammar."""

from __future__ import annotations

import json
from argparse import Namespace
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from maskwright import Grammar
from maskwright._grammar import bare_schema
from maskwright._native import dump_json

from ._files import read_source, read_values
from ._schemas import read_schema
from ._terminal import progress

_CONSTRUCTORS: dict[str, Any] = {
    "schema": bare_schema,
    "regex": Grammar.regex,
    "choice": Grammar.choice,
    "gbnf": Grammar.gbnf,
    "lark": Grammar.lark,
    "tools": Grammar.tools,
}
# Each option, and the kinds of constraint that take it.
_OPTIONS = {
    **dict.fromkeys(
        ("whitespace", "key_order", "closed_objects", "assert_formats", "lenient", "documents"),
        ("schema", "tools"),
    ),
    **dict.fromkeys(("format", "tool_choice", "parallel_tool_calls", "reasoning"), ("tools",)),
    "longest_match": ("lark",),
}
_REQUEST_FIELDS = ("tool_choice", "parallel_tool_calls", "response_format")


@dataclass(frozen=True)
class Constraint:
    """What the user asked for. An option that was not given is absent, and has the library's default."""

    kind: str
    source: Any
    options: dict[str, Any]

    def build(self, **changes: Any) -> Grammar:
        """Tools get no format unless the user named one, and so a model will use its own."""
        grammar: Grammar = _CONSTRUCTORS[self.kind](self.source, **self.options | changes)
        return grammar

    def without_model(self, **changes: Any) -> Grammar:
        needs_format = self.kind == "tools" and "format" not in self.options
        return self.build(format="hermes", **changes) if needs_format else self.build(**changes)

    @cached_property
    def grammar(self) -> Grammar:
        return self.without_model()


def read_constraint(arguments: Namespace) -> Constraint:
    """Raises if it cannot be enforced, and prints its warnings."""
    flags = {name: value for name, value in vars(arguments).items() if value is not None}
    [kind] = flags.keys() & _CONSTRUCTORS
    options = {name: flags[name] for name in _OPTIONS if name in flags}
    for name in options:
        if kind not in _OPTIONS[name]:
            flag = name.replace("_", "-").replace("documents", "document")
            raise ValueError(f"--{flag} applies only to --{' and --'.join(_OPTIONS[name])}")
    if "documents" in options:
        pairs = (entry.rpartition("=") for entry in options["documents"])
        options["documents"] = {uri or Path(file).name: read_schema(file, {}) for uri, _, file in pairs}
    if options.get("tool_choice", "auto") not in ("auto", "required", "none"):
        options["tool_choice"] = {"type": "function", "function": {"name": options["tool_choice"]}}

    place = source = flags[kind]
    if kind == "schema":
        source = read_schema(place, options.setdefault("documents", {}))
    elif kind == "tools":
        source = read_values(place)
    elif kind in ("gbnf", "lark"):
        source = read_source(place)
    else:
        place = f"--{kind}"
    try:
        if kind == "tools":
            source, fields = _tools_in(source)
            options = fields | options
        constraint = Constraint(kind, source, options)
        warnings = constraint.grammar.warnings
    except (ValueError, TypeError) as error:
        raise ValueError(f"{place}: {error}") from None
    for warning in warnings:
        progress(f"warning: {warning}")
    return constraint


def _tools_in(values: list[Any]) -> tuple[list[Any], dict[str, Any]]:
    """The tools among a file's values, and what a request there says about them."""
    # A chat template shows the tools, and can write floats but not decimals.
    content, fields = json.loads(dump_json(values[0] if len(values) == 1 else values, None)), {}
    if isinstance(content, dict):
        # MCP's `tools/list` reply keeps the list in `result`.
        request = content["result"] if isinstance(content.get("result"), dict) else content
        fields = {name: request[name] for name in _REQUEST_FIELDS if request.get(name) is not None}
        content = request.get("tools", request.get("functions", [content]))
    if not isinstance(content, list) or not content:
        raise ValueError('expected a list of tools, one tool, or a request with a "tools" list')
    return content, fields
