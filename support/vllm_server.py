"""A real vLLM server on loopback, for tests/vllm/run. As a script, this downloads the server's model."""

import json
import re
import sys
import urllib.request
from contextlib import AbstractContextManager
from pathlib import Path

import openai

from support.live_server import live_server

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LOGS = Path(__file__).resolve().parents[1] / "target" / "vllm-logs"


def ngram(tokens: int) -> list[str]:
    """The arguments for n-gram speculation."""
    lookup = {"prompt_lookup_min": 1, "prompt_lookup_max": 3}
    return [
        "--speculative-config",
        json.dumps({"method": "ngram", "num_speculative_tokens": tokens, **lookup}),
    ]


def draft_counts(client: openai.OpenAI) -> list[int]:
    """How many tokens the server has drafted so far, and how many of them the model kept."""
    with urllib.request.urlopen(str(client.base_url.join("/metrics"))) as response:
        metrics = response.read().decode()
    patterns = (rf"(?m)^vllm:spec_decode_num_{kind}_tokens_total\S* (\S+)" for kind in ("draft", "accepted"))
    return [round(sum(map(float, re.findall(pattern, metrics)))) for pattern in patterns]


def serve(
    name: str, *arguments: str, maskwright: bool = True, **options: object
) -> AbstractContextManager[openai.OpenAI]:
    """A client of a new server, whose output goes to `LOGS/name.log`."""
    # Not `vllm serve`, which looks for a distribution named "vllm".
    command = [sys.executable, "-m", "vllm.entrypoints.launchers.api_server.entry", "--model", MODEL]
    command += ["--dtype", "float32", "--enforce-eager", "--max-model-len", "1024", "--max-num-seqs", "4"]
    variables = {"MASKWRIGHT_VLLM": str(int(maskwright)), "MASKWRIGHT_OPTIONS": json.dumps(options)}
    return live_server([*command, *arguments], LOGS / f"{name}.log", variables)


if __name__ == "__main__":
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    configs = ["config.json", "generation_config.json", "tokenizer_config.json"]
    for file in [*configs, "tokenizer.json", "model.safetensors"]:
        if not isinstance(try_to_load_from_cache(MODEL, file), str):
            hf_hub_download(MODEL, file)
