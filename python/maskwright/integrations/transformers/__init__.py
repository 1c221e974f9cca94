"""Constrained decoding for Hugging Face transformers models."""

try:
    import torch  # noqa: F401
    import transformers  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        f'running a model needs {error.name}: pip install "maskwright[transformers]"', name=error.name
    ) from None

from ._choice import choose
from ._generation import Generation, generate
from ._processor import GrammarLogitsProcessor

__all__ = ["Generation", "GrammarLogitsProcessor", "choose", "generate"]
