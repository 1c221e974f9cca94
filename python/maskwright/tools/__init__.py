"""Tool calling: one automaton masks a model's turn and says what each part of it means."""

from maskwright.tools._format import Format, Parameters, Slot
from maskwright.tools._history import for_history
from maskwright.tools._reader import Mode
from maskwright.tools._stream import ChatStream

__all__ = ["ChatStream", "Format", "Mode", "Parameters", "Slot", "for_history"]
