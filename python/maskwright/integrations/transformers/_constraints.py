"""From what a caller passes (a tokenizer and a constraint) to a compiled grammar."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Iterable, Mapping
from typing import Any

from maskwright import CompiledGrammar, Grammar, Masker, Vocabulary
from maskwright._grammar import tools_grammar
from maskwright._vocabulary.pretrained import chat_stop_ids
from maskwright._vocabulary.table import as_token_ids
from maskwright.tools._adapters import (
    FAMILIES,
    MISTRAL_LIST,
    Format,
    Reading,
    Request,
    inner_tokenizer,
    of_tokenizer,
    own_format,
    read,
)

# The inner key holds what can change while a tokenizer lives: its length and its stop tokens.
_maskers: weakref.WeakKeyDictionary[Any, dict[tuple[int, ...], Masker]] = weakref.WeakKeyDictionary()
_maskers_lock = threading.Lock()
# The last reading of each tokenizer's template, under all that it depends on.
_readings: weakref.WeakKeyDictionary[Any, tuple[Any, Reading | None]] = weakref.WeakKeyDictionary()


def masker_for(
    tokenizer: Any, stop_token_ids: int | Iterable[int] | None = None, model: Any = None
) -> Masker:
    """The masker that is kept for as long as `tokenizer` lives, so that its tables are built once."""
    tokenizer = inner_tokenizer(tokenizer)
    if not hasattr(tokenizer, "eos_token_id"):
        raise TypeError(f"expected a transformers tokenizer, got {type(tokenizer).__name__}")
    stop = chat_stop_ids(tokenizer, model) if stop_token_ids is None else as_token_ids(stop_token_ids)
    key = (len(tokenizer), *sorted(set(stop)))
    with _maskers_lock:
        kept = _maskers.setdefault(tokenizer, {})
        if key not in kept:
            kept[key] = Masker(Vocabulary.from_tokenizer(tokenizer, stop_token_ids=stop or None))
        return kept[key]


def reading_for(tokenizer: Any, template_options: Mapping[str, Any] | None) -> Reading | None:
    """What the tokenizer's chat template says of calls and reasoning, if it has one in Jinja."""
    source, inner = of_tokenizer(tokenizer), inner_tokenizer(tokenizer)
    if source.template is None:
        return None
    # The newest masker knows the stop tokens of the model that is about to run.
    masker = next(reversed(_maskers.get(inner, {}).values()), None) or masker_for(inner)
    key = (source.template, repr((template_options, source[1:], masker.vocabulary.stop_token_ids)))
    kept_key, reading = _readings.get(inner, (None, None))
    if kept_key != key:
        reading = read(source, masker.vocabulary, template_options, "this tokenizer")
        _readings[inner] = key, reading
    return reading


def with_format(grammar: Grammar, tokenizer: Any, template_options: Mapping[str, Any] | None) -> Grammar:
    """`grammar` with the model's own tool format, and its reasoning state, where it names none."""
    tools = grammar._tools
    if tools is None:
        return grammar
    reading = reading_for(tokenizer, template_options)
    if isinstance(tools, Request):
        return tools_grammar(tools, own_format(reading) if reading else format_without_jinja(tokenizer))
    is_given = tools.request.reasoning or tools.format.reasoning
    if reading and not is_given and tools.format.think and tools.format.think == reading.block.think:
        return tools_grammar(tools.request, reading.with_reasoning(tools.format))
    return grammar


def format_without_jinja(tokenizer: Any) -> Format:
    """mistral-common writes conversations in code. Any other model is taught hermes."""
    if not is_mistral_common(tokenizer):
        return FAMILIES["hermes"]
    return FAMILIES["mistral"] if masker_for(tokenizer).vocabulary._find("[ARGS]") else MISTRAL_LIST


def is_mistral_common(tokenizer: Any) -> bool:
    return "MistralCommon" in type(tokenizer).__name__


def compile_constraint(
    constraint: Any,
    masker: Masker,
    tokenizer: Any = None,
    template_options: Mapping[str, Any] | None = None,
    **json_options: Any,
) -> CompiledGrammar:
    """`json_options` apply where the constraint is a bare schema, a Python type or a list of tools."""
    if not isinstance(constraint, CompiledGrammar):
        if isinstance(constraint, (list, tuple)):
            constraint = Grammar.tools(constraint, **json_options)
        elif not isinstance(constraint, Grammar):
            constraint = Grammar.json_schema(constraint, **json_options)
        if tokenizer is not None:
            constraint = with_format(constraint, tokenizer, template_options)
        return masker.compile(constraint)
    theirs, ours = constraint.vocabulary, masker.vocabulary
    shared = min(theirs.size, ours.size)
    if any(theirs.token_bytes(i) != ours.token_bytes(i) for i in range(shared // 4, shared // 2, 97)):
        raise ValueError("this CompiledGrammar was compiled for another tokenizer; pass its .grammar instead")
    return constraint
