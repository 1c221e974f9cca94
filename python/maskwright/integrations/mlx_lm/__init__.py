"""mlx-lm: a logits processor."""

from ._processor import GrammarLogitsProcessor

__all__ = ["GrammarLogitsProcessor"]
