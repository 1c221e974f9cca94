"""All that the rest of the package uses of `tools`, beyond its public names."""

from maskwright.tools._build import read_format
from maskwright.tools._conversation import (
    UNTAUGHT,
    align_reasoning,
    chosen_format,
    conversation_for,
    format_for,
    instructions,
    leave_reasoning,
    own_format,
)
from maskwright.tools._data import from_data, to_data
from maskwright.tools._declarations import Tool
from maskwright.tools._derive import read
from maskwright.tools._derive.reading import Reading
from maskwright.tools._derive.sources import Source, inner_tokenizer, of_tokenizer
from maskwright.tools._derive.template import ChatTemplate
from maskwright.tools._families import FAMILIES, FORMAT_NAMES, MISTRAL_LIST
from maskwright.tools._fields import plain
from maskwright.tools._format import Conventions, Format, Reasoning
from maskwright.tools._history import text_of
from maskwright.tools._marks import Description
from maskwright.tools._request import Request

__all__ = [
    "ChatTemplate",
    "Conventions",
    "Description",
    "FAMILIES",
    "FORMAT_NAMES",
    "Format",
    "MISTRAL_LIST",
    "Reading",
    "Reasoning",
    "Request",
    "Source",
    "Tool",
    "UNTAUGHT",
    "align_reasoning",
    "chosen_format",
    "conversation_for",
    "format_for",
    "from_data",
    "inner_tokenizer",
    "instructions",
    "leave_reasoning",
    "of_tokenizer",
    "own_format",
    "plain",
    "read",
    "read_format",
    "text_of",
    "to_data",
]
