"""A chat completion, streamed from the matcher that constrains it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from maskwright._native import CompiledGrammar, Matcher
from maskwright.tools._grammar.marks import Description, Label
from maskwright.tools._request.fields import quote
from maskwright.tools._stream.chunks import CompletionWriter
from maskwright.tools._stream.follower import Follower
from maskwright.tools._stream.reader import Mode

# One of these completes any start of a character in UTF-8.
_CHARACTER_ENDINGS = [first + b"\x80" * more for more in range(3) for first in (b"\x80", b"\xa0")]


class ChatStream:
    """One assistant turn under a `Grammar.tools` grammar, as OpenAI deltas and as a message.

    Take masks from `matcher`, and `push` each sampled token. With `max_tokens`, the turn and its
    stop token fit in that many tokens.
    """

    def __init__(self, compiled: CompiledGrammar, *, max_tokens: int | None = None) -> None:
        if not isinstance(compiled, CompiledGrammar):
            raise TypeError(f"expected the result of masker.compile(...), not {type(compiled).__name__}")
        if not isinstance(description := compiled.grammar._tools, Description):
            raise ValueError("a ChatStream needs a grammar made by Grammar.tools")
        self._description = description
        self._matcher = compiled.matcher(max_tokens=max_tokens)
        self._follower = Follower(self._matcher, self._description)
        self._writer: CompletionWriter | None = None
        self._has_sent_finish = False

    @property
    def matcher(self) -> Matcher:
        """The source of masks. The stream follows it, also through `rollback` and `reset`."""
        return self._matcher

    @property
    def mode(self) -> Mode:
        """What the model is writing. Between two parts it is `TEXT`, and after a call `TOOL_ARGS`."""
        return self._follower.reader().state.mode

    @property
    def finish_reason(self) -> str | None:
        """None until the stop token; then `length` if the budget shaped the turn, `tool_calls` or `stop`."""
        if not self._matcher.is_finished:
            return None
        if self._matcher.budget_was_binding:
            return "length"
        return "tool_calls" if self._follower.reader().calls else "stop"

    def push(self, token_id: int) -> list[dict[str, Any]]:
        """Accepts a token and returns the new deltas. Raises `ValueError` if it is not allowed."""
        self._follower.follow_rollbacks()
        if not self._matcher.accept_token(token_id):
            raise ValueError(f"token {token_id} is not allowed here; sample under stream.matcher's mask")
        return self.deltas()

    def deltas(self) -> list[dict[str, Any]]:
        """The deltas that have not been returned yet, for tokens given straight to `matcher`."""
        return self._follower.take_deltas()

    def chunks(self, deltas: Iterable[dict[str, Any]] = (), *, model: str = "") -> list[dict[str, Any]]:
        """`deltas`, as `push` gave them, and any not returned yet, as OpenAI's whole chunks.

        The turn's first chunk has the `role`, and its last has the `finish_reason`.
        """
        writer = self._writer = self._writer or CompletionWriter(model)
        writer.model = model
        chunks = writer.chunks(())
        for delta in (*deltas, *self.deltas()):
            chunks += writer.chunks([delta])
        reason = self.finish_reason
        if reason and not self._has_sent_finish:
            chunks += writer.finish(reason)
        self._has_sent_finish = reason is not None
        return chunks

    def message(self) -> dict[str, Any]:
        """The assistant message so far: `role`, `content`, `reasoning` and `tool_calls`."""
        return self._follower.reader().message()

    def force_tool(self, name: str | None = None) -> None:
        """Narrows the next masks so that a call comes next: any call, or one to `name`.

        Raises `ValueError`, and changes nothing, where such a call cannot come next.
        """
        if name is not None and name not in self._description.names:
            raise ValueError(f"there is no tool {quote(name)}")
        state = self._follower.reader().state
        if state.in_arguments:
            raise ValueError("the arguments of a call are being written; force a tool once they end")
        if name is None and state.mode is Mode.TOOL_NAME:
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
        label, offset = self._follower.marks[-1] if self._follower.marks else (Label.FRAME, 0)
        if label == Label.NAME:
            guided._require([spelling[len(self._follower.output) - offset :]])
        elif (opening := guided._path_to_mark([Label.NAME], avoiding, certain=False)) is not None:
            guided._require([*opening, spelling])
        others = [Label.FIRST_TOOL + other for other in range(len(description.names)) if other != index]
        return guided._path_to_mark([Label.FIRST_TOOL + index], [*avoiding, *others])


def has_open_call(stream: ChatStream) -> bool:
    """Whether the last call of the stream's message still lacks some of its arguments."""
    return stream._follower.reader().state.in_arguments


def accept_forced(matcher: Matcher, token: int) -> bool:
    """`accept_token` for a server that overrules masks, as vLLM does when a thinking budget runs out.

    That may happen inside a character, which is then completed first, in an accept call of its own.
    """
    if matcher.accept_token(token):
        return True
    for ending in _CHARACTER_ENDINGS:
        trial = matcher.fork()
        if trial.accept_bytes(ending) and trial.accept_token(token):
            return matcher.accept_bytes(ending) and matcher.accept_token(token)
    return False


def push_forced(stream: ChatStream, token: int) -> list[dict[str, Any]]:
    """`stream.push` for the same tokens as `accept_forced`. The broken character is left out."""
    try:
        return stream.push(token)
    except ValueError:
        state = stream._follower.reader().state
        if not accept_forced(stream.matcher, token):
            raise
        state.undecoded = b""  # Without its start, the reader ignores the ending too.
        return stream.deltas()
