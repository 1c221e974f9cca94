"""SmolLM2 as a GGUF file, with its real weights or with a few random ones."""

import json
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import hf_hub_download

MISSING = "put the folder that support/install_llama_cpp prints on PYTHONPATH"
gguf = pytest.importorskip("gguf", reason=MISSING)

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"


def write_random_model(path):
    width, size = 32, _read("config.json")["vocab_size"]
    matrices = ["attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"]
    shapes = {"token_embd": (size, width), "output": (size, width), "output_norm": (width,)}
    shapes |= {f"blk.0.{name}": (width, width) for name in matrices}
    shapes |= {f"blk.0.{name}": (width,) for name in ("attn_norm", "ffn_norm")}
    generator = np.random.default_rng(0)
    tensors = {f"{name}.weight": generator.standard_normal(it, np.float32) for name, it in shapes.items()}
    sizes = dict.fromkeys(("num_hidden_layers", "num_attention_heads", "num_key_value_heads"), 1)
    _write(path, _read("config.json") | sizes | {"hidden_size": width, "intermediate_size": width}, tensors)


def write_real_model(path, name=SMOLLM2):
    from safetensors import deserialize

    config, tensors = _read("config.json", name), {}
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for key, stored in deserialize(Path(hf_hub_download(name, "model.safetensors")).read_bytes()):
        assert stored["dtype"] == "BF16"
        bits = np.frombuffer(stored["data"], np.uint16).astype(np.uint32) << 16
        tensor = bits.view(np.float32).reshape(stored["shape"])
        if count := heads.get(key.split(".")[-2]):
            # llama.cpp rotates neighbouring dimensions together, and transformers the halves of a head.
            tensor = tensor.reshape(count, 2, -1, tensor.shape[1]).swapaxes(1, 2).reshape(tensor.shape)
        tensor = tensor.astype(np.float16) if tensor.ndim == 2 else tensor
        tensors[names.get_name(key, try_suffixes=[".weight"])] = tensor
    _write(path, config, tensors)


def _read(file, name=SMOLLM2):
    return json.loads(Path(hf_hub_download(name, file)).read_text(encoding="utf-8"))


def _write(path, config, tensors):
    tokenizer = _read("tokenizer.json")
    tokens = sorted(tokenizer["model"]["vocab"], key=tokenizer["model"]["vocab"].get)
    control = {token["id"] for token in tokenizer["added_tokens"]}
    kinds = [gguf.TokenType.CONTROL if i in control else gguf.TokenType.NORMAL for i in range(len(tokens))]
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(kinds)
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in tokenizer["model"]["merges"]])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_chat_template(_read("tokenizer_config.json")["chat_template"])
    for name, tensor in tensors.items():
        writer.add_tensor(name, tensor)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
