"""Turns marks, and the bytes between them, into an assistant message and its deltas."""

from __future__ import annotations

import codecs
import enum
import json
import re
import secrets
import string
from typing import Any

from maskwright.tools._marks import Description, Label

_WHOLE_ESCAPES = re.compile(r"(?:[^\\]+|\\[^u]|\\u....)*")
_PYTHON_SCALARS = {"T": "true", "F": "false", "N": "null"}


class Mode(enum.Enum):
    """What the model is writing."""

    TEXT = "text"
    REASONING = "reasoning"
    TOOL_NAME = "tool_name"
    TOOL_ARGS = "tool_args"
    DONE = "done"


class Reader:
    """Follows one output. It never looks for structure in the bytes: the marks say where each part is."""

    def __init__(self, description: Description, ids: list[str]) -> None:
        self.mode = Mode.TEXT
        self.in_arguments = False
        self.deltas: list[dict[str, Any]] = []
        self._description = description
        self._ids = ids  # Shared with earlier readers of this output, so that a call keeps its id.
        self._texts: dict[str, list[str]] = {"content": [], "reasoning": []}
        self.calls: list[tuple[str, str, list[str]]] = []  # Id, name and fragments.
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._region: int = Label.FRAME
        self._held = ""  # What has been read in this region, but cannot be passed on yet.
        self._trailing = ""  # Padding after the content, which is dropped if a call follows.
        self._strips_start = False
        self._written_id = ""
        self._members: int | None = None  # How many parameters have begun, while inside a list of them.

    def read(self, data: bytes, *, is_last: bool = False) -> None:
        """Takes the next bytes of the current region."""
        text, region = self._decoder.decode(data, is_last), self._region
        if not text:
            return
        if region in (Label.CONTENT, Label.REASONING):
            self._read_padded(text)
        elif region == Label.EXACT_CONTENT:
            self._say("content", text)
        elif region == Label.ARGUMENTS:
            self._argue(text)
        elif region == Label.STRING:
            self._argue(json.dumps(text, ensure_ascii=False)[1:-1])
        elif region == Label.VALUE:
            is_python = text[0] in _PYTHON_SCALARS
            self._argue(_PYTHON_SCALARS.get(text[0], text))
            self._region = Label.FRAME if is_python else Label.ARGUMENTS
        elif region == Label.ESCAPED_ARGUMENTS:
            text = self._held + text
            whole = _WHOLE_ESCAPES.findall(text)[0]
            self._held = text[len(whole) :]
            self._argue(json.loads(f'"{whole}"'))
        elif region in (Label.KEY, Label.CALL_ID):
            self._held += text

    def mark(self, label: int) -> None:
        """Ends the current region, and starts that of `label`."""
        if label in (Label.ANSWER, Label.NAME):
            return
        self.read(b"", is_last=True)
        self._leave_region()
        self._region, self._held = label, ""
        if label >= Label.FIRST_TOOL:
            self._begin_call(self._description.names[label - Label.FIRST_TOOL])
        elif label == Label.REASONING:
            self.mode, self._strips_start = Mode.REASONING, True
        elif label == Label.CALL:
            self.mode, self._trailing = Mode.TOOL_NAME, ""
        elif label == Label.PARAMETERS:
            self._members = 0
            self._argue("{")
        elif label == Label.STRING:
            self._argue('"')
        elif label == Label.ARGUMENTS_END:
            self._argue("" if self._members is None else "}")
            self._members, self.in_arguments = None, False

    def finish(self) -> None:
        self.mark(Label.FRAME)
        self._say("content", self._trailing)
        self.mode, self._trailing = Mode.DONE, ""

    def message(self) -> dict[str, Any]:
        calls = []
        for id, name, fragments in self.calls:
            kind, field = self._kind(name)
            calls.append({"id": id, "type": kind, kind: {"name": name, field: "".join(fragments)}})
        texts = {key: "".join(fragments) or None for key, fragments in self._texts.items()}
        return {"role": "assistant", **texts, "tool_calls": calls}

    def _leave_region(self) -> None:
        if self._region == Label.REASONING:
            self.mode, self._strips_start, self._trailing = Mode.TEXT, True, ""
        elif self._region == Label.CALL_ID:
            self._written_id = self._held
        elif self._region == Label.KEY:
            self._argue(f"{', ' if self._members else ''}{json.dumps(self._held, ensure_ascii=False)}: ")
            self._members = (self._members or 0) + 1
        elif self._region == Label.STRING:
            self._argue('"')

    def _read_padded(self, text: str) -> None:
        if padding := self._description.padding:
            text = text.lstrip(padding) if self._strips_start else text
            body = text.rstrip(padding)
            if not body:
                self._trailing += text
                return
            text, self._trailing, self._strips_start = self._trailing + body, text[len(body) :], False
        self._say("reasoning" if self._region == Label.REASONING else "content", text)

    def _say(self, key: str, text: str) -> None:
        if text:
            self._texts[key].append(text)
            self.deltas.append({key: text})

    def _kind(self, name: str) -> tuple[str, str]:
        return ("custom", "input") if name in self._description.custom else ("function", "arguments")

    def _begin_call(self, name: str) -> None:
        index, id = len(self.calls), self._written_id
        if index == len(self._ids):
            prefix, length = ("", 9) if self._description.call_ids == "short" else ("call_", 24)
            letters = string.ascii_letters + string.digits
            self._ids.append(prefix + "".join(secrets.choice(letters) for _ in range(length)))
        if not id or any(id == call[0] for call in self.calls):
            id = self._ids[index]
        self.calls.append((id, name, []))
        self.mode, self.in_arguments = Mode.TOOL_ARGS, True
        kind, field = self._kind(name)
        # OpenAI's chunk types know no type but "function", so a custom call states none.
        typed = {"type": kind} if kind == "function" else {}
        self.deltas.append(
            {"tool_calls": [{"index": index, "id": id, **typed, kind: {"name": name, field: ""}}]}
        )

    def _argue(self, text: str) -> None:
        if text:
            _, name, fragments = self.calls[-1]
            fragments.append(text)
            kind, field = self._kind(name)
            self.deltas.append({"tool_calls": [{"index": len(self.calls) - 1, kind: {field: text}}]})
