"""vLLM's structured-output backend, when `MASKWRIGHT_VLLM=1`.

`_backend` serves masks through vLLM's interface for backends. Every other module is an extra that
reaches further into vLLM, and is left off where that does not fit.

vLLM only logs a plug-in that fails to import, but stops for one that raises. So no module that is
imported here imports vLLM at its top.
"""

from __future__ import annotations

import os

from maskwright import __version__

from .._serving import Settings
from . import _backend, _budgets, _chat, _drafts, _requests, _steps
from ._generate import generate, generate_many

__all__ = ["generate", "generate_many", "register"]

_TESTED_VERSIONS = "0.32 to 0.36"
_RAY_PREFIXES = "VLLM_RAY_EXTRA_ENV_VAR_PREFIXES_TO_COPY"
_EXTRAS = {
    "the check of requests": _requests.install,
    "the check of engines": _requests.install_signing,
    _backend.BUDGETS: _budgets.install,
    _steps.NAME: _steps.install,
    "grammar drafts": _drafts.install,
    "the tool parser": _chat.install,
}


def register() -> None:
    """The `vllm.general_plugins` entry point, which vLLM calls in each of its processes."""
    switch = os.environ.get("MASKWRIGHT_VLLM", "")
    if switch in ("", "0"):
        return
    if switch != "1":
        raise ValueError(f"MASKWRIGHT_VLLM must be 1 or 0, not {switch!r}")
    Settings.from_environment()
    _share_variables_with_ray()
    try:
        if _backend.is_installed():
            return
        _backend.install()
    except (ImportError, AttributeError) as error:
        raise RuntimeError(
            f"maskwright {__version__} cannot plug into this vLLM: {error}. "
            f"Install vLLM {_TESTED_VERSIONS}, or unset MASKWRIGHT_VLLM to use vLLM's own backends"
        ) from error
    _backend.extras_off.clear()
    for name, install in _EXTRAS.items():
        try:
            install()
        except (ImportError, AttributeError) as error:
            _backend.extras_off[name] = str(error)


def _share_variables_with_ray() -> None:
    """Engines on a Ray cluster get only the variables that vLLM is told to copy."""
    prefixes = [prefix for prefix in os.environ.get(_RAY_PREFIXES, "").split(",") if prefix]
    if "MASKWRIGHT_" not in prefixes:
        os.environ[_RAY_PREFIXES] = ",".join([*prefixes, "MASKWRIGHT_"])
