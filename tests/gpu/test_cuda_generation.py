"""The logits processor, `generate` and the command line on a CUDA device, against the same on the CPU."""

import json
import subprocess
import sys

import jsonschema
import pytest
import torch

import maskwright as mw
from maskwright import _torch
from maskwright.integrations.transformers import GrammarLogitsProcessor, choose, generate, generate_many
from support.logits import DTYPES, LAYOUTS
from support.tiny_models import tiny_llama

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")

SCHEMA = {
    "type": "object",
    "properties": {"name": {"type": "string", "maxLength": 12}, "age": {"enum": [1, 22, 333]}},
    "required": ["name", "age"],
    "additionalProperties": False,
}
PROMPTS = ["Hi", "A longer prompt, so that the other is padded", 'Like {"name": "x", "age": 1}: {"name']
STRATEGIES = {
    "greedy": {},
    "sampling": {"do_sample": True, "top_k": 0, "num_return_sequences": 3},
    "beam search": {"num_beams": 4, "num_return_sequences": 4},
    "beam sampling": {"num_beams": 4, "do_sample": True},
    "prompt lookup": {"prompt_lookup_num_tokens": 4},
}


@pytest.fixture(scope="module")
def model():
    return tiny_llama(49_216).cuda()


@pytest.fixture(autouse=True)
def the_kernel_launches():
    yield
    assert not _torch._without_triton


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_each_step_gives_the_scores_that_the_cpu_gives(model, smollm2_tokenizer, strategy):
    on_device, on_cpu = (GrammarLogitsProcessor(SCHEMA, smollm2_tokenizer, max_tokens=32) for _ in range(2))

    def compared(ids, scores):
        before, masked = scores.cpu(), on_device(ids, scores)
        assert torch.equal(masked.cpu(), on_cpu(ids.cpu(), before)) and torch.equal(scores.cpu(), before)
        return masked

    prompts = PROMPTS[2:] if strategy == "prompt lookup" else PROMPTS
    inputs = smollm2_tokenizer(prompts, padding=True, padding_side="left", return_tensors="pt").to("cuda")
    torch.manual_seed(0)
    output = model.generate(**inputs, logits_processor=[compared], max_new_tokens=32, **STRATEGIES[strategy])
    for row in output[:, inputs["input_ids"].shape[1] :].tolist():
        jsonschema.validate(json.loads(smollm2_tokenizer.decode(row[: row.index(2)])), SCHEMA)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("width", [49_152, 49_157])
def test_a_loop_of_ones_own_ahead_of_a_busy_device(smollm2_tokenizer, dtype, layout, width):
    grammar, one = mw.Grammar.regex("1{2,4}[a-z ]*"), smollm2_tokenizer.encode("1")[0]
    on_device, on_cpu = (GrammarLogitsProcessor(grammar, smollm2_tokenizer) for _ in range(2))
    ids = torch.tensor([[7] * 9000 + output for output in ([one] * 4, [one, one, 2, 2], [one, 9, 9, 9])])
    scores, steps = torch.randn(3, width).to(dtype), range(9000, 9005)
    results = []
    with torch.cuda.stream(torch.cuda.Stream()), torch.device("cuda"):
        for length in steps:
            arguments = ids[:, :length].cuda(), LAYOUTS[layout](scores.cuda())
            torch.cuda._sleep(1_000_000)
            results.append(on_device(*arguments))
        for length, result in zip(steps, results, strict=True):
            assert result.dtype == dtype
            assert torch.equal(result.cpu().float(), on_cpu(ids[:, :length], scores.float()))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("is_finite", [False, True])
def test_a_row_that_another_processor_emptied(smollm2_tokenizer, dtype, is_finite):
    processor = GrammarLogitsProcessor(mw.Grammar.literal("1"), smollm2_tokenizer)
    ids, scores = torch.full((3, 1), 5).cuda(), torch.zeros(3, 49_152, dtype=dtype).cuda()
    processor(ids, scores)
    scores[1, smollm2_tokenizer.encode("1")] = torch.finfo(dtype).min if is_finite else -torch.inf
    with pytest.raises(ValueError, match="row 1, after 0 new tokens"):
        processor(ids, scores)


def test_generate_and_choose_agree_with_the_cpu(model, smollm2_tokenizer):
    def answers(model):
        arguments = model, smollm2_tokenizer
        one = [generate(*arguments, prompt, SCHEMA) for prompt in PROMPTS]
        assert list(generate_many(*arguments, PROMPTS, SCHEMA)) == one
        return one, choose(*arguments, "Hi", ["yes", "no", "not at all"])

    (values, shares), (expected_values, expected_shares) = answers(model), answers(tiny_llama(49_216))
    assert values == expected_values and shares == pytest.approx(expected_shares, rel=1e-3)


def test_cudnn_attention_is_off_only_during_our_passes(model, smollm2_tokenizer):
    states = set()
    with model.register_forward_hook(lambda *_: states.add(torch.backends.cuda.cudnn_sdp_enabled())):
        generate(model, smollm2_tokenizer, "Hi", SCHEMA)
    assert states == {False} and torch.backends.cuda.cudnn_sdp_enabled()


def test_the_command_line_in_half_precision(smollm2_tokenizer, tmp_path):
    tiny_llama().bfloat16().save_pretrained(tmp_path)
    smollm2_tokenizer.save_pretrained(tmp_path)
    (schema := tmp_path / "schema.json").write_text(json.dumps(SCHEMA))
    command = ["-m", "maskwright", "generate", "Hi", "--schema", schema, "--model", tmp_path]
    done = subprocess.run([sys.executable, *command], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    jsonschema.validate(json.loads(done.stdout), SCHEMA)
