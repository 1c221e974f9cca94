"""From a caller's prompt to the tokens that the model reads: to messages, and through the template."""

from ._description import describe
from ._examples import written_examples
from ._messages import Prompt, Source, laid_out, paragraphs, read_prompt
from ._tokens import prompt_tokens, too_long

__all__ = [
    "Prompt",
    "Source",
    "describe",
    "laid_out",
    "paragraphs",
    "prompt_tokens",
    "too_long",
    "read_prompt",
    "written_examples",
]
