"""Loads the model that a command runs. Its library is imported only here, once the input is known good."""

from __future__ import annotations

import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

from maskwright import Grammar
from maskwright.generation._host import Host
from maskwright.generation._hub_tokenizer import HubTokenizer
from maskwright.generation._options import Options
from maskwright.generation._task import Task

from ._terminal import progress

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
#: llama.cpp allocates a whole context at once, which at a model's full length can be many gigabytes.
GGUF_CONTEXT = 16_384


def load_host(name: str, arguments: Namespace, grammar: Grammar, options: Options) -> Host:
    if name.lower().endswith(".gguf"):
        return _llama_cpp(name, arguments.device, arguments.context)
    return _transformers(name, arguments.device, grammar, options)


def _llama_cpp(name: str, device: str | None, context: int | None) -> Host:
    # This import goes first: it says what to install if the other would fail.
    from maskwright.integrations.llama_cpp._generate import host_for  # noqa: I001

    from llama_cpp import Llama

    progress(f"Loading {name} ...")
    path = str(Path(name).expanduser())
    if context is None:
        metadata = Llama(path, vocab_only=True, verbose=False).metadata
        trained = metadata.get(f"{metadata['general.architecture']}.context_length", GGUF_CONTEXT)
        context = min(int(trained), GGUF_CONTEXT)
    return host_for(Llama(path, n_ctx=context, n_gpu_layers=0 if device == "cpu" else -1, verbose=False))


def _transformers(name: str, device: str | None, grammar: Grammar, options: Options) -> Host:
    if sys.stderr.isatty():
        progress("Starting torch and transformers ...")
    # This import goes first: it says what to install if the others would fail.
    from maskwright.integrations.transformers._generate import host_for  # noqa: I001

    import torch
    import transformers

    device = device or ("cuda" if torch.cuda.is_available() else "cpu")
    try:
        torch.empty(0, device=device)
    except (RuntimeError, AssertionError) as error:
        raise ValueError(f"--device {device}: {_first_line(error)}") from None
    logging: Any = transformers.logging
    logging.set_verbosity_error()
    if not sys.stderr.isatty():
        logging.disable_progress_bar()

    config, tokenizer = _load(transformers.AutoConfig, name), _load(transformers.AutoTokenizer, name)
    # A grammar, an example or a budget that cannot work is reported before any weights are fetched.
    no_cache: Any = None
    Task(Host(tokenizer=HubTokenizer(tokenizer), open_cache=no_cache, context_length=None), grammar, options)

    progress(f"Loading {name} ..." if Path(name).exists() else f"Loading {name} (downloaded once) ...")
    kind = "AutoModelForSeq2SeqLM" if config.is_encoder_decoder else "AutoModelForCausalLM"
    # Most CPUs are several times slower in the half precision that weights are stored in.
    dtype = torch.float32 if device == "cpu" else "auto"
    return host_for(_load(getattr(transformers, kind), name, dtype=dtype).to(device), tokenizer)


def _load(auto_class: Any, name: str, **options: Any) -> Any:
    try:
        return auto_class.from_pretrained(name, trust_remote_code=False, **options)
    except Exception as error:  # The hub's client, safetensors and transformers each raise their own.
        raise ValueError(
            f"cannot load the model {name}; give a folder, a GGUF file or a name on the Hugging Face hub "
            f"({_first_line(error)})"
        ) from None


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:300]
