"""Tiny random models in each library that `generate` runs on, with that library's own decoding loop."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from types import ModuleType

import numpy as np
import pytest

CONTEXT = 512
# The logits are wider than SmolLM2's tokenizer, as many models' are.
_SIZES = {"vocab_size": 49_152 + 64, "hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2}
_SIZES |= {"num_attention_heads": 2, "num_key_value_heads": 1, "max_position_embeddings": CONTEXT}


@dataclass
class Library:
    module: ModuleType
    #: What the module's functions take first.
    model: tuple
    #: From token ids and a function of the logits, which may change them, to the library's greedy tokens.
    own_loop: Callable
    can_rewind: bool = True

    def __getattr__(self, name):
        return partial(getattr(self.module, name), *self.model)


def in_transformers(tokenizer):
    import torch
    from transformers import LlamaConfig, LlamaForCausalLM

    from maskwright.integrations import transformers

    torch.manual_seed(0)
    model = LlamaForCausalLM(LlamaConfig(**_SIZES, initializer_range=0.5, eos_token_id=2)).eval()

    def own_loop(prompt, process, count):
        processors = [lambda _, scores: torch.from_numpy(process(scores[0].numpy().copy()))[None]]
        ids = model.generate(torch.tensor([prompt]), logits_processor=processors, max_new_tokens=count)
        return ids[0, len(prompt) :].tolist()

    return Library(transformers, (model, tokenizer), own_loop)


def in_llama_cpp(folder, architecture="llama", **options):
    from support.gguf_models import MISSING, write_random_model

    library = pytest.importorskip("llama_cpp", reason=MISSING)
    from maskwright.integrations import llama_cpp

    write_random_model(path := folder / "random.gguf", architecture)
    # Random weights magnify the rounding of a cache in half precision.
    options |= {"type_k": library.GGML_TYPE_F32, "type_v": library.GGML_TYPE_F32}
    llm = library.Llama(str(path), n_ctx=CONTEXT, n_threads=1, n_threads_batch=1, verbose=False, **options)

    def own_loop(prompt, process, count):
        llm.reset()
        tokens = llm.generate(prompt, temp=0, logits_processor=[lambda _, scores: process(scores.copy())])
        return list(itertools.islice(tokens, count))

    return Library(llama_cpp, (llm,), own_loop, can_rewind=architecture != "mamba")


def in_mlx(tokenizer, architecture="llama"):
    library, mx = pytest.importorskip("mlx_lm"), pytest.importorskip("mlx.core")
    from mlx.utils import tree_map
    from mlx_lm.generate import generate_step

    from maskwright.integrations import mlx_lm

    module = pytest.importorskip(f"mlx_lm.models.{architecture}")
    config = _SIZES | {"model_type": architecture, "rms_norm_eps": 1e-5, "tie_word_embeddings": False}
    config |= {
        "llama": {},
        "gemma3_text": {"head_dim": 8, "sliding_window": 8, "sliding_window_pattern": 2},
        "mamba": {"state_size": 4, "conv_kernel": 4, "use_bias": False, "use_conv_bias": True}
        | {"time_step_rank": 4},
    }[architecture]
    mx.random.seed(0)
    model = module.Model(module.ModelArgs.from_dict(config))
    model.update(tree_map(lambda weights: 0.5 * mx.random.normal(weights.shape), model.parameters()))

    def own_loop(prompt, process, count):
        processors = [lambda _, logits: mx.array(process(np.array(logits[0])))[None]]
        steps = generate_step(mx.array(prompt), model, logits_processors=processors, max_tokens=count)
        return [token for token, _ in steps]

    wrapper = library.tokenizer_utils.TokenizerWrapper(tokenizer)
    return Library(mlx_lm, (model, wrapper), own_loop, can_rewind=architecture != "mamba")
