"""llama-cpp-python: a chat handler, a logits processor and a vocabulary loader.

As a script, this starts the library's own server with that handler.
"""

from ._handler import ChatHandler
from ._processor import GrammarLogitsProcessor
from ._vocabulary import load_vocabulary

__all__ = ["ChatHandler", "GrammarLogitsProcessor", "load_vocabulary"]
