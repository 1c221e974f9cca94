"""Constrained decoding for Hugging Face transformers models."""

try:
    import torch  # noqa: F401
    import transformers  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        f'running a model needs {error.name}: pip install "maskwright[transformers]"', name=error.name
    ) from None

from ._choice import choose
from ._fields import FieldConfidence
from ._generate import generate, generate_many
from ._generation import Generation
from ._processor import GrammarLogitsProcessor

__all__ = ["FieldConfidence", "Generation", "GrammarLogitsProcessor", "choose", "generate", "generate_many"]
