"""One turn of a chat: the shared decoding loop, with the library's samplers, its seed and its cache."""

from __future__ import annotations

import contextlib
import ctypes
import random
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from maskwright.generation._batch import Batch
from maskwright.generation._decoder import Decoder
from maskwright.generation._host import Logits
from maskwright.generation._output import Output
from maskwright.generation._sampling import likeliest, log_total
from maskwright.generation._task import Task
from maskwright.tools._adapters import CompletionWriter, Delta, StopStrings, logprob_entry

if TYPE_CHECKING:
    from llama_cpp import Llama

_SAMPLER_SETTINGS = (
    *("temp", "top_k", "top_p", "min_p", "typical_p", "mirostat_mode", "mirostat_tau", "mirostat_eta"),
    *("repeat_penalty", "frequency_penalty", "presence_penalty"),
)
# llama.cpp's `llama_token_data`.
_CANDIDATE = np.dtype([("id", np.int32), ("logit", np.float32), ("p", np.float32)])


class Completion:
    def __init__(
        self,
        llama: Llama,
        task: Task,
        messages: Any,
        steers: bool,
        *,
        model: str | None = None,
        max_tokens: int | None = None,
        temperature: float | None = None,
        seed: int | None = None,
        stop: str | Iterable[str] | None = None,
        stream_options: Mapping[str, Any] | None = None,
        logit_bias: Mapping[Any, float] | None = None,
        logits_processor: Iterable[Any] | None = None,
        logprobs: bool | None = None,
        top_logprobs: int | None = None,
        **settings: Any,
    ) -> None:
        answer, compiled = task.prepare(messages)
        if max_tokens is not None and max_tokens > 0:
            answer.max_tokens = min(max_tokens, answer.max_tokens or max_tokens)
        self._llama, self._host, self._vocabulary = llama, task.host, compiled.vocabulary
        self._stop_strings, self._processors = StopStrings(stop), list(logits_processor or ())
        self._bias = {int(token): float(bias) for token, bias in (logit_bias or {}).items()}
        for token in self._bias:
            if not 0 <= token < self._vocabulary.size:
                raise ValueError(f"logit_bias names the token {token}, which this model lacks")
        self._alternatives = max(top_logprobs or 0, 0) if logprobs else None
        #: OpenAI's entries, by the place of their token.
        self._logprobs: dict[int, list[Any]] = {}
        include_usage = bool((stream_options or {}).get("include_usage"))
        self._writer = CompletionWriter(model or llama.model_path, include_usage=include_usage)

        self._load_cached_state(answer.prompt)
        # As in the library, a request without a seed gets the next in a series that starts at the model's.
        llama.set_seed(random.Random(llama._seed).randint(0, 2**32) if seed is None else seed)
        settings["temp"] = temperature
        given = {name: settings[name] for name in _SAMPLER_SETTINGS if settings.get(name) is not None}
        self._sampler, self._accepted, self._length = llama._init_sampler(**given), 0, 0
        self._output = Output(
            answer, compiled, self._sample, draft_tokens=task.options.draft_tokens, steers=steers
        )

    def chunks(self) -> Iterator[dict[str, Any]]:
        for deltas, logprobs in self._steps():
            yield from self._writer.chunks(deltas, logprobs)
        yield from self._writer.finish(*self._outcome())

    def whole(self) -> dict[str, Any]:
        steps = list(self._steps())
        deltas = [delta for deltas, _ in steps for delta in deltas]
        return self._writer.whole(deltas, [it for _, entries in steps for it in entries], *self._outcome())

    def _outcome(self) -> tuple[str, int, int]:
        answer = self._output.answer
        reason = "stop" if self._stop_strings.was_found else answer.finish_reason
        return str(reason), len(answer.prompt), self._length

    def _steps(self) -> Iterator[tuple[list[Delta], list[Any]]]:
        """Each token's deltas, and its entry of `logprobs` if those were asked for."""
        output, answer = self._output, self._output.answer
        batch = Batch(Decoder(self._host), [output])
        while not self._stop_strings.was_found:
            if self._length < len(answer.steps):
                deltas, logprobs = answer.steps[self._length].deltas, self._logprobs.pop(self._length, [])
                self._length += 1
                is_last = output.is_over and self._length == len(answer.steps)
                yield self._stop_strings.apply(deltas, is_last=is_last), logprobs
            elif answer.error:
                raise answer.error
            elif output.is_over:
                break
            else:
                batch.step()
        if self._llama.cache:
            self._llama.cache[output.prompt + output.written] = self._llama.save_state()

    def _load_cached_state(self, prompt: list[int]) -> None:
        """Takes a state from the `Llama`'s cache, if it has more of the prompt than the present one."""
        llama = self._llama
        with contextlib.suppress(KeyError):
            if llama.cache:
                state = llama.cache[prompt]
                theirs = llama.longest_token_prefix(state.input_ids[: state.n_tokens].tolist(), prompt)
                if theirs > llama.longest_token_prefix(llama._input_ids.tolist(), prompt):
                    llama.load_state(state)

    def _sample(self, masked: Logits) -> int:
        """The caller's processors and bias come first. llama.cpp's samplers then see only allowed tokens."""
        import llama_cpp

        output = self._output
        # A token that was picked may yet be refused by the budget, so penalties count it only now.
        for token in output.written[self._accepted :]:
            llama_cpp.llama_sampler_accept(self._sampler.sampler, token)
        self._accepted = len(output.written)

        scores = output.logits.copy()
        for processor in self._processors:
            scores = np.asarray(processor(np.array(output.prompt + output.written, np.intc), scores))
        for token, bias in self._bias.items():
            scores[token] += bias
        allowed = np.flatnonzero((masked > -np.inf) & (scores > -np.inf))
        if not len(allowed):
            raise ValueError("a processor or a bias has forbidden every token that the grammar allows")
        candidates = np.zeros(len(allowed), _CANDIDATE)
        candidates["id"], candidates["logit"] = allowed, scores[allowed]
        data = candidates.ctypes.data_as(llama_cpp.llama_token_data_p)
        array = llama_cpp.llama_token_data_array(data, len(allowed), -1, False)
        llama_cpp.llama_sampler_apply(self._sampler.sampler, ctypes.byref(array))
        token = int(array.data[array.selected].id)

        if self._alternatives is not None:
            is_stop = token in self._vocabulary.stop_token_ids
            self._logprobs[self._accepted] = [] if is_stop else [self._logprob(token, self._alternatives)]
        return token

    def _logprob(self, token: int, alternatives: int) -> dict[str, Any]:
        """The model's own, from before any mask or bias."""
        logprobs, spell = self._output.logits - log_total(self._output.logits), self._vocabulary.token_bytes
        others = likeliest(logprobs, alternatives).tolist() if alternatives else ()
        return logprob_entry(spell(token), logprobs[token], [(spell(it), logprobs[it]) for it in others])
