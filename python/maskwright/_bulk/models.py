"""From a model's name to its `generate`, on any back end. A library is imported only when it is used."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from maskwright import Grammar
from maskwright.generation import Generation, _run
from maskwright.generation._host import Host
from maskwright.generation._hub_tokenizer import HubTokenizer
from maskwright.generation._options import Options
from maskwright.generation._task import Task

#: Of the small models in docs/performance.md, it gives the most right answers.
DEFAULT_MODEL = "ibm-granite/granite-4.0-350m"
BACKENDS = ("transformers", "llama-cpp", "mlx", "vllm")
#: llama.cpp allocates a whole context at once, which at a model's full length can be many gigabytes.
GGUF_CONTEXT = 16_384


class Loaded(NamedTuple):
    """A back end's two functions, bound to a model. One that runs in our own loop also has a host."""

    generate: Callable[..., Generation]
    generate_many: Callable[..., Iterator[Any]]
    host: Host | None = None


@dataclass(frozen=True)
class Model:
    """Which model, and what runs it. It holds no key, so it may be printed or sent to a worker."""

    name: str | None = None
    backend: str | None = None
    server: str | None = None
    device: str | None = None
    context: int | None = None

    def __post_init__(self) -> None:
        if self.backend not in (None, *BACKENDS):
            raise ValueError(f"backend must be one of {', '.join(BACKENDS)}, not {self.backend!r}")
        if self.server and (self.backend or self.device or self.context):
            raise ValueError("a server chooses its own backend, device and context")
        if self.server and not self.server.startswith(("http://", "https://")):
            raise ValueError("the server must be a URL, such as http://localhost:8000/v1")

    def resolved_name(self) -> str:
        if self.name or not self.server:
            return self.name or DEFAULT_MODEL
        from maskwright.integrations.openai import only_model

        return only_model(_client(self.server))

    def load(
        self, grammar: Grammar, options: Mapping[str, Any], report: Callable[[str], None] = print
    ) -> Loaded:
        """`grammar` and `options` are only checked, where that can save a download."""
        name = self.resolved_name()
        if self.server:
            from maskwright.integrations import openai

            given = _client(self.server), name
            return Loaded(partial(openai.generate, *given), partial(openai.generate_many, *given))
        backend = self.backend or ("llama-cpp" if name.lower().endswith(".gguf") else "transformers")
        if backend == "transformers":
            host = _transformers(name, self.device, grammar, Options.read(options), report)
        else:
            report(f"Loading {name} ...")
            if backend == "vllm":
                return _vllm(name, self.context)
            host = _mlx(name) if backend == "mlx" else _llama_cpp(name, self.device, self.context)
        return Loaded(
            lambda prompt, grammar, **given: _run.generate(host, prompt, grammar, Options.read(given)),
            lambda prompts, grammar, **given: _run.generate_many(host, prompts, grammar, Options.read(given)),
            host,
        )


def _client(url: str) -> Any:
    # Here and below, our integration is imported first: it says what to install if its library is missing.
    import maskwright.integrations.openai  # noqa: F401, I001

    from openai import OpenAI

    return OpenAI(base_url=url, api_key=os.environ.get("OPENAI_API_KEY") or "none", max_retries=5)


def _vllm(name: str, context: int | None) -> Loaded:
    os.environ["MASKWRIGHT_VLLM"] = "1"
    # By default, vLLM logs among our results, and reports its use to its makers.
    os.environ.setdefault("VLLM_LOGGING_STREAM", "ext://sys.stderr")
    os.environ.setdefault("VLLM_NO_USAGE_STATS", "1")
    from maskwright.integrations import vllm  # noqa: I001

    from vllm import LLM

    llm = LLM(name, max_model_len=context)
    return Loaded(partial(vllm.generate, llm), partial(vllm.generate_many, llm))


def _mlx(name: str) -> Host:
    from maskwright.integrations.mlx_lm._generate import host_for  # noqa: I001

    import mlx_lm

    return host_for(*mlx_lm.load(name)[:2])


def _llama_cpp(name: str, device: str | None, context: int | None) -> Host:
    from maskwright.integrations.llama_cpp._generate import host_for  # noqa: I001

    from llama_cpp import Llama

    path = str(Path(name).expanduser())
    if context is None:
        metadata = Llama(path, vocab_only=True, verbose=False).metadata
        trained = metadata.get(f"{metadata['general.architecture']}.context_length", GGUF_CONTEXT)
        context = min(int(trained), GGUF_CONTEXT)
    return host_for(Llama(path, n_ctx=context, n_gpu_layers=0 if device == "cpu" else -1, verbose=False))


def _transformers(
    name: str, device: str | None, grammar: Grammar, options: Options, report: Callable[[str], None]
) -> Host:
    if sys.stderr.isatty():
        report("Starting torch and transformers ...")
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

    report(f"Loading {name} ..." if Path(name).exists() else f"Loading {name} (downloaded once) ...")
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
