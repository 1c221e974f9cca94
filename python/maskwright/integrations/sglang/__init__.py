"""SGLang's grammar backend under `--grammar-backend maskwright`."""

from __future__ import annotations

from typing import Any

__all__ = ["register"]


def register() -> None:
    """The `sglang.srt.plugins` entry point. It only offers the backend; SGLang's flag chooses it."""
    from sglang.srt.constrained import base_grammar_backend as base
    from sglang.srt.server_args import add_grammar_backend_choices

    if "maskwright" not in base.GRAMMAR_BACKEND_REGISTRY:
        add_grammar_backend_choices(["maskwright"])
    base.register_grammar_backend("maskwright", _create_backend)


def _create_backend(_: Any, *model: Any) -> Any:
    """Nothing in SGLang is changed until this backend has been chosen."""
    from . import _backend, _scheduler

    _scheduler.install()
    return _backend.create(*model)
