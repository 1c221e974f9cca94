"""Models with random weights: quick to run, and valid only if the masks make them so."""

import functools
import math
from typing import Any

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers


def tiny_llama(vocabulary_size: int = 49_152, seed: int = 0, **config: Any) -> Any:
    """Its defaults fit SmolLM2's tokenizer."""
    torch.manual_seed(seed)
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    ids = {"bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 2}
    settings = sizes | ids | {"vocab_size": vocabulary_size, "initializer_range": 0.5} | config
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(**settings)).eval()


def tiny_t5() -> Any:
    """Fits t5-small's tokenizer."""
    torch.manual_seed(0)
    config = transformers.T5Config(
        vocab_size=32_128, d_model=16, d_kv=8, d_ff=32, num_layers=1, num_heads=2, decoder_start_token_id=0
    )
    return transformers.T5ForConditionalGeneration(config).eval()


@functools.cache
def byte_tokenizer() -> Any:
    """259 tokens: three special ones, and the bytes."""
    pieces = ["<pad>", "<s>", "</s>", *sorted(pre_tokenizers.ByteLevel.alphabet())]
    backend = Tokenizer(models.BPE({piece: index for index, piece in enumerate(pieces)}, []))
    backend.pre_tokenizer, backend.decoder = (
        pre_tokenizers.ByteLevel(add_prefix_space=False),
        decoders.ByteLevel(),
    )
    names = {"pad_token": "<pad>", "bos_token": "<s>", "eos_token": "</s>"}
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend, **names)


def scripted(tokenizer: Any, prompt: list[int], script: list[int]) -> Any:
    """A model that wants to write `script` after `prompt`, and then to stop. It takes one row at a time."""
    model, cached = tiny_llama(len(tokenizer)), []

    def prefer(_: Any, __: Any, named: Any, output: Any) -> None:
        cache = output.get("cache") or output["past_key_values"]
        cached[cache.get_seq_length() - named["input_ids"].shape[1] :] = named["input_ids"][0].tolist()
        for back in range(output.logits.shape[1]):
            wanted = script[max(len(cached) - back - len(prompt), 0) :] or [tokenizer.eos_token_id]
            output.logits[0, -1 - back, wanted[0]] = 1e4

    model.register_forward_hook(prefer, with_kwargs=True)
    model.has_read = cached
    return model


def replying(tokenizer: Any, replies: dict[str, str | dict[str, float]]) -> Any:
    """A model that goes on with the reply whose cue stands last in what it has read, for as long as it can.

    Pushed off that reply, it wants to stop. It takes one row at a time. In place of a reply there may be
    the probability of each next token.
    """
    model, cached = tiny_llama(len(tokenizer)), []

    def wanted(read: str) -> dict[int, float]:
        cue = max(replies, key=lambda it: (read.rfind(it), len(it)))
        reply, written = replies[cue], read.rpartition(cue)[2]
        if isinstance(reply, dict):
            return {tokenizer.encode(text)[0]: share for text, share in reply.items()}
        rest = reply[len(written) :] if reply.startswith(written) else ""
        return {tokenizer.encode(rest)[0] if rest else tokenizer.eos_token_id: 1.0}

    def prefer(_: Any, __: Any, named: Any, output: Any) -> None:
        cache = output.get("cache") or output["past_key_values"]
        cached[cache.get_seq_length() - named["input_ids"].shape[1] :] = named["input_ids"][0].tolist()
        for back in range(output.logits.shape[1]):
            for token, share in wanted(tokenizer.decode(cached[: len(cached) - back])).items():
                output.logits[0, -1 - back, token] = 50 + math.log(share)

    model.register_forward_hook(prefer, with_kwargs=True)
    return model
