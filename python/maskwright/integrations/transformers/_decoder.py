"""The forward passes of a batch of sequences through a model, with its cache."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Sequence
from typing import Any

import torch
from transformers import DynamicCache
from transformers.modeling_outputs import BaseModelOutput

from ._few_tokens import quicker_products

# What a model calls its cache depends on its architecture and on the version of transformers.
_CACHE_NAMES = ("cache", "past_key_values", "cache_params")
# Layers whose cache has an entry for each token, so that the newest ones can be taken back.
_ATTENTION_LAYERS = {"full_attention", "sliding_attention", "chunked_attention"}
# A prefix of this many tokens is worth the extra pass that reads it once for a whole batch.
_SHORTEST_SHARED_PREFIX = 16


def context_length(model: Any) -> int | None:
    """How many tokens the model's decoder holds, if it states a limit."""
    limit = getattr(model.config.get_text_config(decoder=True), "max_position_embeddings", None)
    return limit if isinstance(limit, int) and limit > 0 else None


def decoder_start(model: Any, prompt: Sequence[int]) -> list[int]:
    """What the model's decoder reads before the output."""
    if not prompt:
        raise ValueError("the prompt is empty")
    if not model.config.is_encoder_decoder:
        return list(prompt)
    config = model.generation_config
    start = config.bos_token_id if config.decoder_start_token_id is None else config.decoder_start_token_id
    return [start] if config.forced_bos_token_id is None else [start, config.forced_bos_token_id]


def can_batch(model: Any) -> bool:
    """Padding would enter the state of a recurrent layer, so such a model takes one prompt at a time."""
    layers = getattr(model.config.get_text_config(decoder=True), "layer_types", None) or ()
    parameters = inspect.signature(type(_unwrapped(model)).forward).parameters
    has_cache = "cache" in parameters or "past_key_values" in parameters
    return has_cache and not getattr(model, "_is_stateful", False) and set(layers) <= _ATTENTION_LAYERS


def _unwrapped(model: Any) -> Any:
    """The model inside a wrapper of PEFT or `torch.compile`, whose own signature says nothing."""
    model = getattr(model, "_orig_mod", model)
    return model.get_base_model() if hasattr(model, "get_base_model") else model


class Decoder:
    """Runs the model over each row's new tokens and a draft, and takes back what was drafted in vain.

    A pass is a rectangle, with a row's tokens at its right end. Padding and rejected tokens stay in
    the cache as holes that the attention mask hides, unless every row has them at its end.
    """

    def __init__(self, model: Any, prompts: Sequence[Sequence[int]]) -> None:
        self._model = model
        self._parameters = inspect.signature(type(_unwrapped(model)).forward).parameters
        self._arguments: dict[str, Any] = {"use_cache": True}
        #: For each row, the tokens that are in the cache, and those that the next pass starts with.
        self._read: list[list[int]] = [[] for _ in prompts]
        self._unread = [decoder_start(model, prompt) for prompt in prompts]
        self._drafts: Sequence[Sequence[int]] = []
        #: Which of the cache's columns hold a token, for each row.
        self._mask = torch.zeros((len(prompts), 0), dtype=torch.long)
        self._can_undo = can_batch(model)

        config = model.config.get_text_config(decoder=True)
        layers = getattr(config, "layer_types", None)
        window = getattr(config, "sliding_window", None) or getattr(config, "attention_chunk_size", None)
        has_window = set(layers) != {"full_attention"} if layers else bool(window)
        if model.config.is_encoder_decoder:
            ids, mask = _padded(prompts, left=False)
            ids, mask = ids.to(model.device), mask.to(model.device)
            with torch.inference_mode():
                encoded = model.get_encoder()(input_ids=ids, attention_mask=mask)
            self._arguments.update(encoder_outputs=encoded, attention_mask=mask)
        elif has_window and self._can_undo:
            # The model's own cache forgets what leaves the window, and then cannot take a token back.
            self._arguments["cache" if "cache" in self._parameters else "past_key_values"] = DynamicCache()
        # A hole would take up a place in a window, and shift positions that the model counts itself.
        self._allows_holes = (
            "position_ids" in self._parameters and not has_window and not model.config.is_encoder_decoder
        )

    @property
    def room(self) -> int | None:
        """How many more tokens the model's context holds for the first row, if it states a limit."""
        limit = context_length(self._model)
        return None if limit is None else limit - len(self._read[0]) - len(self._unread[0])

    @property
    def takes_drafts(self) -> bool:
        return self._can_undo and (self._allows_holes or len(self._read) == 1)

    def run(self, drafts: Sequence[Sequence[int]]) -> list[torch.Tensor]:
        """For each row, the logits of its next token, and then those after each token of its draft.

        Where holes are not allowed, all rows read equally many tokens; one that has more unread
        tokens than that gets no logits yet.
        """
        is_first = self._mask.shape[1] == 0
        if is_first and self._allows_holes and len(self._read) > 1:
            self._read_shared_prefix()
        is_aligned = is_first and not self._model.config.is_encoder_decoder
        most = None if self._allows_holes or is_aligned else min(map(len, self._unread))
        fed = [[*unread[:most], *draft] for unread, draft in zip(self._unread, drafts, strict=True)]
        logits = self._forward(fed, keep=1 + max(map(len, drafts)))
        self._drafts = drafts
        self._unread = [unread[most:] if most else [] for unread in self._unread]
        return [
            rows[:0] if unread else rows[-1 - len(draft) :]
            for rows, draft, unread in zip(logits, drafts, self._unread, strict=True)
        ]

    def append(self, tokens: Sequence[Sequence[int] | None]) -> None:
        """Gives each row the tokens that really follow, in place of its draft. A `None` ends its row."""
        drafts = self._drafts or [()] * len(tokens)
        for row, (written, draft) in enumerate(zip(tokens, drafts, strict=True)):
            # The last token is always read anew, since its logits are needed.
            kept = _shared_length([draft, (written or ())[:-1]])
            if wasted := len(draft) - kept:
                self._mask[row, -wasted:] = 0
                del self._read[row][-wasted:]
            self._unread[row] += (written or ())[kept:]
        self._drafts = []
        rows = [row for row, written in enumerate(tokens) if written is not None]
        if rows and len(rows) < len(tokens):
            self._select(rows)
        if rows and (empty := int(self._mask.any(dim=0).flip(0).cumsum(0).eq(0).sum())):
            self._mask = self._mask[:, :-empty]
            with torch.inference_mode():
                self._cache().crop(-empty)

    def fork(self) -> Decoder:
        other = copy.copy(self)
        other._read, other._unread = copy.deepcopy((self._read, self._unread))
        with torch.inference_mode():
            other._arguments = copy.deepcopy(self._arguments)
        other._mask = self._mask.clone()
        return other

    def _cache(self) -> Any:
        return next((self._arguments[name] for name in _CACHE_NAMES if name in self._arguments), None)

    def _read_shared_prefix(self) -> None:
        """Reads the instructions that all prompts start with once, and copies them to each row."""
        prompts = self._unread
        length = _shared_length([prompt[:-1] for prompt in prompts])
        if length >= _SHORTEST_SHARED_PREFIX:
            self._read, self._mask = [[]], self._mask[:1]
            self._forward([prompts[0][:length]], keep=1)
            self._select([0] * len(prompts))
            self._unread = [prompt[length:] for prompt in prompts]

    def _select(self, rows: list[int]) -> None:
        self._read = [list(self._read[row]) for row in rows]
        self._unread = [self._unread[row] for row in rows]
        self._mask = self._mask[rows]
        with torch.inference_mode():
            self._cache().reorder_cache(torch.tensor(rows, device=self._model.device))
            if encoded := self._arguments.get("encoder_outputs"):
                self._arguments["encoder_outputs"] = BaseModelOutput(encoded.last_hidden_state[rows])
                self._arguments["attention_mask"] = self._arguments["attention_mask"][rows]

    def _forward(self, tokens: list[list[int]], keep: int) -> torch.Tensor:
        """Adds `tokens` to the rows, and returns the logits after the last `keep` columns."""
        if self._cache() is None and self._read[0]:
            # This model keeps no cache, so it reads everything again.
            tokens, self._read, self._mask = [self._read[0] + tokens[0]], [[]], self._mask[:, :0]
        elif not self._can_undo and self._read[0] and len(tokens[0]) > 1:
            # Recurrent layers can only continue from their cache one token at a time.
            return torch.cat([self._forward([[token]], 1) for token in tokens[0]], dim=1)[:, -keep:]
        ids, mask = _padded(tokens, left=True)
        self._mask = torch.cat([self._mask, mask], dim=1)
        inputs = {"decoder_input_ids" if self._model.config.is_encoder_decoder else "input_ids": ids}
        if not self._mask.all():
            inputs["attention_mask"] = self._mask
            if "position_ids" in self._parameters:
                inputs["position_ids"] = (self._mask.cumsum(dim=1) - 1).clamp(min=0)[:, -ids.shape[1] :]
        arguments = {name: tensor.to(self._model.device) for name, tensor in inputs.items()} | self._arguments
        if "logits_to_keep" in self._parameters:
            arguments["logits_to_keep"] = keep
        with torch.inference_mode(), quicker_products(self._model, ids.numel()):
            output = self._model(**arguments)
        for name in _CACHE_NAMES:
            if output.get(name) is not None:
                self._arguments = {k: v for k, v in self._arguments.items() if k not in _CACHE_NAMES}
                self._arguments[name] = output[name]
                break
        for read, new in zip(self._read, tokens, strict=True):
            read += new
        logits: torch.Tensor = output.logits[:, -keep:].float()
        return logits


def _shared_length(rows: Sequence[Sequence[int]]) -> int:
    columns = enumerate(zip(*rows, strict=False))
    return next((index for index, column in columns if len(set(column)) > 1), min(map(len, rows)))


def _padded(rows: Sequence[Sequence[int]], *, left: bool) -> tuple[torch.Tensor, torch.Tensor]:
    """The rows as a rectangle of ids, and its attention mask. Any id will do as padding."""
    width = max(map(len, rows))
    ids, mask = torch.zeros((2, len(rows), width), dtype=torch.long)
    for index, row in enumerate(rows):
        columns = slice(width - len(row), width) if left else slice(len(row))
        ids[index, columns], mask[index, columns] = torch.tensor(row), 1
    return ids, mask
