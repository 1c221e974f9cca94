"""SmolLM2 as a GGUF file, with its real weights or with a few random ones."""

import json
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import hf_hub_download

MISSING = "put the folder that support/install_llama_cpp prints on PYTHONPATH"
gguf = pytest.importorskip("gguf", reason=MISSING)

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"


def write_random_model(path, architecture="llama"):
    """`architecture` may also be "gemma2", which has a sliding window, or "mamba", which is recurrent."""
    width, size = 32, _read("config.json")["vocab_size"]
    depth = 2 if architecture == "gemma2" else 1  # Only every other layer has the window.
    if architecture == "mamba":
        layer = {"attn_norm.weight": (width,), "ssm_in.weight": (4 * width, width)}
        layer |= {"ssm_conv1d.weight": (2 * width, 4), "ssm_x.weight": (12, 2 * width)}
        layer |= {"ssm_dt.weight": (2 * width, 4), "ssm_out.weight": (width, 2 * width)}
        layer |= dict.fromkeys(("ssm_conv1d.bias", "ssm_dt.bias", "ssm_d"), (2 * width,))
        layer["ssm_a"] = (2 * width, 4)
    else:
        matrices = ["attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"]
        norms = ["attn_norm", "ffn_norm"] + ["post_attention_norm", "post_ffw_norm"] * (
            architecture == "gemma2"
        )
        layer = {f"{name}.weight": (width, width) for name in matrices}
        layer |= {f"{name}.weight": (width,) for name in norms}
    shapes = {"token_embd.weight": (size, width), "output_norm.weight": (width,)}
    shapes |= {} if architecture == "gemma2" else {"output.weight": (size, width)}
    shapes |= {f"blk.{n}.{name}": shape for n in range(depth) for name, shape in layer.items()}
    generator = np.random.default_rng(0)
    tensors = {name: generator.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    if architecture == "mamba":
        tensors["blk.0.ssm_a"] = -abs(tensors["blk.0.ssm_a"])
    elif architecture == "gemma2":
        tensors["token_embd.weight"] /= 8  # It is the output matrix too, and would repeat each token.
    sizes = {"num_hidden_layers": depth, "num_attention_heads": 1, "num_key_value_heads": 1}
    config = _read("config.json") | sizes | {"hidden_size": width, "intermediate_size": width}
    _write(path, config, tensors, architecture)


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


def _write(path, config, tensors, architecture="llama"):
    tokenizer = _read("tokenizer.json")
    tokens = sorted(tokenizer["model"]["vocab"], key=tokenizer["model"]["vocab"].get)
    control = {token["id"] for token in tokenizer["added_tokens"]}
    kinds = [gguf.TokenType.CONTROL if i in control else gguf.TokenType.NORMAL for i in range(len(tokens))]
    writer = gguf.GGUFWriter(path, architecture)
    if architecture == "gemma2":
        writer.add_sliding_window(8)
        writer.add_attn_logit_softcapping(50)
        writer.add_final_logit_softcapping(30)
    elif architecture == "mamba":
        writer.add_ssm_conv_kernel(4)
        writer.add_ssm_inner_size(2 * config["hidden_size"])
        writer.add_ssm_state_size(4)
        writer.add_ssm_time_step_rank(4)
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
