"""A chat completion, streamed from the matcher that constrains it."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import takewhile
from typing import Any

from maskwright._native import CompiledGrammar, Matcher
from maskwright.tools._fields import quote
from maskwright.tools._marks import Description, Label
from maskwright.tools._reader import Mode, Reader


class ChatStream:
    """One assistant turn under a `Grammar.tools` grammar, as OpenAI deltas and as a message.

    Take masks from `matcher`, and `push` each sampled token. With `max_tokens`, the turn and its
    stop token fit in that many tokens.
    """

    def __init__(self, compiled: CompiledGrammar, *, max_tokens: int | None = None) -> None:
        if not isinstance(compiled, CompiledGrammar):
            raise TypeError(f"expected the result of masker.compile(...), not {type(compiled).__name__}")
        if compiled.grammar._tools is None:
            raise ValueError("a ChatStream needs a grammar made by Grammar.tools")
        self._description: Description = compiled.grammar._tools
        self._matcher = compiled.matcher(max_tokens=max_tokens)
        self._rewinds = 0
        self._ids: list[str] = []
        self._restart()

    @property
    def matcher(self) -> Matcher:
        """The source of masks. The stream follows it, also through `rollback` and `reset`."""
        return self._matcher

    @property
    def mode(self) -> Mode:
        """What the model is writing. Between two parts it is `TEXT`, and after a call `TOOL_ARGS`."""
        return self._catch_up().mode

    @property
    def finish_reason(self) -> str | None:
        """None until the stop token; then `length` if the budget shaped the turn, `tool_calls` or `stop`."""
        if not self._matcher.is_finished:
            return None
        if self._matcher.budget_was_binding:
            return "length"
        return "tool_calls" if self._catch_up().calls else "stop"

    def push(self, token_id: int) -> list[dict[str, Any]]:
        """Accepts a token and returns the new deltas. Raises `ValueError` if it is not allowed."""
        self._follow_rewind()
        if not self._matcher.accept_token(token_id):
            raise ValueError(f"token {token_id} is not allowed here; sample under stream.matcher's mask")
        return self.deltas()

    def deltas(self) -> list[dict[str, Any]]:
        """The deltas that have not been returned yet, for tokens given straight to `matcher`."""
        reader = self._catch_up()
        deltas, reader.deltas = reader.deltas, []
        self._delivered = (len(self._marks), len(self._output))
        return deltas

    def message(self) -> dict[str, Any]:
        """The assistant message so far: `role`, `content`, `reasoning` and `tool_calls`."""
        return self._catch_up().message()

    def force_tool(self, name: str | None = None) -> None:
        """Narrows the next masks so that a call comes next: any call, or one to `name`.

        Raises `ValueError`, and changes nothing, where such a call cannot come next.
        """
        if name is not None and name not in self._description.names:
            raise ValueError(f"there is no tool {quote(name)}")
        reader = self._catch_up()
        if reader.in_arguments:
            raise ValueError("the arguments of a call are being written; force a tool once they end")
        if name is None and reader.mode is Mode.TOOL_NAME:
            return
        for avoiding in ([Label.ANSWER, Label.UNUSUAL], [Label.ANSWER]):
            if name is None:
                path = self._matcher._path_to_mark([Label.CALL], avoiding)
            else:
                path = self._path_to_tool(name, avoiding)
            if path is not None and self._matcher._require(path):
                return
        raise ValueError(
            f"{'no call' if name is None else f'no call to {quote(name)}'} can come next: "
            "the format, tool_choice, the output so far or the token budget rules it out"
        )

    def _path_to_tool(self, name: str, avoiding: Sequence[int]) -> list[bytes | int] | None:
        """A shortest continuation after which a call to `name` is certain."""
        description = self._description
        index = description.names.index(name)
        # Spelling the name out spares the search every other name.
        guided, spelling = self._matcher.fork(), description.spellings[index].encode()
        label, offset = self._marks[-1] if self._marks else (Label.FRAME, 0)
        if label == Label.NAME:
            guided._require([spelling[len(self._output) - offset :]])
        elif (opening := guided._path_to_mark([Label.NAME], avoiding, certain=False)) is not None:
            guided._require([*opening, spelling])

        targets = [Label.FIRST_TOOL + index]
        others = [Label.FIRST_TOOL + other for other in range(len(description.names)) if other != index]
        may_grow = any(other != name and other.startswith(name) for other in description.names)
        if may_grow and not description.delimits_names and name not in description.custom:
            targets = [Label.KEY, Label.CALL_END]
        paths = (guided._path_to_mark([target], [*avoiding, *others]) for target in targets)
        return next((path for path in paths if path is not None), None)

    def _restart(self) -> None:
        self._reader = Reader(self._description, self._ids)
        self._marks: list[tuple[int, int]] = []
        self._output = bytearray()
        self._delivered = (0, 0)

    def _catch_up(self) -> Reader:
        self._follow_rewind()
        if self._reader.mode is not Mode.DONE:
            marks, end = self._matcher._settled(len(self._marks))
            self._read(marks, end)
            if self._matcher.is_finished:
                self._reader.finish()
        return self._reader

    def _read(self, marks: Sequence[tuple[int, int]], end: int) -> None:
        for label, offset in marks:
            self._read_until(offset)
            self._reader.mark(label)
        self._marks += marks
        self._read_until(end)

    def _read_until(self, end: int) -> None:
        if end > len(self._output):
            data = self._matcher._output(len(self._output), end)
            self._output += data
            self._reader.read(data)

    def _follow_rewind(self) -> None:
        """If a rollback undid anything that was read, reads again up to where the deltas still hold."""
        if self._rewinds == self._matcher._rewinds:
            return
        self._rewinds = self._matcher._rewinds
        marks, end = self._matcher._settled(0)
        same_marks = _shared_length(marks, self._marks)
        same_bytes = _shared_length(self._matcher._output(0, end), self._output)
        is_intact = same_marks == len(self._marks) and same_bytes == len(self._output)
        is_intact &= all(offset >= same_bytes for _, offset in marks[same_marks:])
        if is_intact and self._reader.mode is not Mode.DONE:
            return
        count, end = min(same_marks, self._delivered[0]), min(same_bytes, self._delivered[1])
        kept = list(takewhile(lambda mark: mark[1] <= end, marks[:count]))
        end = min([end, *(offset for _, offset in marks[len(kept) :])])
        self._restart()
        self._read(kept, end)
        self._reader.deltas.clear()
        self._delivered = (len(kept), end)


def _shared_length(first: Sequence[object], second: Sequence[object]) -> int:
    length = min(len(first), len(second))
    if first[:length] == second[:length]:
        return length
    return next(index for index in range(length) if first[index] != second[index])
