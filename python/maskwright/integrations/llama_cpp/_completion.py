"""One turn, sampled by `Llama.generate` under a chat stream's masks, in OpenAI's shapes.

The text comes from the stream, since `create_completion` drops special tokens and those over 32 bytes.
"""

from __future__ import annotations

import secrets
import time
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from maskwright import ChatStream, allocate_bitmask

from .._serving.deltas import Delta, StopStrings, join_deltas
from ._processor import mask_scores, only
from ._vocabulary import masker_for

if TYPE_CHECKING:
    from llama_cpp import Llama
    from numpy.typing import NDArray

_PASSED_ON = (
    *("top_k", "top_p", "min_p", "typical_p", "tfs_z", "mirostat_mode", "mirostat_tau", "mirostat_eta"),
    *("repeat_penalty", "frequency_penalty", "presence_penalty"),
)


class Completion:
    def __init__(
        self,
        llama: Llama,
        prompt: list[int],
        stream: ChatStream,
        max_tokens: int,
        *,
        model: str | None = None,
        temperature: float = 0.2,
        seed: int | None = None,
        stop: str | Iterable[str] | None = None,
        logit_bias: Mapping[Any, float] | None = None,
        logits_processor: Iterable[Any] | None = None,
        logprobs: bool | None = None,
        top_logprobs: int | None = None,
        **sampling: Any,
    ) -> None:
        self._llama, self._prompt, self._stream, self._max_tokens = llama, prompt, stream, max_tokens
        self._vocabulary = masker_for(llama).vocabulary
        self._sampling = {name: sampling[name] for name in _PASSED_ON if sampling.get(name) is not None}
        self._sampling["temp"] = temperature
        self._seed = secrets.randbits(31) if seed is None else seed
        self._stop_strings, self._processors = StopStrings(stop), list(logits_processor or ())
        self._bias = {int(token): float(bias) for token, bias in (logit_bias or {}).items()}
        for token in self._bias:
            if not 0 <= token < self._vocabulary.size:
                raise ValueError(f"logit_bias names the token {token}, which this model lacks")
        self._alternatives = (top_logprobs or 0) if logprobs else None
        self._bitmask = allocate_bitmask(1, self._vocabulary.size)
        self._envelope = {
            "id": f"chatcmpl-{secrets.token_hex(12)}",
            "created": int(time.time()),
            "model": model or llama.model_path,
        }
        self._length = 0
        # What the sampler's callback leaves for the loop.
        self._scores = np.empty(0, np.float32)
        self._error: BaseException | None = None

    def chunks(self) -> Iterator[dict[str, Any]]:
        def chunk(delta: Delta, logprobs: list[Any], reason: str | None = None) -> dict[str, Any]:
            choice = {"index": 0, "delta": delta, "logprobs": _listed(logprobs), "finish_reason": reason}
            return {**self._envelope, "object": "chat.completion.chunk", "choices": [choice]}

        yield chunk({"role": "assistant"}, [])
        for deltas, logprobs in self._steps():
            if deltas or logprobs:
                yield chunk(join_deltas(deltas), logprobs)
        yield chunk({}, [], self._finish_reason())

    def whole(self) -> dict[str, Any]:
        steps = list(self._steps())
        message: Delta = {"role": "assistant", "content": None}
        joined = message | join_deltas(delta for deltas, _ in steps for delta in deltas)
        for call in joined.get("tool_calls") or ():
            del call["index"]
            call.setdefault("type", "custom")
        logprobs = _listed([entry for _, entries in steps for entry in entries])
        choice = {"index": 0, "message": joined, "logprobs": logprobs, "finish_reason": self._finish_reason()}
        given, written = len(self._prompt), self._length
        usage = {"prompt_tokens": given, "completion_tokens": written, "total_tokens": given + written}
        return {**self._envelope, "object": "chat.completion", "choices": [choice], "usage": usage}

    def _finish_reason(self) -> str:
        return "stop" if self._stop_strings.was_found else self._stream.finish_reason or "length"

    def _steps(self) -> Iterator[tuple[list[Delta], list[Any]]]:
        """Each token's deltas, and its entry of `logprobs` if those were asked for."""
        self._llama.set_seed(self._seed)
        for token in self._llama.generate(self._prompt, logits_processor=[self._mask], **self._sampling):
            if self._error is not None:
                raise self._error
            self._length += 1
            deltas, is_stop = self._stream.push(token), self._stream.matcher.is_finished
            is_last = is_stop or self._length == self._max_tokens
            logprobs = [] if is_stop or self._alternatives is None else [self._logprob(token)]
            yield self._stop_strings.apply(deltas, is_last=is_last), logprobs
            if is_last or self._stop_strings.was_found:
                return

    def _mask(self, tokens: NDArray[Any], scores: NDArray[np.float32]) -> NDArray[np.float32]:
        """llama.cpp calls this, and would swallow its exceptions."""
        try:
            self._scores, scores = np.array(scores), np.array(scores)
            for processor in self._processors:
                scores = processor(tokens, scores)
            for token, bias in self._bias.items():
                scores[token] += bias
            return mask_scores(self._stream.matcher, self._bitmask, scores)
        except BaseException as error:
            self._error = error
            return only(self._vocabulary.stop_token_ids, self._scores)

    def _logprob(self, token: int) -> dict[str, Any]:
        """The model's own, from before any mask or bias."""
        logprobs = self._scores - np.logaddexp.reduce(self._scores, dtype=np.float64)

        def entry(token: int) -> dict[str, Any]:
            data = self._vocabulary.token_bytes(token)
            return {
                "token": data.decode(errors="replace"),
                "logprob": float(logprobs[token]),
                "bytes": [*data],
            }

        likeliest = np.argsort(-logprobs)[: self._alternatives] if self._alternatives else ()
        return entry(token) | {"top_logprobs": list(map(entry, likeliest))}


def _listed(logprobs: list[Any]) -> dict[str, Any] | None:
    return {"content": logprobs, "refusal": None} if logprobs else None
