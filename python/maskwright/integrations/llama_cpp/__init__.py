"""llama-cpp-python: `generate`, a chat handler, a logits processor and a vocabulary loader.

As a script, this starts the library's own server with that handler.
"""

from ._generate import choose, generate, generate_many
from ._handler import ChatHandler
from ._processor import GrammarLogitsProcessor
from ._tokenizer import load_vocabulary

__all__ = ["ChatHandler", "GrammarLogitsProcessor", "choose", "generate", "generate_many", "load_vocabulary"]
