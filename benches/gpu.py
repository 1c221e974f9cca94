"""Times masking on a CUDA device beside xgrammar: the kernel, `apply_bitmask`, the processor and `generate`.

python benches/gpu.py [kernel] [call] [processor] [generate]

A figure is a median, in us unless it says otherwise. The vocabulary is SmolLM3's, with 128,256 tokens.
"""

import json
import sys
from collections.abc import Callable
from functools import cache, partial
from time import perf_counter
from typing import Any

import numpy as np
import torch
import transformers
import xgrammar
import xgrammar.contrib.hf
from apply import DENSITIES, random_bitmask

import maskwright as mw
from maskwright.integrations.transformers import GrammarLogitsProcessor, generate_many

SIZE = 128_256
PROSE = "The cat sat on the mat, and the dog lay by the door until the rain had stopped. " * 6
KEYS = {f"field_{index}": index for index in range(16)}
ANSWERS = {
    "in a string": ({"type": "string"}, PROSE),
    "among keys": (
        {
            "type": "object",
            "properties": {key: {"enum": [value, -1]} for key, value in KEYS.items()},
            "required": list(KEYS),
            "additionalProperties": False,
        },
        KEYS,
    ),
}


@cache
def tokenizer() -> Any:
    return transformers.AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM3-3B", padding_side="left")


def their_processor(schema: dict[str, Any]) -> Callable[[], Any]:
    compiler = xgrammar.GrammarCompiler(xgrammar.TokenizerInfo.from_huggingface(tokenizer(), vocab_size=SIZE))
    compiled = compiler.compile_json_schema(json.dumps(schema), any_whitespace=False)
    return partial(xgrammar.contrib.hf.LogitsProcessor, compiled)


def finished(call: Callable[[], object]) -> float:
    """The us from a call on an idle device until the device is idle again."""
    torch.cuda.synchronize()
    began = perf_counter()
    call()
    torch.cuda.synchronize()
    return (perf_counter() - began) * 1e6


def report(case: str, ours: float, theirs: float) -> None:
    print(f"{case:56}{ours:10,.1f}{theirs:10,.1f}{theirs / ours:8.2f}", flush=True)


def kernel() -> None:
    """The device's time alone, from replays of a CUDA graph over more logits than its cache holds."""
    for dtype in (torch.float32, torch.bfloat16):
        fresh = torch.randn(8, 256, SIZE, dtype=dtype, device="cuda")
        for name, density in DENSITIES.items():
            bitmask, times, results = random_bitmask(256, SIZE, density).cuda(), [], []
            for apply in (mw.apply_bitmask, xgrammar.apply_token_bitmask_inplace):
                results.append(batches := fresh.clone())
                apply(fresh[0].clone(), bitmask)
                with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
                    for logits in batches:
                        apply(logits, bitmask)
                times.append(np.median([finished(graph.replay) for _ in range(20)]) / len(batches))
            assert torch.equal(*results), "the kernels disagree"
            report(f"kernel, 256 rows, {str(dtype)[6:]}, {name}", *times)


def call() -> None:
    """A whole call on bfloat16 logits, with the bitmask's transfer if it is in main memory."""

    def theirs(logits: torch.Tensor, bitmask: torch.Tensor) -> None:
        xgrammar.apply_token_bitmask_inplace(logits, bitmask.to(logits.device))

    for rows in (1, 64, 256):
        logits = torch.randn(rows, SIZE, dtype=torch.bfloat16, device="cuda")
        for place in ("cpu", "cuda"):
            for name in ("dense (98%)", "sparse (0.1%)"):
                bitmask = random_bitmask(rows, SIZE, DENSITIES[name]).to(place)
                calls = [partial(apply, logits, bitmask) for apply in (mw.apply_bitmask, theirs)]
                times = np.median([[finished(it) for it in calls] for _ in range(200)], axis=0)
                report(f"call, {rows} rows, bitmask on {place}, {name}", *times)


def processor() -> None:
    """A step in a loop with no model. Each step gets new float32 scores, as in `model.generate`."""
    for name, (schema, answer) in ANSWERS.items():
        tokens = tokenizer().encode(json.dumps(answer), add_special_tokens=False)
        makers = partial(GrammarLogitsProcessor, schema, tokenizer()), their_processor(schema)
        for rows, prompt in ((1, 50), (1, 8000), (64, 50), (64, 8000)):
            ids = torch.cat(
                [torch.randint(100, 9000, (rows, prompt)), torch.tensor([tokens] * rows)], 1
            ).cuda()
            times: list[list[float]] = [[], []]
            for _ in range(3):
                for make, own in zip(makers, times, strict=True):
                    step = make()
                    for length in range(prompt, ids.shape[1]):
                        scores = torch.randn(rows, SIZE, device="cuda")
                        own.append(finished(partial(step, ids[:, :length].clone(), scores)))
            report(f"processor, {name}, {rows} rows, prompt of {prompt}", *np.median(times, axis=1))


def generate() -> None:
    """Whole answers, in ms, from a model of SmolLM2-360M's shape with random bfloat16 weights."""
    sizes = {"hidden_size": 960, "intermediate_size": 2560, "num_hidden_layers": 32}
    heads = {"num_attention_heads": 15, "num_key_value_heads": 5}
    stop = tokenizer().eos_token_id
    config = transformers.LlamaConfig(vocab_size=SIZE, eos_token_id=stop, pad_token_id=stop, **sizes, **heads)
    with torch.device("cuda"):
        model = transformers.LlamaForCausalLM(config).bfloat16().eval()
    schema, _ = ANSWERS["among keys"]
    grammar, theirs = mw.Grammar.json_schema(schema, whitespace="standard"), their_processor(schema)

    def with_processor(make: Callable[[], Any], prompts: list[list[int]]) -> None:
        ids = torch.tensor(prompts, device="cuda")
        model.generate(
            ids, attention_mask=torch.ones_like(ids), logits_processor=[make()], max_new_tokens=400
        )

    def with_drafts(prompts: list[list[int]]) -> None:
        for value in generate_many(model, tokenizer(), prompts, grammar, batch_size=len(prompts)):
            assert list(value) == list(KEYS), value

    for rows in (1, 32):
        prompts = np.random.default_rng(0).integers(100, 9000, (rows, 100)).tolist()
        ways = {
            "xgrammar": partial(with_processor, theirs),
            "the processor": partial(with_processor, partial(GrammarLogitsProcessor, grammar, tokenizer())),
            "generate_many": with_drafts,
        }
        times = {name: min(finished(partial(way, prompts)) for _ in range(2)) for name, way in ways.items()}
        for name in list(ways)[1:]:
            report(f"{name}, {rows} answers, ms", times[name] / 1e3, times["xgrammar"] / 1e3)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (kernel, call, processor, generate)}
    print(f"{torch.cuda.get_device_name():56}{'ours':>10}{'xgrammar':>10}{'ratio':>8}")
    for chosen in sys.argv[1:] or parts:
        parts[chosen]()
