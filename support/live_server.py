"""A real OpenAI-compatible server on loopback, for as long as a test or a benchmark needs it."""

import contextlib
import os
import signal
import socket
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import openai

_START_SECONDS = 900


@contextlib.contextmanager
def live_server(command: Sequence[str], log: Path, variables: Mapping[str, str]) -> Iterator[openai.OpenAI]:
    """A client of the server that `command` starts, given a `--host` and a `--port`."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [*command, "--host", "127.0.0.1", "--port", str(port)]
    log.parent.mkdir(parents=True, exist_ok=True)
    environment = {**os.environ, **variables}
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
