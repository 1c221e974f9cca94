"""A real vLLM server on loopback, for tests/vllm/run. As a script, this downloads the servers' models."""

import json
import re
import sys
import urllib.request
from contextlib import AbstractContextManager
from pathlib import Path

import openai

from support.live_server import live_server

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
#: Its template has a tool format of its own.
TOOL_MODEL = "ibm-granite/granite-4.0-350m"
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
    name: str, *arguments: str, model: str = MODEL, maskwright: bool = True, **options: object
) -> AbstractContextManager[openai.OpenAI]:
    """A client of a new server, whose output goes to `LOGS/name.log`."""
    # Not `vllm serve`, which looks for a distribution named "vllm".
    command = [sys.executable, "-m", "vllm.entrypoints.launchers.api_server.entry", "--model", model]
    command += ["--dtype", "float32", "--enforce-eager", "--max-model-len", "1024", "--max-num-seqs", "4"]
    variables = {"MASKWRIGHT_VLLM": str(int(maskwright)), "MASKWRIGHT_OPTIONS": json.dumps(options)}
    return live_server([*command, *arguments], LOGS / f"{name}.log", variables)


def _download(model: str, with_weights: bool) -> None:
    from huggingface_hub import snapshot_download

    patterns = ["*.json", "*.jinja", *["model.safetensors"] * with_weights]
    snapshot_download(model, allow_patterns=patterns, ignore_patterns=["*/*"])


if __name__ == "__main__":
    is_live = "--no-weights" not in sys.argv
    _download(MODEL, is_live)
    if is_live:
        _download(TOOL_MODEL, True)
