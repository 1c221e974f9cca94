"""mlx-lm: `generate` and a logits processor."""

from ._generate import choose, generate, generate_many
from ._processor import GrammarLogitsProcessor

__all__ = ["GrammarLogitsProcessor", "choose", "generate", "generate_many"]
