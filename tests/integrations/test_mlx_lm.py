"""The logits processor in mlx-lm's own loops, with SmolLM2's tokenizer and random weights."""

import json
import re

import jsonschema
import pytest

import maskwright as mw
from maskwright.integrations.mlx_lm import GrammarLogitsProcessor

mlx_lm = pytest.importorskip("mlx_lm")
mx = pytest.importorskip("mlx.core")

SCHEMA = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "age": {"type": "integer", "minimum": 18}},
    "required": ["name", "age"],
}


def tiny_model(seed):
    from mlx_lm.models.llama import Model, ModelArgs

    mx.random.seed(seed)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1}
    # The logits are wider than the tokenizer, as many models' are.
    options = {"vocab_size": 49_152 + 64, "rms_norm_eps": 1e-5, "tie_word_embeddings": False}
    return Model(ModelArgs(model_type="llama", **sizes, **options))


@pytest.fixture(scope="module")
def model():
    return tiny_model(0)


@pytest.fixture(scope="module")
def tokenizer(smollm2_tokenizer):
    return mlx_lm.tokenizer_utils.TokenizerWrapper(smollm2_tokenizer)


def test_one_processor_serves_many_generations(model, tokenizer):
    options = {"logits_processors": [GrammarLogitsProcessor(SCHEMA, tokenizer, max_tokens=24)]}
    mlx_lm.generate(model, tokenizer, "Hello", max_tokens=3, **options)
    # The same prompt again, one that looks like its next step, and a chat's next turn.
    for prompt in ("Hello", "Hello there", "Hello{}<|im_end|>And now?"):
        text = mlx_lm.generate(model, tokenizer, prompt, sampler=mx.random.categorical, **options)
        jsonschema.validate(json.loads(text), SCHEMA)


@pytest.mark.parametrize("draft_seed", [0, 1], ids=["always right", "mostly wrong"])
def test_speculation_gives_the_same_text(model, tokenizer, draft_seed):
    options = {
        "logits_processors": [GrammarLogitsProcessor(SCHEMA, tokenizer, max_tokens=24)],
        "max_tokens": 24,
    }
    drafted = mlx_lm.generate(model, tokenizer, "Who is it?", draft_model=tiny_model(draft_seed), **options)
    jsonschema.validate(json.loads(drafted), SCHEMA)
    assert drafted == mlx_lm.generate(model, tokenizer, "Who is it?", **options)


def test_a_batch_shares_a_processor(model, tokenizer):
    processor = GrammarLogitsProcessor(mw.Grammar.regex(r"[a-c]{2}-\d{3}"), tokenizer)
    prompts = [tokenizer.encode(text) for text in ("One", "A longer one", "One")]
    batch = mlx_lm.batch_generate(model, tokenizer, prompts, logits_processors=[processor])
    assert [bool(re.fullmatch(r"[a-c]{2}-\d{3}", text)) for text in batch.texts] == [True] * 3


def test_an_overridden_mask_is_an_error(model, tokenizer):
    def insist(tokens, logits):
        return logits if len(tokens) < 3 else mx.where(mx.arange(logits.shape[-1]) == 104, 0.0, -mx.inf)[None]

    processors = [GrammarLogitsProcessor(mw.Grammar.regex(r"\d{9}"), tokenizer), insist]
    with pytest.raises(ValueError, match="sampled though forbidden"):
        mlx_lm.generate(model, tokenizer, "Hello", logits_processors=processors)


def test_long_prompts_of_a_batch_that_differ_only_at_the_start(tokenizer):
    processor, (one, two, three) = (
        GrammarLogitsProcessor(mw.Grammar.literal("123"), tokenizer),
        tokenizer.encode("123"),
    )
    for output, expected in (([], one), ([one], two), ([one, two], three), ([one, two, three], 2)):
        for first in (5, 6):
            tokens = mx.array([first, *[9] * 10_000, *output], mx.uint32)
            assert processor(tokens, mx.zeros((1, 49_152))).argmax().item() == expected
    assert processor.budget_was_binding is False
