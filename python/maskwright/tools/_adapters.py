"""All that the rest of the package uses of `tools`, beyond its public names."""

from maskwright.tools._derive import format_for, read
from maskwright.tools._derive.reading import Reading, chosen_format, own_format
from maskwright.tools._derive.sources import Source, inner_tokenizer, of_tokenizer
from maskwright.tools._format.data import from_data, to_data
from maskwright.tools._format.families import FAMILIES, FORMAT_NAMES, mistral_format, read_format
from maskwright.tools._format.format import Conventions, Format, Harmony, Reasoning
from maskwright.tools._grammar.build import can_call, has_parts, turn_block
from maskwright.tools._grammar.marks import Description, Label
from maskwright.tools._prompt.conversation import (
    UNTAUGHT,
    align_reasoning,
    conversation_for,
    instructions,
    is_shown_whole,
    leave_reasoning,
)
from maskwright.tools._prompt.history import text_of
from maskwright.tools._prompt.template import ChatTemplate
from maskwright.tools._prompt.writer import write_calls
from maskwright.tools._request.declarations import Tool
from maskwright.tools._request.fields import plain
from maskwright.tools._request.request import Request, read_request
from maskwright.tools._stream.chunks import CompletionWriter, logprob_entry
from maskwright.tools._stream.deltas import Delta, StopStrings, join_deltas
from maskwright.tools._stream.reader import Reader
from maskwright.tools._stream.stream import accept_forced, has_open_call, push_forced

MISTRAL_LIST = FAMILIES["mistral_list"]

__all__ = [
    "ChatTemplate",
    "CompletionWriter",
    "Conventions",
    "Delta",
    "Description",
    "FAMILIES",
    "FORMAT_NAMES",
    "Format",
    "Harmony",
    "MISTRAL_LIST",
    "Label",
    "Reader",
    "Reading",
    "Reasoning",
    "Request",
    "Source",
    "StopStrings",
    "Tool",
    "UNTAUGHT",
    "accept_forced",
    "align_reasoning",
    "can_call",
    "chosen_format",
    "conversation_for",
    "format_for",
    "from_data",
    "has_open_call",
    "has_parts",
    "inner_tokenizer",
    "instructions",
    "is_shown_whole",
    "join_deltas",
    "leave_reasoning",
    "logprob_entry",
    "mistral_format",
    "of_tokenizer",
    "own_format",
    "plain",
    "push_forced",
    "read",
    "read_format",
    "read_request",
    "text_of",
    "to_data",
    "turn_block",
    "write_calls",
]
