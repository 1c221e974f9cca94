"""From what a caller passes as a constraint to a compiled grammar. Every entry point reads it here."""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Mapping
from typing import Any

import maskwright
from maskwright import CompiledGrammar, Grammar
from maskwright._grammar import bare_schema, tools_grammar
from maskwright.tools._adapters import Request

from ._host import Tokenizer
from ._template import Template


def read_constraint(constraint: Any) -> Grammar:
    """A list is a list of tools. A bare schema's warnings are issued, since its caller has no grammar."""
    if isinstance(constraint, (Grammar, CompiledGrammar)):
        grammar = constraint if isinstance(constraint, Grammar) else constraint.grammar
        return grammar if isinstance(grammar._tools, Request) else _warned(grammar, only="unenforced")
    return (
        Grammar.tools(constraint)
        if isinstance(constraint, (list, tuple))
        else _warned(bare_schema(constraint))
    )


def _warned(grammar: Grammar, only: str | None = None) -> Grammar:
    for warning in grammar.warnings:
        if only in (None, warning.code):
            warn(warning)
    return grammar


def with_format(grammar: Grammar, tokenizer: Tokenizer, options: Mapping[str, Any] | None) -> Grammar:
    """`grammar` with the model's own tool format, and its reasoning state, where it names none."""
    tools = grammar._tools
    if tools is None:
        return grammar
    template = Template(tokenizer, options)
    if isinstance(tools, Request):
        return _warned(tools_grammar(tools, template.own_format()))
    reading, is_given = template.reading, tools.request.reasoning or tools.format.reasoning
    if reading and not is_given and tools.format.think and tools.format.think == reading.block.think:
        return tools_grammar(tools.request, reading.with_reasoning(tools.format))
    return grammar


def compile_constraint(constraint: Any, tokenizer: Tokenizer) -> CompiledGrammar:
    """For a logits processor. `generate` takes these steps one by one, for each prompt's quotes."""
    if isinstance(constraint, CompiledGrammar):
        return checked(constraint, tokenizer)
    return tokenizer.masker.compile(with_format(read_constraint(constraint), tokenizer, None))


def checked(compiled: CompiledGrammar, tokenizer: Tokenizer) -> CompiledGrammar:
    theirs, ours = compiled.vocabulary, tokenizer.masker.vocabulary
    shared = min(theirs.size, ours.size)
    if any(theirs.token_bytes(i) != ours.token_bytes(i) for i in range(shared // 4, shared // 2, 97)):
        raise ValueError("this CompiledGrammar was compiled for another tokenizer; pass its .grammar instead")
    return compiled


def warn(message: str) -> None:
    """Issues a warning in the name of the first caller outside this package."""
    package, frame, level = os.path.dirname(maskwright.__file__), sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)
