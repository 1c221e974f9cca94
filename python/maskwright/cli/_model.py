"""Loads the model that a command runs. torch is imported only here, once the input is known good."""

from __future__ import annotations

import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from maskwright import CompiledGrammar, Grammar
from maskwright._grammar import tools_grammar

from ._arguments import DEFAULT_MODEL

if TYPE_CHECKING:
    from maskwright.integrations.transformers import Generation


def progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


class Session:
    """A model with its tokenizer, and the grammar compiled for them."""

    def __init__(self, arguments: Namespace, grammar: Grammar, *, will_generate: bool) -> None:
        self._arguments = arguments
        if grammar._tools and arguments.format is None:
            # It was written in hermes to check the tools early. Without a format, it gets the model's own.
            grammar = tools_grammar(grammar._tools.request, None)
        self._grammar = grammar
        name = arguments.model or DEFAULT_MODEL
        if sys.stderr.isatty():
            progress("Starting torch and transformers ...")

        # This import goes first: it says what to install if the others would fail.
        from maskwright.integrations.transformers._constraints import compile_constraint, masker_for  # noqa: I001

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
        self.compiled: CompiledGrammar = compile_constraint(
            grammar, masker_for(self.tokenizer), self.tokenizer
        )
        if will_generate:
            self.compiled.matcher(max_tokens=arguments.max_tokens)

        progress(f"Loading {name} ..." if Path(name).exists() else f"Loading {name} (downloaded once) ...")
        kind = "AutoModelForSeq2SeqLM" if config.is_encoder_decoder else "AutoModelForCausalLM"
        # Most CPUs are several times slower in the half precision that weights are stored in.
        dtype = torch.float32 if device == "cpu" else "auto"
        self.model = _load(getattr(transformers, kind), name, dtype=dtype).to(device)

    def generate(self, prompt: Any) -> Generation:
        from maskwright.integrations.transformers import generate

        return generate(self.model, self.tokenizer, prompt, self._grammar, stream=True, **self._options())

    def generate_many(self, prompts: Iterable[Any]) -> Iterator[Generation | Exception]:
        from maskwright.integrations.transformers import generate_many

        options = self._options("batch_size")
        return generate_many(self.model, self.tokenizer, prompts, self._grammar, stream=True, **options)

    def logits(self, prompt: Any, tokens: list[int]) -> Any:
        """What the model predicts before each token of an answer, from one pass over all of it."""
        from maskwright.integrations.transformers._decoder import Decoder
        from maskwright.integrations.transformers._task import Task

        options: dict[str, Any] = self._options() | {"max_tokens": None}
        decoder = Decoder(
            self.model, [Task(self.model, self.tokenizer, self._grammar, **options).prompt_ids(prompt)]
        )
        if decoder.room is not None and len(tokens) > decoder.room:
            raise ValueError(
                f"the text has {len(tokens)} tokens, and the model's context holds {decoder.room}"
            )
        return decoder.run([tokens[:-1]])[0]

    def _options(self, *more: str) -> dict[str, Any]:
        names = (
            "max_tokens",
            "temperature",
            "seed",
            "show_schema",
            "all_fields",
            "think",
            "force_tokens",
            *more,
        )
        given = {name: getattr(self._arguments, name, None) for name in names}
        return {"all_fields": True} | {name: value for name, value in given.items() if value is not None}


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
