"""Constrained decoding for Hugging Face transformers models."""

try:
    import torch  # noqa: F401
    import transformers  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        f'running a model needs {error.name}: pip install "maskwright[transformers]"', name=error.name
    ) from None

from maskwright.generation import FieldConfidence, Generation, ShortenedError

from ._generate import choose, generate, generate_many
from ._processor import GrammarLogitsProcessor

__all__ = [
    "FieldConfidence",
    "Generation",
    "GrammarLogitsProcessor",
    "ShortenedError",
    "choose",
    "generate",
    "generate_many",
]
