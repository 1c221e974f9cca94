"""Prompts and a constraint in, finished values out, on any library that runs a model.

Such a library is a `Host`. Everything else that `generate` does is written once, here.
"""

from ._fields import FieldConfidence
from ._generation import Generation, ShortenedError
from ._quotes import QuoteSpan

__all__ = ["FieldConfidence", "Generation", "QuoteSpan", "ShortenedError"]
