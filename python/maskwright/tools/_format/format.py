"""How a model family writes its calls, as data."""

from __future__ import annotations

import enum
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias, get_args

from maskwright._block import Block
from maskwright._vocabulary import Vocabulary
from maskwright._vocabulary.pretrained import chat_stop_ids

CallIds = Literal["random", "short", "written"]
Reasoning = Literal["optional", "open", "off"]
Values = Literal["json", "python", "nested"]
JSON_TYPES = ("string", "integer", "number", "boolean", "null", "array", "object")


class Slot(enum.Enum):
    """A part of a piece that differs from call to call."""

    NAME = "name"  # The tool's name, where a call repeats it.
    ID = "id"  # The call's id.
    INDEX = "index"  # The call's number.
    KEY = "key"  # An argument's key, where its closing tag repeats it.


@dataclass(frozen=True)
class Pattern:
    """A part of a piece that models spell in several ways. Unlike a `Grammar`, it is plain data."""

    regex: str
    usual: str  # The spelling for a prompt.


Part: TypeAlias = str | Block | Pattern | Slot
Piece: TypeAlias = str | Block | Pattern | Sequence[Part]


def parts_of(piece: Piece) -> Sequence[Part]:
    return (piece,) if isinstance(piece, (str, Block, Pattern)) else piece


@dataclass(frozen=True, kw_only=True)
class Parameters:
    """Arguments that are not a JSON object: each is `before_key KEY before_value VALUE after_value`.

    Attributes:
        after_value: May hold `Slot.KEY` once.
        closing_tag: What ends a raw string, which therefore cannot contain it.
        python_scalars: Whether a value may also be `True`, `False` or `None`.
        separator: What comes between two arguments, and between two items of a nested array.
        types: For a JSON type, the texts just before and after a value of that type.
        values: How arrays and objects are written: as `"json"`, as `"python"` literals or JSON, or
            `"nested"` with the delimiters of the arguments themselves.
        item: The texts around each item of a nested array.
        quoted_strings: Whether a string is a literal in quotes, and not raw.
        guard: The texts of a second way to write a string raw, such as XML's CDATA, or the quotes of a
            template that escapes nothing.
    """

    before_key: Piece
    before_value: Piece
    after_value: Piece
    closing_tag: str = ""
    python_scalars: bool = False
    separator: Piece = ""
    types: Mapping[str, tuple[str, str]] | None = None
    values: Values = "json"
    item: tuple[str, str] = ("", "")
    quoted_strings: bool = False
    guard: tuple[str, str] | None = None

    def __post_init__(self) -> None:
        _check_slots(
            self, {"before_key": (), "before_value": (), "separator": (), "after_value": (Slot.KEY,)}
        )
        if list(parts_of(self.after_value)).count(Slot.KEY) > 1:
            raise ValueError("after_value can repeat the key only once")
        if self.values not in get_args(Values):
            raise ValueError(f"values must be one of {', '.join(get_args(Values))}")
        if self.quoted_strings and self.values == "nested":
            raise ValueError('nested values have raw strings; give their quotes as types={"string": ...}')
        for kind in self.types or ():
            if kind not in JSON_TYPES:
                raise ValueError(f"types has the key {kind!r}; use {', '.join(JSON_TYPES)}")

    def _frame(self, kind: str) -> tuple[str, str]:
        """The texts around a value of this JSON type."""
        types = self.types or {}
        opening, closing = types.get(kind) or (kind == "integer" and types.get("number")) or ("", "")
        return opening, closing


@dataclass(frozen=True, kw_only=True)
class Conventions:
    """What a chat template expects of the conversation that it is given."""

    shows_tools: bool = True  # Whether it describes the tools.
    shows_calls: bool = True  # Whether it writes an earlier message's `tool_calls`.
    teaches_format: bool = True  # Whether that description leads the model to the format.
    shows_results: bool = True  # Whether it tells a tool's result from what the user says.
    has_system: bool = True  # Whether it takes a system message.
    arguments_as_text: bool = False
    null_content: bool = False  # Whether it shows calls only where `content` is None.
    has_room_for_all: bool = True  # Whether one message may have reasoning, content and calls.
    reasoning_key: str | None = None
    needs_reasoning: bool = False  # Whether that key must be there even if it is empty.
    # The template options that switch thinking on, and off.
    thinking_on: tuple[tuple[str, Any], ...] = ()
    thinking_off: tuple[tuple[str, Any], ...] = ()
    turn_opener: str = ""  # The end of the header of an assistant's message, if that is known.


@dataclass(frozen=True, kw_only=True)
class Format:
    """How a model family writes tool calls. `from_tokenizer` reads that off its chat template.

    A turn's calls are::

        section_begin CALL (separator CALL)* section_end
        CALL = call_begin before_name NAME after_name before_arguments ARGUMENTS call_end

    Each piece is a `Grammar`, a string in which `markers` are recognized, or a tuple of those and
    of `Slot`s. A marker is its token where the vocabulary has one, and its spelling elsewhere. Free
    text never contains a marker.

    Attributes:
        separator: None if a turn holds at most one call.
        parameters: For arguments that are not a JSON object.
        think: The two markers around reasoning.
        empty_think: What a model may write in place of that block when it does not reason.
        reasoning: How the prompt leaves the block: `"open"`, `"off"` or `"optional"`. None is
            `"optional"` where the vocabulary has the first marker as a token, and `"off"` elsewhere.
        after_think: The padding between reasoning and an answer. None is any that is allowed.
        answer: The texts around an answer, which may be empty or mere padding. With them, padding may
            also open the turn.
        preamble: The texts around content that comes before calls. The second stands in for
            `section_begin`. By default there is such content only if nothing opens an answer.
        padding: Characters that the chat template puts around reasoning, before and between calls,
            and before the stop. A stream leaves them out.
        longest_padding: How many of them may come in a row.
        unmarked: A regex. An answer that starts with a match is a call, without `section_begin` if
            that holds a marker.
        bare_call: How a model begins and ends a call when it forgets the tags around it: these stand
            in for `call_begin before_name` and for `call_end`.
        optional_id: The texts around `Slot.ID`, where a model may leave all three out.
        stop_after_calls, stop_after_answer: The stop tokens that may end each, where the vocabulary
            has the first of them. Otherwise any stop token may.
        call_ids: `"random"` as OpenAI's, `"short"` for nine letters and digits, or `"written"` for
            the text of `before_name NAME after_name`.
    """

    markers: Sequence[str]
    section_begin: Piece = ""
    call_begin: Piece = ""
    before_name: Piece = ""
    after_name: Piece = ""
    before_arguments: Piece = ""
    call_end: Piece = ""
    separator: Piece | None = ""
    section_end: Piece = ""
    parameters: Parameters | None = None
    think: tuple[str, str] | None = None
    empty_think: str = ""
    after_think: str | None = None
    reasoning: Reasoning | None = None
    answer: tuple[str, str] | None = None
    preamble: tuple[str, str] | None = None
    padding: str = ""
    longest_padding: int = 2
    unmarked: str | None = None
    bare_call: tuple[str, str] | None = None
    optional_id: tuple[str, str] | None = None
    stop_after_calls: Sequence[str] = ()
    stop_after_answer: Sequence[str] = ()
    call_ids: CallIds = "random"
    # What is known of the template that the format was read from, or else what most templates take.
    _conventions: Conventions = field(
        default=Conventions(reasoning_key="reasoning_content"), repr=False, compare=False
    )

    def __post_init__(self) -> None:
        for name in ("markers", "think", "stop_after_calls", "stop_after_answer"):
            texts = getattr(self, name) or ()
            if isinstance(texts, str) or not all(isinstance(text, str) and text for text in texts):
                raise TypeError(f"{name} must be a list of strings that are not empty")
        early, late = (Slot.ID, Slot.INDEX), (Slot.ID, Slot.INDEX, Slot.NAME)
        _check_slots(
            self,
            {
                **dict.fromkeys(("section_begin", "call_begin", "before_name", "separator"), early),
                **dict.fromkeys(("after_name", "before_arguments", "call_end"), late),
                "section_end": early,
            },
        )
        is_told_apart = self.unmarked is not None or (self.answer is not None and self.answer[0].strip())
        if not is_told_apart and not self._holds_marker(self.section_begin or self.call_begin):
            raise ValueError(
                "section_begin, or else call_begin, must hold one of the markers, to tell a call from text"
            )
        if self.call_ids not in get_args(CallIds):
            raise ValueError(f"call_ids must be one of {', '.join(get_args(CallIds))}")
        if self.reasoning not in (None, *get_args(Reasoning)):
            raise ValueError(f"reasoning must be None or one of {', '.join(get_args(Reasoning))}")

    @property
    def _longest_gap(self) -> str:
        return self.padding[:1] * self.longest_padding

    def _holds_marker(self, piece: Piece) -> bool:
        """A `Grammar` is taken to hold one."""
        return bool(self.markers) and any(
            isinstance(part, Block) or (isinstance(part, str) and any(text in part for text in self.markers))
            for part in parts_of(piece)
        )

    @staticmethod
    def from_chat_template(
        template: str, vocabulary: Vocabulary, *, template_options: Mapping[str, Any] | None = None
    ) -> Format:
        """The format in which a Jinja chat template writes calls, proved by reading its turns back.

        `template_options` are the variables that prompts will be rendered with, such as
        `enable_thinking`. Raises `UnsupportedError` if the template shows no format that fits.
        """
        from maskwright.tools._derive import read, sources

        return read(sources.Source(template, {}, None), vocabulary, template_options).required_format()

    @staticmethod
    def from_tokenizer(tokenizer: Any, *, template_options: Mapping[str, Any] | None = None) -> Format:
        """As `from_chat_template`, for the template of a transformers tokenizer or processor."""
        from maskwright.tools._derive import read, sources

        source, inner = sources.of_tokenizer(tokenizer), sources.inner_tokenizer(tokenizer)
        source.required_template("this tokenizer")
        vocabulary = Vocabulary.from_tokenizer(inner, stop_token_ids=chat_stop_ids(inner) or None)
        return read(source, vocabulary, template_options).required_format()

    @staticmethod
    def from_pretrained(
        name_or_path: str | os.PathLike[str],
        *,
        revision: str | None = None,
        template_options: Mapping[str, Any] | None = None,
    ) -> Format:
        """As `from_chat_template`, for a model on the Hugging Face hub or in a folder."""
        from maskwright.tools._derive import read, sources

        vocabulary = Vocabulary.from_pretrained(name_or_path, revision=revision)
        source = sources.of_model(name_or_path, revision)
        return read(source, vocabulary, template_options, os.fspath(name_or_path)).required_format()


class Harmony(Format):
    """The format of gpt-oss, whose turn is a list of messages and so has a grammar of its own.

    Its pieces are the usual spelling of a call, for prompts.
    """


def _check_slots(owner: object, allowed: Mapping[str, Sequence[Slot]]) -> None:
    for name, slots in allowed.items():
        piece = getattr(owner, name)
        if piece is None and name == "separator":
            continue
        for part in piece if isinstance(piece, (tuple, list)) else [piece]:
            if not isinstance(part, Part) or isinstance(piece, Slot):
                raise TypeError(f"{name} must be a string, a Grammar, or a tuple of those and of Slots")
            if isinstance(part, Slot) and part not in slots:
                raise ValueError(f"{name} cannot hold {part}")
