"""What constraints cost vLLM's scheduler in a step, through its real `StructuredOutputManager`.

Run it as `tests/vllm/run [--release 0.35.0] --script benches/vllm_steps.py`. No model runs: requests replay
valid instances of MaskBench's function-call schemas on Llama 3's vocabulary. A step trims the drafts, fills
every row and accepts the new tokens. Every other draft ends in a wrong token. Compiling is not timed.
"""

import argparse
import json
import multiprocessing
import os
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from typing import Any

from support import workloads

MODEL = workloads.CACHE / "llama3-without-weights"
BACKENDS = {"maskwright": "xgrammar", "xgrammar": "xgrammar", "llguidance": "guidance"}
REQUESTS, SCHEMAS, STEPS, DRAFTS = 256, 64, 60, (0, 3)
# Not every backend takes a schema with one of these.
UNCOMMON = ("Of", "dependen", '"not"', "format")
# A closing brace, which is wrong nearly everywhere.
WRONG_TOKEN = 92

Job = tuple[str, list[int]]


@dataclass
class Replay:
    """A request, and the tokens that it is going to write."""

    request: Any
    tokens: list[int]

    def ahead(self, count: int) -> list[int]:
        return self.tokens[self.request.num_output_tokens :][:count]


def write_model() -> None:
    from transformers import LlamaConfig, PreTrainedTokenizerFast
    from transformers.integrations.tiktoken import convert_tiktoken_to_fast

    encoding, (stop, _) = workloads.load_vocabulary("llama3")
    convert_tiktoken_to_fast(encoding, MODEL)
    tokenizer = PreTrainedTokenizerFast(tokenizer_file=str(MODEL / "tokenizer.json"), eos_token="<|eot_id|>")
    tokenizer.save_pretrained(MODEL)
    config = LlamaConfig(vocab_size=encoding.n_vocab, eos_token_id=stop, architectures=["LlamaForCausalLM"])
    config.save_pretrained(MODEL)


def read_jobs(corpus: str) -> list[Job]:
    encoding, _ = workloads.load_vocabulary("llama3")
    cases = (case for case in workloads.load_cases(corpus) if "Glaiveai2K" in case.name and case.valid)
    jobs = [(json.dumps(case.schema), encoding.encode(case.valid[0])) for case in cases]
    return [job for job in jobs if not any(word in job[0] for word in UNCOMMON)][:SCHEMAS]


def make_manager(drafts: int) -> Any:
    from vllm.engine.arg_utils import EngineArgs
    from vllm.platforms import current_platform
    from vllm.v1.structured_output import StructuredOutputManager

    type(current_platform).check_and_update_config = lambda *_: None  # It asks for kernels.
    ngram = {"method": "ngram", "num_speculative_tokens": drafts, "prompt_lookup_max": 3} if drafts else None
    options = {"max_model_len": 1024, "max_num_seqs": REQUESTS, "speculative_config": ngram}
    return StructuredOutputManager(EngineArgs(str(MODEL), dtype="float32", **options).create_engine_config())


def start(manager: Any, backend: str, id: str, job: Job) -> Replay:
    from vllm.sampling_params import SamplingParams, StructuredOutputsParams
    from vllm.v1.request import Request

    params = SamplingParams(max_tokens=1000, structured_outputs=StructuredOutputsParams(json=job[0]))
    params.structured_outputs._backend = BACKENDS[backend]
    manager.grammar_init(request := Request(id, [0], params, None))
    while request.structured_output_request.grammar is None:
        time.sleep(0.001)
    return Replay(request, job[1])


def step(manager: Any, replays: dict[str, Replay], drafts: int, number: int) -> float:
    """Its seconds. Drops the requests whose tokens the backend refuses."""
    trim = getattr(manager, "trim_spec_tokens", None) or manager.validate_tokens
    requests = {id: replay.request for id, replay in replays.items()}
    right = {id: max(drafts - (int(id) + number) % 2, 0) for id in replays}
    proposed = {id: (it.ahead(right[id]) + [WRONG_TOKEN])[:drafts] for id, it in replays.items()}
    sampled = {id: replay.ahead(right[id] + 1) for id, replay in replays.items()}

    began = time.perf_counter()
    trimmed = {id: trim(requests[id], draft) for id, draft in proposed.items()} if drafts else {}
    manager.grammar_bitmask(requests, list(requests), trimmed)
    seconds = time.perf_counter() - began
    for id, request in requests.items():
        request.append_output_token_ids(sampled[id])
    began = time.perf_counter()
    refused = [id for id, request in requests.items() if not manager.accept_tokens(request, sampled[id])]
    seconds += time.perf_counter() - began

    if len(refused) > REQUESTS / 10:
        raise RuntimeError("the backend refuses valid instances")
    for id in refused:
        del replays[id]
    return seconds


def measure(backend: str, jobs: list[Job]) -> list[float]:
    """The median step, for each number of drafts. The plug-in takes over a process, so each needs its own."""
    os.environ.update(MASKWRIGHT_VLLM=str(int(backend == "maskwright")), VLLM_LOGGING_LEVEL="ERROR")
    medians = []
    for drafts in DRAFTS:
        manager, replays, times = make_manager(drafts), {}, []
        for number in range(STEPS):
            for id in map(str, range(REQUESTS)):
                if id not in replays or len(replays[id].ahead(drafts + 1)) <= drafts:
                    replays[id] = start(manager, backend, id, jobs[int(id) % len(jobs)])
            times.append(step(manager, replays, drafts, number))
        medians.append(statistics.median(times))
    return medians


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", default=workloads.CORPORA / "maskbench.tar.xz")
    parser.add_argument("--backends", nargs="+", choices=BACKENDS, default=list(BACKENDS))
    options = parser.parse_args()
    if not (MODEL / "config.json").exists():
        write_model()
    jobs = read_jobs(options.corpus)
    print("| ms a step | no drafts | 3 drafts |\n|---|--:|--:|")
    for backend in options.backends:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            medians = process.submit(measure, backend, jobs).result()
        print(f"| {backend} |", " | ".join(f"{median * 1000:.2f}" for median in medians), "|", flush=True)


if __name__ == "__main__":
    main()
