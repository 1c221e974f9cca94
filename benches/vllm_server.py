"""A real vLLM server on loopback, for tests/vllm/run. As a script, this downloads the server's model."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import openai

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LOGS = Path(__file__).resolve().parents[1] / "target" / "vllm-logs"
_START_SECONDS = 900


@contextlib.contextmanager
def serve(name: str, *arguments: str, maskwright: bool = True) -> Iterator[openai.OpenAI]:
    """A client of a new server, whose output goes to `LOGS/name.log`."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    # Not `vllm serve`, which looks for a distribution named "vllm".
    command = [sys.executable, "-m", "vllm.entrypoints.launchers.api_server.entry", "--model", MODEL]
    command += ["--host", "127.0.0.1", "--port", str(port), "--dtype", "float32", "--enforce-eager"]
    command += ["--max-model-len", "1024", "--max-num-seqs", "4", *arguments]
    LOGS.mkdir(parents=True, exist_ok=True)
    log = LOGS / f"{name}.log"
    environment = os.environ | {"MASKWRIGHT_VLLM": str(int(maskwright))}
    with log.open("w") as output:
        server = subprocess.Popen(
            command, env=environment, stdout=output, stderr=subprocess.STDOUT, start_new_session=True
        )
    try:
        client = openai.OpenAI(base_url=f"http://127.0.0.1:{port}/v1", api_key="unused", max_retries=0)
        deadline = time.monotonic() + _START_SECONDS
        while not _answers(client):
            if server.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"the server did not start; {log} ends:\n{log.read_text()[-4000:]}")
            time.sleep(1)
        yield client
    finally:
        server.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            server.wait(15)
        # The engine and its worker are in the server's process group, and may outlive it.
        with contextlib.suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def _answers(client: openai.OpenAI) -> bool:
    try:
        client.models.list(timeout=5)
    except openai.APIConnectionError:
        return False
    return True


if __name__ == "__main__":
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    configs = ["config.json", "generation_config.json", "tokenizer_config.json"]
    for file in [*configs, "tokenizer.json", "model.safetensors"]:
        if not isinstance(try_to_load_from_cache(MODEL, file), str):
            hf_hub_download(MODEL, file)
