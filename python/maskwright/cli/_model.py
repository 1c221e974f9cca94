"""Loads the model that a command runs. torch is imported only here, once the input is known good."""

from __future__ import annotations

import sys
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from maskwright import CompiledGrammar, Grammar

from ._arguments import DEFAULT_MODEL
from ._inputs import read_file

if TYPE_CHECKING:
    from maskwright.integrations.transformers import Generation


def progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


class Session:
    """A model with its tokenizer, a prompt, and the grammar compiled for them."""

    def __init__(self, arguments: Namespace, grammar: Grammar, *, will_generate: bool) -> None:
        self._arguments = arguments
        text = read_file("-") if arguments.prompt == "-" else arguments.prompt or ""
        self.prompt: Any = text
        if arguments.system is not None:
            self.prompt = [{"role": "system", "content": arguments.system}, {"role": "user", "content": text}]
        name = arguments.model or DEFAULT_MODEL
        if sys.stderr.isatty():
            progress("Starting torch and transformers ...")

        # This import goes first: it says what to install if the others would fail.
        from maskwright.integrations.transformers._constraints import masker_for  # noqa: I001

        import torch
        import transformers

        device = arguments.device or ("cuda" if torch.cuda.is_available() else "cpu")
        try:
            torch.empty(0, device=device)
        except (RuntimeError, AssertionError) as error:
            raise ValueError(f"--device {device}: {_first_line(error)}") from None
        logging: Any = transformers.logging
        logging.set_verbosity_error()
        if not sys.stderr.isatty():
            logging.disable_progress_bar()

        config = _load(transformers.AutoConfig, name)
        self.tokenizer = _load(transformers.AutoTokenizer, name)
        # A grammar or a budget that cannot work is reported before any weights are fetched.
        self.compiled: CompiledGrammar = masker_for(self.tokenizer).compile(grammar)
        if will_generate:
            self.compiled.matcher(max_tokens=arguments.max_tokens)

        progress(f"Loading {name} ..." if Path(name).exists() else f"Loading {name} (downloaded once) ...")
        kind = "AutoModelForSeq2SeqLM" if config.is_encoder_decoder else "AutoModelForCausalLM"
        # Most CPUs are several times slower in the half precision that weights are stored in.
        dtype = torch.float32 if device == "cpu" else "auto"
        self.model = _load(getattr(transformers, kind), name, dtype=dtype).to(device)

    def generate(self) -> Generation:
        from maskwright.integrations.transformers import generate

        return generate(
            self.model,
            self.tokenizer,
            self.prompt,
            self.compiled,
            stream=True,
            max_tokens=self._arguments.max_tokens,
            temperature=self._arguments.temperature,
            seed=self._arguments.seed,
        )


def _load(auto_class: Any, name: str, **options: Any) -> Any:
    try:
        return auto_class.from_pretrained(name, trust_remote_code=False, **options)
    except Exception as error:  # The hub's client, safetensors and transformers each raise their own.
        raise ValueError(
            f"cannot load the model {name}; give a folder or a name on the Hugging Face hub "
            f"({_first_line(error)})"
        ) from None


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:300]
