"""Rows a second, and how right they are, for the same labelled rows on each back end.

python benches/back_ends.py transformers gguf
tests/vllm/run --script benches/back_ends.py vllm server

The rows are one task of labelled_tasks.jsonl in MASKWRIGHT_CORPORA. Loading is not timed, and neither is a
first call with other prompts. `server` also runs vLLM's own benchmark client, on the same requests.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

from maskwright.generation._brief import Brief
from maskwright.generation._options import Options
from maskwright.integrations._remote.requests import response_format

MAX_TOKENS, CONTEXT, IN_FLIGHT = 160, 1024, 32
_THEIR_CLIENT = """
from vllm.benchmarks.serve import add_cli_args, main
from vllm.utils.argparse_utils import FlexibleArgumentParser
add_cli_args(parser := FlexibleArgumentParser())
print(main(parser.parse_args())["request_throughput"])
"""


def normal(value: Any) -> Any:
    """Case and a leading "the" are ignored."""
    return value.strip().lower().removeprefix("the ") if isinstance(value, str) else value


def f1(answers: list[Any], labels: list[dict]) -> float:
    """Over the fields' values, in percent. Nulls count for nothing."""
    right = counted = 0
    for answer, label in zip(answers, labels, strict=True):
        for key, true in label.items():
            given = None if isinstance(answer, Exception) else answer.get(key)
            right += true is not None and normal(given) == normal(true)
            counted += (given is not None) + (true is not None)
    return 200 * right / counted


def measure(name: str, generate_many: Callable[..., Iterable[Any]], task: dict) -> float:
    list(generate_many(["Is it on?", "Off?", "Is it here now?"], bool))
    texts, labels = map(list, zip(*task["rows"], strict=True))
    started = time.perf_counter()
    answers = list(
        generate_many(texts, task["schema"], instruction=task["instruction"], max_tokens=MAX_TOKENS)
    )
    rate, errors = (
        len(texts) / (time.perf_counter() - started),
        sum(isinstance(it, Exception) for it in answers),
    )
    print(f"{name:22} {rate:6.2f} rows/s   F1 {f1(answers, labels):3.0f}   {errors} errors", flush=True)
    return rate


def transformers(model: str, task: dict, folder: Path) -> None:
    from transformers import AutoModelForCausalLM, AutoTokenizer

    from maskwright.integrations.transformers import generate_many

    loaded = (
        AutoModelForCausalLM.from_pretrained(model, dtype="float32"),
        AutoTokenizer.from_pretrained(model),
    )
    measure("transformers, float32", partial(generate_many, *loaded), task)


def gguf(model: str, task: dict, folder: Path) -> None:
    from llama_cpp import Llama

    from maskwright.integrations.llama_cpp import generate_many
    from support.gguf_models import write_real_model

    write_real_model(path := folder / "model.gguf", model)
    measure("GGUF, float16", partial(generate_many, Llama(str(path), n_ctx=CONTEXT, verbose=False)), task)


def vllm(model: str, task: dict, folder: Path) -> None:
    os.environ["MASKWRIGHT_VLLM"] = "1"
    from vllm import LLM

    from maskwright.integrations.vllm import generate_many

    llm = LLM(model, dtype="float32", enforce_eager=True, max_model_len=CONTEXT, max_num_seqs=IN_FLIGHT)
    measure("vllm.LLM, float32", partial(generate_many, llm), task)
    llm.llm_engine.engine_core.shutdown()


def server(model: str, task: dict, folder: Path) -> None:
    from maskwright.integrations.openai import generate_many
    from support.vllm_server import serve

    with serve("back-ends", "--max-num-seqs", str(IN_FLIGHT), model=model) as client:
        ours = measure("vLLM's server, float32", partial(generate_many, client, model), task)
        theirs = their_rate(str(client.base_url).removesuffix("/v1/"), model, task, folder)
    print(f"{'its benchmark client':22} {theirs:6.2f} rows/s   ours is {ours / theirs:.2f} of that")


def their_rate(url: str, model: str, task: dict, folder: Path) -> float:
    """That client has no system messages, so it is given each prompt as the template renders it."""
    from transformers import AutoTokenizer

    brief = Brief(task["schema"], Options(instruction=task["instruction"]))
    chats = [brief.messages([{"role": "user", "content": text}]) for text, _ in task["rows"]]
    render = AutoTokenizer.from_pretrained(model).apply_chat_template
    prompts = render(chats, add_generation_prompt=True, tokenize=False)
    (data := folder / "prompts.json").write_text(
        json.dumps([{"conversations": [{"value": prompt}, {"value": ""}]} for prompt in prompts])
    )
    # The salt keeps it from the prompts that our run has left in the server's cache.
    body = {"response_format": response_format(brief.grammar, ()), "cache_salt": "theirs"}
    command = [sys.executable, "-c", _THEIR_CLIENT, "--base-url", url, "--model", model, "--temperature", "0"]
    command += ["--dataset-name", "sharegpt", "--dataset-path", str(data), "--num-prompts", str(len(prompts))]
    command += [
        "--sharegpt-output-len",
        str(MAX_TOKENS),
        "--max-concurrency",
        str(IN_FLIGHT),
        "--disable-tqdm",
    ]
    command += ["--extra-body", json.dumps(body), "--ready-check-timeout-sec", "0"]
    finished = subprocess.run(command, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    lines = finished.stdout.splitlines()
    [served] = [line.split()[-1] for line in lines if line.startswith("Successful requests")]
    assert int(served) == len(prompts), "\n".join(lines)
    return float(lines[-1])


if __name__ == "__main__":
    back_ends = {function.__name__: function for function in (transformers, gguf, vllm, server)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("back_ends", nargs="+", choices=back_ends)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--task", default="booking")
    parser.add_argument("--rows", type=int, default=32)
    arguments = parser.parse_args()
    file = Path(os.environ.get("MASKWRIGHT_CORPORA", "../shared/data"), "labelled_tasks.jsonl")
    if not file.exists():
        sys.exit(f"{file} is missing; docs/performance.md says what it holds")
    tasks = {task["name"]: task for task in map(json.loads, file.read_text(encoding="utf-8").splitlines())}
    chosen = tasks[arguments.task] | {"rows": tasks[arguments.task]["rows"][: arguments.rows]}
    print(f"{arguments.model}, {len(chosen['rows'])} rows of {arguments.task}")
    for name in arguments.back_ends:
        with tempfile.TemporaryDirectory() as folder:
            back_ends[name](arguments.model, chosen, Path(folder))
