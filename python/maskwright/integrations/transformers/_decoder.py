"""One sequence's forward passes through a model, with its cache."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Sequence
from typing import Any

import torch

# What a model calls its cache depends on its architecture and on the version of transformers.
_CACHE_NAMES = ("cache", "past_key_values", "cache_params")


class Decoder:
    """Collects tokens, and runs the model over all new ones at once when logits are needed."""

    def __init__(self, model: Any, prompt: Sequence[int]) -> None:
        if not prompt:
            raise ValueError("the prompt is empty")
        self.forward_passes = 0
        self._model = model
        self._arguments: dict[str, Any] = {"use_cache": True}
        self._can_skip_logits = "logits_to_keep" in inspect.signature(model.forward).parameters
        self._ids_name = "input_ids"
        self._tokens = list(prompt)
        self._cached = 0
        self._logits = torch.empty(0)
        if model.config.is_encoder_decoder:
            with torch.inference_mode():
                self._arguments["encoder_outputs"] = model.get_encoder()(input_ids=self._tensor(prompt))
            config = model.generation_config
            start = config.decoder_start_token_id
            self._ids_name = "decoder_input_ids"
            self._tokens = [config.bos_token_id if start is None else start]
            if config.forced_bos_token_id is not None:
                self._tokens.append(config.forced_bos_token_id)

    @property
    def room(self) -> int | None:
        """How many more tokens the model's context holds, if it states a limit."""
        limit = getattr(self._model.config.get_text_config(decoder=True), "max_position_embeddings", None)
        return limit - len(self._tokens) if isinstance(limit, int) and limit > 0 else None

    def append(self, token: int) -> None:
        self._tokens.append(token)

    def next_logits(self) -> torch.Tensor:
        """The logits of the token that comes next. The caller must not write to them."""
        if self._cached < len(self._tokens):
            self.extend((), keep=1)
        return self._logits

    def extend(self, tokens: Sequence[int], *, keep: int) -> torch.Tensor:
        """Appends `tokens` and returns the logits that follow each of the last `keep` tokens."""
        self._tokens += tokens
        if not any(name in self._arguments for name in _CACHE_NAMES):
            logits = self._forward(self._tokens, keep)
        elif getattr(self._model, "_is_stateful", False):
            # Recurrent layers can only continue from their cache one token at a time.
            logits = torch.cat([self._forward([token], 1) for token in self._tokens[self._cached :]])
        else:
            logits = self._forward(self._tokens[self._cached :], keep)
        self._cached, self._logits = len(self._tokens), logits[-1]
        return logits[-keep:]

    def fork(self) -> Decoder:
        other = copy.copy(self)
        other._tokens = list(self._tokens)
        with torch.inference_mode():
            other._arguments = copy.deepcopy(self._arguments)
        return other

    def _forward(self, tokens: Sequence[int], keep: int) -> torch.Tensor:
        arguments = {self._ids_name: self._tensor(tokens), **self._arguments}
        if self._can_skip_logits:
            arguments["logits_to_keep"] = keep
        with torch.inference_mode():
            output = self._model(**arguments)
        self.forward_passes += 1
        self._arguments.update((name, cache) for name, cache in output.items() if name in _CACHE_NAMES)
        logits: torch.Tensor = output.logits[0, -keep:].float()
        return logits

    def _tensor(self, tokens: Sequence[int]) -> torch.Tensor:
        return torch.tensor([list(tokens)], device=self._model.device)
