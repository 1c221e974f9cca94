"""Turns marks, and the bytes between them, into an assistant message and its deltas."""

from __future__ import annotations

import codecs
import copy
import enum
import json
import re
import secrets
import string
from collections.abc import Container, Sequence
from dataclasses import dataclass
from os.path import commonprefix
from typing import Any, NamedTuple

from maskwright.tools._format.format import Format
from maskwright.tools._grammar.marks import Label
from maskwright.tools._stream.literals import Literal, json_string, to_json

_WHOLE_ESCAPES = re.compile(r"(?:[^\\]+|\\[^u]|\\u....)*")
_BRACKETS: dict[int, tuple[str, str]] = {Label.OBJECT: ("{", "}"), Label.ARRAY: ("[", "]")}


class Mode(enum.Enum):
    """What the model is writing."""

    TEXT = "text"
    REASONING = "reasoning"
    TOOL_NAME = "tool_name"
    TOOL_ARGS = "tool_args"
    DONE = "done"


@dataclass(slots=True)
class _State:
    """Where a reader stands. Every field is immutable, so a shallow copy keeps it."""

    mode: Mode = Mode.TEXT
    in_arguments: bool = False
    region: int = Label.FRAME
    undecoded: bytes = b""  # The start of a character.
    held: str = ""  # What has been read in this region, but cannot be passed on yet.
    trailing: str = ""  # Padding after the content, which is dropped if a call follows.
    margin: str = ""  # The padding that the template writes before the next text, as far as it is still due.
    written_id: str = ""
    closers: str = ""  # The closing bracket of each open array and object of delimited arguments.
    needs_comma: bool = False
    literal: Literal = Literal()


class Snapshot(NamedTuple):
    """A reader's state, and the lengths of its lists, which only grow."""

    state: _State
    content: int
    reasoning: int
    calls: int
    fragments: int
    deltas: int


class Reader:
    """Follows one output. It never looks for structure in the bytes: the marks say where each part is."""

    def __init__(self, format: Format, names: Sequence[str] = (), custom: Container[str] = ()) -> None:
        """`names` are those of the tools, and `custom` those of the tools whose input is text."""
        self._format, self._names, self._custom = format, names, custom
        # Only what the template itself puts around an answer is left out, so that indentation stays.
        before, after = self._format.answer or ("", "")
        self._end_margin = after.removesuffix(after.lstrip(self._format.padding))
        self.state = _State(margin="" if before.strip() else before)
        self.deltas: list[dict[str, Any]] = []
        self.calls: list[tuple[str, str, list[str]]] = []  # Id, name and fragments.
        self._texts: dict[str, list[str]] = {"content": [], "reasoning": []}
        self._ids: list[str] = []  # These outlive a rollback, so that a call keeps its id.

    def snapshot(self) -> Snapshot:
        content, reasoning = map(len, self._texts.values())
        fragments = len(self.calls[-1][2]) if self.calls else 0
        return Snapshot(
            copy.copy(self.state), content, reasoning, len(self.calls), fragments, len(self.deltas)
        )

    def restore(self, snapshot: Snapshot) -> None:
        self.state = copy.copy(snapshot.state)
        del self._texts["content"][snapshot.content :], self._texts["reasoning"][snapshot.reasoning :]
        del self.calls[snapshot.calls :], self.deltas[snapshot.deltas :]
        if self.calls:
            del self.calls[-1][2][snapshot.fragments :]

    def read(self, data: bytes, *, is_last: bool = False) -> None:
        """Takes the next bytes of the current region."""
        state = self.state
        data, region = state.undecoded + data, state.region
        text, used = codecs.utf_8_decode(data, "ignore", is_last)
        state.undecoded = data[used:]
        if not text:
            return
        if region in (Label.CONTENT, Label.REASONING):
            self._read_padded(text)
        elif region == Label.EXACT_CONTENT:
            self._append_text("content", text)
        elif region == Label.ARGUMENTS:
            self._append_arguments(text)
        elif region == Label.STRING:
            self._append_arguments(json_string(text))
        elif region == Label.VALUE:
            text, state.literal = to_json(text, state.literal)
            self._append_arguments(text)
        elif region == Label.ESCAPED_ARGUMENTS:
            text = state.held + text
            whole = _WHOLE_ESCAPES.findall(text)[0]
            state.held = text[len(whole) :]
            self._append_arguments(json.loads(f'"{whole}"'))
        elif region in (Label.KEY, Label.CALL_ID):
            state.held += text

    def mark(self, label: int) -> None:
        """Ends the current region, and starts that of `label`."""
        if label in (Label.ANSWER, Label.NAME):
            return
        state = self.state
        self.read(b"", is_last=True)
        self._leave_region()
        state.region, state.held = label, ""
        if label >= Label.FIRST_TOOL:
            self._begin_call(self._names[label - Label.FIRST_TOOL])
        elif label == Label.REASONING:
            state.mode, state.margin = Mode.REASONING, self._format._longest_gap
        elif label == Label.CALL:
            state.mode, state.trailing = Mode.TOOL_NAME, ""
        elif label in _BRACKETS:
            opener, closer = _BRACKETS[label]
            state.closers, state.needs_comma = state.closers + closer, False
            self._append_arguments(opener)
        elif label == Label.CLOSE:
            self._append_arguments(state.closers[-1])
            state.closers, state.needs_comma = state.closers[:-1], True
        elif label == Label.ITEM:
            self._begin_member("")
        elif label == Label.STRING:
            self._append_arguments('"')
        elif label == Label.ARGUMENTS_END:
            state.in_arguments = False
        elif label == Label.CALL_END:
            state.written_id = ""

    def finish(self) -> None:
        self.mark(Label.FRAME)
        self._append_text("content", self.state.trailing.removesuffix(self._end_margin))
        self.state.mode, self.state.trailing = Mode.DONE, ""

    def message(self) -> dict[str, Any]:
        calls = []
        for id, name, fragments in self.calls:
            kind, field = self._kind(name)
            calls.append({"id": id, "type": kind, kind: {"name": name, field: "".join(fragments)}})
        texts = {key: "".join(fragments) or None for key, fragments in self._texts.items()}
        return {"role": "assistant", **texts, "tool_calls": calls}

    def _leave_region(self) -> None:
        state = self.state
        if state.region == Label.REASONING:
            margin = self._format.after_think
            state.mode, state.trailing = Mode.TEXT, ""
            state.margin = self._format._longest_gap if margin is None else margin
        elif state.region == Label.CALL_ID:
            state.written_id = state.held
        elif state.region == Label.KEY:
            self._begin_member(f"{json.dumps(state.held, ensure_ascii=False)}: ")
        elif state.region == Label.STRING:
            self._append_arguments('"')

    def _begin_member(self, key: str) -> None:
        self._append_arguments(", " + key if self.state.needs_comma else key)
        self.state.needs_comma = True

    def _read_padded(self, text: str) -> None:
        state = self.state
        if state.margin:
            shared = len(commonprefix([text, state.margin]))
            text, state.margin = text[shared:], state.margin[shared:] if shared == len(text) else ""
        text = state.trailing + text
        end = max(len(text.rstrip(self._format.padding)), len(text) - self._format.longest_padding)
        text, state.trailing = text[:end], text[end:]
        self._append_text("reasoning" if state.region == Label.REASONING else "content", text)

    def _append_text(self, key: str, text: str) -> None:
        if text:
            self._texts[key].append(text)
            self.deltas.append({key: text})

    def _kind(self, name: str) -> tuple[str, str]:
        return ("custom", "input") if name in self._custom else ("function", "arguments")

    def _begin_call(self, name: str) -> None:
        index, id = len(self.calls), self.state.written_id
        if index == len(self._ids):
            prefix, length = ("", 9) if self._format.call_ids == "short" else ("call_", 24)
            letters = string.ascii_letters + string.digits
            self._ids.append(prefix + "".join(secrets.choice(letters) for _ in range(length)))
        if not id or any(id == call[0] for call in self.calls):
            id = self._ids[index]
        self.calls.append((id, name, []))
        self.state.mode, self.state.in_arguments = Mode.TOOL_ARGS, True
        kind, field = self._kind(name)
        # OpenAI's chunk types know no type but "function", so a custom call states none.
        typed = {"type": kind} if kind == "function" else {}
        self.deltas.append(
            {"tool_calls": [{"index": index, "id": id, **typed, kind: {"name": name, field: ""}}]}
        )

    def _append_arguments(self, text: str) -> None:
        if text:
            _, name, fragments = self.calls[-1]
            fragments.append(text)
            kind, field = self._kind(name)
            self.deltas.append({"tool_calls": [{"index": len(self.calls) - 1, kind: {field: text}}]})
