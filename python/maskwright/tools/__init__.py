"""Tool calling: one automaton masks a model's turn and says what each part of it means.

Each folder imports only from those before it:

    _format    how a family of models writes its calls, as data
    _request   the tools, `tool_choice` and `response_format` of a request
    _grammar   the grammar of one turn, from a request and a format
    _stream    reads a turn back from its matcher, as deltas, a message or chunks
    _prompt    fits a conversation to a chat template and to the masks
    _derive    finds the format of a chat template

The one exception is that `Format.from_...` load `_derive` when they are called. The rest of the
package uses the names below, and those in `_adapters`.
"""

from maskwright.tools._format.format import Format, Parameters, Slot
from maskwright.tools._prompt.history import for_history
from maskwright.tools._stream.reader import Mode
from maskwright.tools._stream.stream import ChatStream

__all__ = ["ChatStream", "Format", "Mode", "Parameters", "Slot", "for_history"]
