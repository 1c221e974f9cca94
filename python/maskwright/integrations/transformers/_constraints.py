"""From what a caller passes (a tokenizer and a constraint) to a compiled grammar."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Iterable
from typing import Any

from maskwright import CompiledGrammar, Grammar, Masker, Vocabulary
from maskwright._vocabulary.pretrained import local_stop_ids
from maskwright._vocabulary.table import as_token_ids

# The inner key holds what can change while a tokenizer lives: its length and its stop tokens.
_maskers: weakref.WeakKeyDictionary[Any, dict[tuple[int, ...], Masker]] = weakref.WeakKeyDictionary()
_maskers_lock = threading.Lock()


def masker_for(
    tokenizer: Any, stop_token_ids: int | Iterable[int] | None = None, model: Any = None
) -> Masker:
    """The masker that is kept for as long as `tokenizer` lives, so that its tables are built once."""
    # A multimodal processor stands for the tokenizer that it holds.
    if not hasattr(tokenizer, "eos_token_id"):
        tokenizer = getattr(tokenizer, "tokenizer", tokenizer)
    if not hasattr(tokenizer, "eos_token_id"):
        raise TypeError(f"expected a transformers tokenizer, got {type(tokenizer).__name__}")
    stop = _stop_ids(tokenizer, model) if stop_token_ids is None else as_token_ids(stop_token_ids)
    key = (len(tokenizer), *sorted(set(stop)))
    with _maskers_lock:
        kept = _maskers.setdefault(tokenizer, {})
        if key not in kept:
            kept[key] = Masker(Vocabulary.from_tokenizer(tokenizer, stop_token_ids=stop or None))
        return kept[key]


def _stop_ids(tokenizer: Any, model: Any) -> list[int]:
    """A tokenizer names one stop token; chat models list more in their generation config."""
    if model is None:
        declared = local_stop_ids(str(getattr(tokenizer, "name_or_path", "")))
    else:
        declared = as_token_ids(getattr(getattr(model, "generation_config", None), "eos_token_id", None))
    # A config's default can point at an ordinary token, which must stay available as text.
    control = set(tokenizer.all_special_ids)
    if backend := getattr(tokenizer, "backend_tokenizer", None):
        control.update(backend.get_added_tokens_decoder())
    return as_token_ids(tokenizer.eos_token_id) + [i for i in declared if i in control]


def compile_constraint(constraint: Any, masker: Masker, **json_options: Any) -> CompiledGrammar:
    """`json_options` apply where the constraint is a bare schema or a Python type."""
    if not isinstance(constraint, CompiledGrammar):
        if not isinstance(constraint, Grammar):
            constraint = Grammar.json_schema(constraint, **json_options)
        return masker.compile(constraint)
    theirs, ours = constraint.vocabulary, masker.vocabulary
    shared = min(theirs.size, ours.size)
    if any(theirs.token_bytes(i) != ours.token_bytes(i) for i in range(shared // 4, shared // 2, 97)):
        raise ValueError("this CompiledGrammar was compiled for another tokenizer; pass its .grammar instead")
    return constraint
