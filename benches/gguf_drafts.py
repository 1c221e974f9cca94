"""The time that drafts save when llama.cpp extracts orders from a GGUF file.

python benches/gguf_drafts.py [--gguf FILE] [--prompts N] [--threads N]
"""

import argparse
import tempfile
import time
from pathlib import Path

import orders
from llama_cpp import Llama

from maskwright.integrations.llama_cpp import generate
from support.gguf_models import write_real_model

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"


def measure(path: Path, count: int, threads: int | None) -> None:
    """The two ways take turns, so that drift hits them alike. Neither sees what the other has read."""
    options = {"n_ctx": 1024, "n_threads": threads, "n_threads_batch": threads, "verbose": False}
    ways = {"without drafts": {"draft_tokens": 0}, "with drafts": {}}
    models = {way: Llama(str(path), **options) for way in ways}
    seconds, passes, same = dict.fromkeys(ways, 0.0), dict.fromkeys(ways, 0), 0
    for llm in models.values():
        generate(llm, "Hello", bool)  # Loads the vocabulary.
    for message, _ in orders.make(count, seed=0):
        texts = set()
        for way, given in ways.items():
            started = time.perf_counter()
            generation = generate(
                models[way],
                message,
                orders.Order,
                instruction=orders.INSTRUCTION.strip(),
                stream=True,
                **given,
            )
            texts.add("".join(generation))
            seconds[way] += time.perf_counter() - started
            passes[way] += generation.forward_passes
        same += len(texts) == 1
    print(f"{path.name}, {count} prompts ({same} with the same text)")
    print(f"  threads: {llm.n_threads} for a pass of one token, {llm.n_threads_batch} for a longer one")
    for way in ways:
        ratio = seconds[way] / seconds["without drafts"]
        print(f"  {way:15} {passes[way]:4} forward passes, {seconds[way]:6.2f} s ({ratio:.2f}x)")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--gguf", type=Path, help=f"by default, {MODEL} in half precision")
    parser.add_argument("--prompts", type=int, default=8)
    parser.add_argument("--threads", type=int, help="by default, the library's own choice")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if arguments.gguf is None:
            write_real_model(Path(folder, "SmolLM2-360M.gguf"), MODEL)
        measure(arguments.gguf or Path(folder, "SmolLM2-360M.gguf"), arguments.prompts, arguments.threads)
