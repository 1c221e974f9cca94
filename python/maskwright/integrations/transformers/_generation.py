"""`generate`: a prompt and a constraint in, a finished value out."""

from __future__ import annotations

import codecs
import json
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal, TypeVar, overload

import numpy as np

from maskwright import ChatStream, CompiledGrammar, allocate_bitmask, apply_bitmask

from ._constraints import compile_constraint, masker_for
from ._decoder import Decoder
from ._prompts import Prompt, prompt_ids
from ._sampling import Sampler

T = TypeVar("T")


class Generation(Iterator[Any]):
    """An output in progress, from `generate(..., stream=True)`.

    Iterating runs the model. It yields pieces of text in whole characters or, for a
    `Grammar.tools` grammar, OpenAI `delta` objects.
    """

    def __init__(
        self, compiled: CompiledGrammar, decoder: Decoder, sampler: Sampler, max_tokens: int | None
    ) -> None:
        #: The tokens so far, the stop token included.
        self.token_ids: list[int] = []
        self._compiled, self._decoder, self._sampler = compiled, decoder, sampler
        is_chat = compiled.grammar._tools is not None
        self._chat = ChatStream(compiled, max_tokens=max_tokens) if is_chat else None
        self._matcher = self._chat.matcher if self._chat else compiled.matcher(max_tokens=max_tokens)
        self._bitmask = allocate_bitmask(1, compiled.vocabulary.size)
        self._utf8 = codecs.getincrementaldecoder("utf-8")("replace")
        self._text: list[str] = []
        self._unread: deque[Any] = deque()

    def __next__(self) -> Any:
        while not self._unread:
            if self._matcher.is_finished:
                raise StopIteration
            for token in self._matcher.forced_tokens() or [self._pick()]:
                self._accept(token)
        return self._unread.popleft()

    @property
    def text(self) -> str:
        """The output so far, with the names of special tokens but without the stop token."""
        return "".join(self._text)

    @property
    def forward_passes(self) -> int:
        """How often the model has run. Forced tokens share a pass with the token before them."""
        return self._decoder.forward_passes

    @property
    def finish_reason(self) -> str | None:
        """`"stop"`, `"tool_calls"`, `"length"` if the budget shaped the output, or `None` until the end."""
        if self._chat:
            return self._chat.finish_reason
        if not self._matcher.is_finished:
            return None
        return "length" if self._matcher.budget_was_binding else "stop"

    def result(self) -> Any:
        """Finishes the output if need be, and returns what `generate` returns without `stream`."""
        deque(self, maxlen=0)
        if self._chat:
            return self._chat.message()
        schema = self._compiled.grammar._schema
        if schema is None:
            return self.text
        if isinstance(schema, str):
            return json.loads(self.text)
        from pydantic import TypeAdapter

        return (schema if isinstance(schema, TypeAdapter) else TypeAdapter(schema)).validate_json(self.text)

    def _pick(self) -> int:
        self._matcher.fill_bitmask(self._bitmask)
        if (only := self._only_choice()) is not None:
            return only
        logits = self._decoder.next_logits().clone()
        apply_bitmask(logits, self._bitmask)
        return self._sampler(logits)

    def _only_choice(self) -> int | None:
        """The next token, if the model has no say: one token is allowed, or only stop tokens are."""
        stop = self._compiled.vocabulary.stop_token_ids
        row = self._bitmask[0]
        if np.count_nonzero(row) > len(stop):
            return None
        allowed = [
            32 * word + bit
            for word in np.flatnonzero(row).tolist()
            for bit in range(32)
            if int(row[word]) >> bit & 1
        ]
        # In a chat format, which stop token ends the output can say whether it was a call.
        is_settled = len(allowed) == 1 or (not self._chat and set(allowed) <= set(stop))
        return allowed[0] if is_settled else None

    def _accept(self, token: int) -> None:
        if self._chat:
            self._unread += self._chat.push(token)
        elif not self._matcher.accept_token(token):
            raise RuntimeError(f"token {token} was in the mask but was not accepted")
        self.token_ids.append(token)
        self._decoder.append(token)
        ended = self._matcher.is_finished
        piece = self._utf8.decode(b"" if ended else self._compiled.vocabulary.token_bytes(token), ended)
        self._text.append(piece)
        if piece and not self._chat:
            self._unread.append(piece)


@overload
def generate(
    model: Any, tokenizer: Any, prompt: Prompt, constraint: Any, *, stream: Literal[True], **options: Any
) -> Generation: ...
@overload
def generate(model: Any, tokenizer: Any, prompt: Prompt, constraint: type[T], **options: Any) -> T: ...
@overload
def generate(model: Any, tokenizer: Any, prompt: Prompt, constraint: Any, **options: Any) -> Any: ...
def generate(  # type: ignore[misc]
    model: Any,
    tokenizer: Any,
    prompt: Prompt,
    constraint: Any,
    *,
    max_tokens: int | None = 256,
    stream: bool = False,
    temperature: float = 0.0,
    top_k: int | None = None,
    top_p: float | None = None,
    seed: int | None = None,
    stop_token_ids: int | Iterable[int] | None = None,
    template_options: Mapping[str, Any] | None = None,
) -> Any:
    """Has `model` answer `prompt` with a complete output that satisfies `constraint`.

    `prompt` is a user's message or a list of chat messages, which go through the chat template with
    `template_options`, or a list of token ids, which do not. The result is an instance for a Python
    type, parsed JSON for a schema, the assistant's message for `Grammar.tools`, and otherwise text.
    With `stream`, it is a `Generation` to iterate over.

    The output and its stop token fit in `max_tokens` and in the model's context; `ValueError` says
    so at once if they cannot. Decoding is greedy unless `temperature` is above 0.
    """
    sampler = Sampler(temperature, top_k, top_p, seed)
    # The text is parsed before anyone sees it, so free whitespace would only cost passes and budget.
    masker = masker_for(tokenizer, stop_token_ids, model)
    compiled = compile_constraint(constraint, masker, tokenizer, template_options, whitespace="standard")
    decoder = start_decoder(model, tokenizer, prompt, compiled, template_options)
    room = decoder.room
    if room is not None and (max_tokens is None or max_tokens > room):
        try:
            compiled.matcher(max_tokens=room)
        except ValueError as error:
            raise ValueError(f"the prompt leaves too little of the model's context: {error}") from None
        max_tokens = room
    generation = Generation(compiled, decoder, sampler, max_tokens)
    return generation if stream else generation.result()


def start_decoder(
    model: Any,
    tokenizer: Any,
    prompt: Prompt,
    compiled: CompiledGrammar,
    template_options: Mapping[str, Any] | None = None,
) -> Decoder:
    return Decoder(model, prompt_ids(tokenizer, prompt, compiled.grammar._tools, template_options))
