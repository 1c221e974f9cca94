"""Forward passes through a transformers model, with its cache."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from transformers import DynamicCache

from maskwright.generation._host import Logits

from ._cuda import in_main_memory, without_cudnn_attention
from ._few_tokens import quicker_products

# What a model calls its cache depends on its architecture.
_CACHE_NAMES = ("cache", "past_key_values", "cache_params")
# Layers whose cache has an entry for each token, so that the newest ones can be taken back.
_ATTENTION_LAYERS = {"full_attention", "sliding_attention", "chunked_attention"}
# Logits are computed for whole columns. If rows want them further apart than this, a pass is split in two.
_WIDEST_SPREAD = 16


class Architecture:
    """What decides how a model can be run."""

    def __init__(self, model: Any) -> None:
        self.model, self.config = model, model.config.get_text_config(decoder=True)
        # The signature of a wrapper from PEFT or `torch.compile` says nothing.
        inner = getattr(model, "_orig_mod", model)
        inner = inner.get_base_model() if hasattr(inner, "get_base_model") else inner
        self.parameters = inspect.signature(type(inner).forward).parameters
        self.cache_name = next((name for name in _CACHE_NAMES[:2] if name in self.parameters), None)
        layers = set(getattr(self.config, "layer_types", None) or ())
        is_recurrent = getattr(model, "_is_stateful", False) or not layers <= _ATTENTION_LAYERS
        self.can_rewind = self.cache_name is not None and not is_recurrent
        self.is_encoder_decoder = model.config.is_encoder_decoder
        self.takes_positions = "position_ids" in self.parameters and not self.is_encoder_decoder
        # A model that counts positions itself would count the padding.
        self.batches = self.can_rewind and self.takes_positions

        rope = getattr(self.config, "rope_parameters", None) or {}
        trained = rope.get("original_max_position_embeddings")
        #: In a sequence longer than this, every token has other rope factors.
        self.rope_switch: int | None = trained if rope.get("rope_type") == "longrope" else None
        limit = getattr(self.config, "max_position_embeddings", None)
        self.context_length = limit if isinstance(limit, int) and limit > 0 else None
        if self.context_length and rope.get("rope_type") == "yarn":
            self.context_length = max(
                self.context_length, int((trained or self.context_length) * (rope.get("factor") or 1))
            )
        #: Beyond this many columns, Llama 4 scales attention by the column, in which padding counts.
        is_scaled = getattr(self.config, "attn_temperature_tuning", False)
        self.widest_batch = self.config.floor_scale - 1 if is_scaled else None


class ModelCache:
    """Rows are padded on the left, and never have a gap, which would take up a place in a sliding window.

    So a pass puts each row's tokens first and its padding last, where causal attention cannot see it. The
    next pass moves the rows until they all end in the same column again.
    """

    def __init__(self, architecture: Architecture, prompt: Sequence[int]) -> None:
        self._architecture, self._model = architecture, architecture.model
        self.can_rewind = architecture.can_rewind
        self._read: list[list[int]] = [[]]
        #: For each row, its row in the model's cache and the column there at which it starts.
        self._places = [(0, 0)]
        self._shape = (1, 0)
        self._is_long = False
        self._cache: dict[str, Any] = {}
        self._arguments: dict[str, Any] = {"use_cache": True}
        if architecture.is_encoder_decoder:
            with torch.inference_mode():
                ids = torch.tensor([prompt], device=self._model.device)
                self._arguments["encoder_outputs"] = self._model.get_encoder()(input_ids=ids)

    def rewind(self, rows: Sequence[int], lengths: Sequence[int]) -> None:
        self._places = [self._places[row] for row in rows]
        self._read = [self._read[row] for row in rows]
        self._read = [read[:length] for read, length in zip(self._read, lengths, strict=True)]

    @torch.inference_mode()
    def forward(self, tokens: Sequence[Sequence[int]], keep: Sequence[int]) -> Sequence[Logits]:
        firsts = [len(new) - count for new, count in zip(tokens, keep, strict=True)]
        switch, length = self._architecture.rope_switch, len(self._read[0])
        if switch is not None and len(tokens) == 1 and length + firsts[0] < switch < length + len(tokens[0]):
            cut = switch - length
            [before] = self._pass([tokens[0][:cut]], [cut - firsts[0]])
            return [np.concatenate([before, *self._pass([tokens[0][cut:]], [len(tokens[0]) - cut])])]
        if not self.can_rewind and self._cache and len(tokens[0]) > 1:
            # Recurrent layers can only continue from their cache one token at a time.
            return [np.concatenate([self._pass([[token]], [1])[0] for token in tokens[0]])[-keep[0] :]]
        if max(firsts) - min(firsts) > _WIDEST_SPREAD:
            self._pass([new[:first] for new, first in zip(tokens, firsts, strict=True)], [0] * len(tokens))
            tokens = [new[first:] for new, first in zip(tokens, firsts, strict=True)]
        return self._pass(tokens, keep)

    def _pass(self, tokens: Sequence[Sequence[int]], keep: Sequence[int]) -> Sequence[Logits]:
        architecture = self._architecture
        if not self._cache or not any(self._read) or self._switches_rope(tokens, keep):
            tokens = [[*read, *new] for read, new in zip(self._read, tokens, strict=True)]
            self._read, self._cache = [[] for _ in tokens], {}
            self._switches_rope(tokens, keep)
            if self.can_rewind and not architecture.is_encoder_decoder:
                # The model's own cache forgets what leaves a window, and then cannot take a token back.
                self._cache = {str(architecture.cache_name): DynamicCache()}
        elif self.can_rewind:
            self._align()

        lengths, counts = torch.tensor([[len(it) for it in self._read], [len(it) for it in tokens]])
        old, new = int(lengths.max()), int(counts.max())
        if len(tokens) > 1 and old + new > (architecture.widest_batch or old + new):
            raise NotImplementedError("this model cannot pad sequences of this length")
        ids = torch.tensor([[*row, *[0] * (new - len(row))] for row in tokens])
        inputs = {"decoder_input_ids" if architecture.is_encoder_decoder else "input_ids": ids}
        if int(lengths.min()) < old:
            inputs["attention_mask"] = (torch.arange(old + new) >= old - lengths[:, None]).long()
        if architecture.takes_positions:
            # Always given, since Qwen-VL would otherwise add the offsets that its last picture left behind.
            last = (counts[:, None] - 1).clamp(min=0)
            inputs["position_ids"] = lengths[:, None] + torch.arange(new).minimum(last)
        arguments = {name: it.to(self._model.device) for name, it in inputs.items()} | self._arguments
        if "logits_to_keep" in architecture.parameters:
            wanted = (len(row) - count for row, count in zip(tokens, keep, strict=True) if count)
            arguments["logits_to_keep"] = new - min(wanted, default=new - 1)
        with quicker_products(self._model, ids.numel()), without_cudnn_attention(self._model.device):
            output = self._model(**arguments, **self._cache)

        # A model that returns no cache reads everything again in each pass.
        name = next((name for name in _CACHE_NAMES if output.get(name) is not None), None)
        self._cache = {name: output[name]} if name else {}
        self._places = [(row, old - len(read)) for row, read in enumerate(self._read)]
        self._read = [[*read, *row] for read, row in zip(self._read, tokens, strict=True)]
        self._shape = len(tokens), old + new
        ends = (counts + output.logits.shape[1] - new).tolist()
        rows = zip(output.logits, ends, keep, strict=True)
        return in_main_memory([logits[end - count : end].float() for logits, end, count in rows])

    def _switches_rope(self, tokens: Sequence[Sequence[int]], keep: Sequence[int]) -> bool:
        """Whether the cache has other rope factors than this pass needs, which has one set for all rows."""
        if (switch := self._architecture.rope_switch) is None:
            return False
        ends = [len(read) + len(new) for read, new in zip(self._read, tokens, strict=True)]
        is_long = max(ends) > switch
        if is_long and any(end - count < switch for end, count in zip(ends, keep, strict=True) if count):
            raise NotImplementedError(
                "these sequences are on both sides of the model's switch of rope factors"
            )
        was_long, self._is_long = self._is_long, is_long
        return was_long != is_long

    def _align(self) -> None:
        """Makes the model's cache hold just our rows, all ending in its last column."""
        [cache] = self._cache.values()
        rows, ends = zip(
            *((row, start + len(it)) for (row, start), it in zip(self._places, self._read, strict=True)),
            strict=True,
        )
        height, columns = self._shape
        width = max(map(len, self._read))
        if rows == tuple(range(height)) and set(ends) == {width}:
            cache.crop(width - columns)
            return
        # Padding may hold any entry of its row, since the attention mask hides it.
        taken = (torch.tensor(ends)[:, None] - width + torch.arange(width)).clamp(min=0)
        indices: dict[Any, torch.Tensor] = {}
        for layer in cache.layers:
            for name in ("keys", "values") if layer.is_initialized else ():
                states = getattr(layer, name)
                heads, size = states.shape[1], states.shape[3]
                if (key := (heads, states.device)) not in indices:
                    starts = (torch.tensor(rows)[:, None] * heads + torch.arange(heads)) * columns
                    indices[key] = (starts[:, :, None] + taken[:, None, :]).flatten().to(states.device)
                moved = states.reshape(-1, size).index_select(0, indices[key])
                setattr(layer, name, moved.view(len(rows), heads, width, size))
