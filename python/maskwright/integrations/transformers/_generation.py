"""`Generation`: an output as its caller sees it."""

from __future__ import annotations

import json
from collections import deque
from collections.abc import Iterator
from typing import Any

from maskwright import CompiledGrammar

from ._batch import Batch
from ._fields import FieldConfidence, argument_fields, json_fields, whole_text
from ._output import Output
from ._sampling import Sampler


class Generation(Iterator[Any]):
    """An output in progress, from `generate(..., stream=True)`.

    Iterating runs the model. It yields pieces of the answer in whole characters or, for a
    `Grammar.tools` grammar, OpenAI `delta` objects.
    """

    def __init__(
        self,
        compiled: CompiledGrammar,
        decoder: Batch,
        sampler: Sampler,
        max_tokens: int | None,
        **options: Any,
    ) -> None:
        self._output, self._batch = Output(compiled, sampler, max_tokens, **options), decoder
        decoder.add(self._output)

    def __next__(self) -> Any:
        output = self._output
        while not output.pieces:
            if output.is_over:
                raise output.error or StopIteration
            self._batch.step()
        return output.pieces.popleft()

    @property
    def text(self) -> str:
        """The answer so far, with the names of special tokens but without the stop token."""
        return "".join(step.text for step in self._output.steps)

    @property
    def token_ids(self) -> list[int]:
        """The answer's tokens so far, the stop token included."""
        return [step.token for step in self._output.steps]

    @property
    def prompt_token_ids(self) -> list[int]:
        """The prompt as the model reads it."""
        return list(self._output.prompt)

    @property
    def reasoning(self) -> str | None:
        """What the model has written before its answer, with `think` or in a tool format's block."""
        thought, chat = self._output.thought, self._output.chat
        return thought.text if thought else chat.message()["reasoning"] if chat else None

    @property
    def fields(self) -> dict[str, FieldConfidence]:
        """How sure the model was of each finished value, by JSON pointer. Plain text is one value, `""`."""
        output = self._output
        if output.chat:
            return argument_fields(output.steps)
        if output.compiled.grammar._is_json:
            return json_fields(output.steps, output.matcher.is_finished)
        return whole_text(output.steps) if output.matcher.is_finished else {}

    @property
    def forward_passes(self) -> int:
        """How often the model has run for this output."""
        return self._output.forward_passes

    @property
    def finish_reason(self) -> str | None:
        """`"stop"`, `"tool_calls"`, `"length"` if the budget shaped the output, or `None` until the end."""
        output = self._output
        if output.chat:
            return output.chat.finish_reason
        if not output.matcher.is_finished:
            return None
        return "length" if output.matcher.budget_was_binding else "stop"

    def result(self) -> Any:
        """Finishes the output if need be, and returns what `generate` returns without `stream`."""
        deque(self, maxlen=0)
        if self._output.chat:
            return self._output.chat.message()
        schema = self._output.compiled.grammar._schema
        if schema is None:
            return self.text
        if isinstance(schema, str):
            return json.loads(self.text)
        from pydantic import TypeAdapter

        return (schema if isinstance(schema, TypeAdapter) else TypeAdapter(schema)).validate_json(self.text)

    def _run_passes(self) -> None:
        """Raises only if a pass does, and leaves the pieces for whoever iterates."""
        while not self._output.is_over:
            self._batch.step()

    def _move_to(self, batch: Batch) -> None:
        self._batch = batch
        batch.add(self._output)
