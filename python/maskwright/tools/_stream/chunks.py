"""Writes a turn's deltas in the shapes of OpenAI's Chat Completions API."""

from __future__ import annotations

import secrets
import time
from collections.abc import Iterable, Sequence
from typing import Any

from maskwright.tools._stream.deltas import Delta, join_deltas

Json = dict[str, Any]


class CompletionWriter:
    """One completion, as `chunks` and then `finish`, or as a `whole`.

    `include_usage` is that of `stream_options`, and `logprobs` are lists of `logprob_entry`.
    """

    def __init__(self, model: str, *, include_usage: bool = False) -> None:
        self.model, self._include_usage = model, include_usage
        self._id, self._created = f"chatcmpl-{secrets.token_hex(12)}", int(time.time())
        self._has_sent_role = False

    def chunks(self, deltas: Iterable[Delta], logprobs: Sequence[Json] = ()) -> list[Json]:
        """One chunk for these, if they say anything. On the first call, the role's comes before it."""
        chunks = [] if self._has_sent_role else [self._chunk({"role": "assistant"})]
        self._has_sent_role = True
        if (delta := join_deltas(deltas)) or logprobs:
            chunks.append(self._chunk(delta, logprobs))
        return chunks

    def finish(self, reason: str, prompt_tokens: int = 0, completion_tokens: int = 0) -> list[Json]:
        chunks = [*self.chunks(()), self._chunk({}, reason=reason)]
        if self._include_usage:
            chunks.append({**chunks[-1], "choices": [], "usage": _usage(prompt_tokens, completion_tokens)})
        return chunks

    def whole(
        self,
        deltas: Iterable[Delta],
        logprobs: Sequence[Json],
        reason: str,
        prompt_tokens: int,
        completion_tokens: int,
    ) -> Json:
        message: Json = {"role": "assistant", "content": None, **join_deltas(deltas)}
        for call in message.get("tool_calls", ()):
            del call["index"]
            call.setdefault("type", "custom")
        completion = self._wrap("chat.completion", {"message": message}, logprobs, reason)
        return completion | {"usage": _usage(prompt_tokens, completion_tokens)}

    def _chunk(self, delta: Delta, logprobs: Sequence[Json] = (), reason: str | None = None) -> Json:
        chunk = self._wrap("chat.completion.chunk", {"delta": delta}, logprobs, reason)
        return chunk | {"usage": None} if self._include_usage else chunk

    def _wrap(self, kind: str, body: Json, logprobs: Sequence[Json], reason: str | None) -> Json:
        listed = {"content": list(logprobs), "refusal": None} if logprobs else None
        choices = [{"index": 0, **body, "logprobs": listed, "finish_reason": reason}]
        return {
            "id": self._id,
            "object": kind,
            "created": self._created,
            "model": self.model,
            "choices": choices,
        }


def logprob_entry(token: bytes, logprob: float, alternatives: Iterable[tuple[bytes, float]] = ()) -> Json:
    def entry(token: bytes, logprob: float) -> Json:
        return {"token": token.decode(errors="replace"), "logprob": float(logprob), "bytes": list(token)}

    return entry(token, logprob) | {"top_logprobs": [entry(*other) for other in alternatives]}


def _usage(prompt: int, completion: int) -> Json:
    return {"prompt_tokens": prompt, "completion_tokens": completion, "total_tokens": prompt + completion}
