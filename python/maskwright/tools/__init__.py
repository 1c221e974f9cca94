"""Tool calling: one automaton masks a model's turn and says what each part of it means."""

from maskwright.tools._format import Format, Parameters
from maskwright.tools._reader import Mode
from maskwright.tools._stream import ChatStream

__all__ = ["ChatStream", "Format", "Mode", "Parameters"]
