"""Constrained decoding: token masks that keep a language model's output valid.

A `Masker` compiles a `Grammar` for a `Vocabulary`. The result makes a `Matcher` for each sequence,
which fills a bitmask that `apply_bitmask` applies to the logits.
"""

import importlib
from typing import TYPE_CHECKING

from maskwright._bitmask import allocate_bitmask, apply_bitmask
from maskwright._grammar import Grammar
from maskwright._native import (
    CacheInfo,
    CompiledGrammar,
    GrammarError,
    LimitError,
    Limits,
    Masker,
    Matcher,
    PendingBitmasks,
    UnsupportedError,
    __version__,
)
from maskwright._quote import Quote
from maskwright._vocabulary import Vocabulary

if TYPE_CHECKING:
    from maskwright.tools import ChatStream, Mode

__all__ = [
    "CacheInfo",
    "ChatStream",
    "CompiledGrammar",
    "Grammar",
    "GrammarError",
    "LimitError",
    "Limits",
    "Masker",
    "Matcher",
    "Mode",
    "PendingBitmasks",
    "Quote",
    "UnsupportedError",
    "Vocabulary",
    "__version__",
    "allocate_bitmask",
    "apply_bitmask",
]


if not TYPE_CHECKING:
    # The tool formats build their grammars when imported, so that waits until they are wanted.
    def __getattr__(name: str) -> object:
        if name not in ("ChatStream", "Mode", "tools"):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        tools = importlib.import_module("maskwright.tools")
        globals().update(ChatStream=tools.ChatStream, Mode=tools.Mode)
        return globals()[name]
