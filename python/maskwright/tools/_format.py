"""How a model family writes its calls, as data."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import get_args

from maskwright._grammar import Grammar
from maskwright.tools._marks import CallIds


@dataclass(frozen=True, kw_only=True)
class Parameters:
    """XML-like arguments: each is `before_key KEY before_value VALUE after_value`.

    A string value is written raw and cannot contain `closing_tag`. Any other value is JSON, or with
    `python_scalars` also `True`, `False` or `None`.
    """

    before_key: str | Grammar
    before_value: str | Grammar
    after_value: str | Grammar
    closing_tag: str
    python_scalars: bool = False


@dataclass(frozen=True, kw_only=True)
class Format:
    """How a model family writes tool calls. A turn's calls are::

        section_begin CALL (separator CALL)* section_end
        CALL = call_begin before_name NAME after_name before_arguments ARGUMENTS call_end

    Each piece is a `Grammar`, or a string in which `markers` are recognized. A marker is its token
    where the vocabulary has one, and its spelling elsewhere. Free text never contains a marker.

    Attributes:
        parameters: For XML-like arguments. Without it they are a JSON object.
        think: The two markers around reasoning.
        padding: Characters that the chat template puts around reasoning and before calls, and that
            a stream leaves out.
        unmarked: A regex. An answer that starts with a match is a call without `section_begin`.
        stop_after_calls, stop_after_answer: The stop tokens that may end each, where the vocabulary
            has the first of them. Otherwise any stop token may.
        call_ids: `"random"` as OpenAI's, `"short"` for nine letters and digits, or `"written"` for
            the text of `before_name NAME after_name`.
    """

    markers: Sequence[str]
    section_begin: str | Grammar = ""
    call_begin: str | Grammar = ""
    before_name: str | Grammar = ""
    after_name: str | Grammar = ""
    before_arguments: str | Grammar = ""
    call_end: str | Grammar = ""
    separator: str | Grammar = ""
    section_end: str | Grammar = ""
    parameters: Parameters | None = None
    think: tuple[str, str] | None = None
    padding: str = ""
    unmarked: str | None = None
    stop_after_calls: Sequence[str] = ()
    stop_after_answer: Sequence[str] = ()
    call_ids: CallIds = "random"

    def __post_init__(self) -> None:
        for name in ("markers", "think", "stop_after_calls", "stop_after_answer"):
            texts = getattr(self, name) or ()
            if isinstance(texts, str) or not all(isinstance(text, str) and text for text in texts):
                raise TypeError(f"{name} must be a list of strings that are not empty")
        opener = self.section_begin or self.call_begin
        if not self.markers or (isinstance(opener, str) and not any(text in opener for text in self.markers)):
            raise ValueError(
                "section_begin, or else call_begin, must hold one of the markers, to tell a call from text"
            )
        if self.call_ids not in get_args(CallIds):
            raise ValueError(f"call_ids must be one of {', '.join(get_args(CallIds))}")
