"""The loop behind `generate` and `generate_many`, against transformers' own loop with the same masks."""

import functools
import json
import math
from typing import Annotated, Any

import pytest
import torch
import transformers
from pydantic import AfterValidator, ValidationError

import maskwright as mw
from maskwright.integrations.transformers import GrammarLogitsProcessor, generate, generate_many
from maskwright.integrations.transformers._few_tokens import quicker_products
from support.tiny_models import byte_tokenizer, tiny_llama, tiny_t5

# A vocabulary of single bytes has one split of each text, so even a random model keeps many drafts.
SIZES = {"vocab_size": 259, "hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 2}
IDS = {"bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 0, "initializer_range": 0.5}
HEADS = {"num_attention_heads": 2, "num_key_value_heads": 2, "head_dim": 8}
CONFIGS = {
    "llama": {**HEADS},
    "mistral": {**HEADS, "sliding_window": 8},
    "gemma3_text": {**HEADS, "sliding_window": 8, "layer_types": ["sliding_attention", "full_attention"]},
    "gpt2": {"n_head": 2},
    "bloom": {"n_head": 2},
    "gpt_neo": {"num_heads": 2, "attention_types": [[["global", "local"], 1]], "window_size": 8},
    "mamba": {"state_size": 4},
    "lfm2": {**HEADS, "layer_types": ["conv", "full_attention"]},
}
SCHEMA = {
    "type": "object",
    "properties": {
        "size": {"enum": ["small", "smaller", "large"]},
        "note": {"type": "string", "pattern": "^[ab]{1,6}$"},
        "flags": {"type": "array", "items": {"type": "boolean"}, "minItems": 1, "maxItems": 3},
    },
    "required": ["size", "flags"],
    "additionalProperties": False,
}
GRAMMAR = mw.Grammar.json_schema(SCHEMA, whitespace="standard")
PROMPTS = [f"The same instructions come first. {end}" for end in ("a", "Something far longer.", "", "b c d")]


@functools.cache
def model_of(family: str) -> Any:
    torch.manual_seed(0)
    if family == "t5":
        model = tiny_t5()
        model.resize_token_embeddings(259)
        model.generation_config.eos_token_id = 2
        return model
    config = transformers.AutoConfig.for_model(family, **SIZES, **IDS, **CONFIGS[family])
    return transformers.AutoModelForCausalLM.from_config(config).eval()


def token_by_token(model: Any, tokenizer: Any, prompt: str, grammar: Any, budget: int) -> str:
    ids = torch.tensor([tokenizer.encode(prompt)])
    processor = GrammarLogitsProcessor(grammar, tokenizer, max_tokens=budget)
    [row] = model.generate(ids, logits_processor=[processor], max_new_tokens=budget, do_sample=False)
    return tokenizer.decode(
        row[0 if model.config.is_encoder_decoder else ids.shape[1] :], skip_special_tokens=True
    )


@pytest.mark.parametrize("family", [*CONFIGS, "t5"])
def test_greedy_text_is_that_of_transformers_alone_and_in_batches(family: str) -> None:
    model, tokenizer = model_of(family), byte_tokenizer()
    expected = [token_by_token(model, tokenizer, prompt, GRAMMAR, 64) for prompt in PROMPTS]
    options = {"max_tokens": 64, "stream": True}
    alone = list(generate_many(model, tokenizer, PROMPTS, GRAMMAR, batch_size=1, **options))
    together = list(generate_many(model, tokenizer, PROMPTS, GRAMMAR, **options))
    assert [it.text for it in alone] == [it.text for it in together] == expected
    for one, other in zip(alone, together, strict=True):
        assert one.fields["/size"].removed == pytest.approx(other.fields["/size"].removed)
        assert one.fields["/flags"].probability == pytest.approx(other.fields["/flags"].probability, rel=1e-2)
    if family not in ("mamba", "lfm2"):
        assert 2 * sum(it.forward_passes for it in alone) < sum(map(len, expected))
    if family in ("llama", "gpt2", "mistral", "gemma3_text", "gpt_neo"):
        assert 2 * sum(it.forward_passes for it in together) < sum(map(len, expected))


@pytest.mark.parametrize("family", ["llama", "mistral", "t5"])
@pytest.mark.parametrize("more", [{}, {"think": 5}])
def test_drafts_and_batches_change_no_sample(family: str, more: Any) -> None:
    """The same random numbers give the same tokens, so the distribution is the same."""
    model, tokenizer = model_of(family), byte_tokenizer()

    def sample(seed: int, **options: Any) -> list[Any]:
        options |= {"temperature": 1.5, "seed": seed, "stream": True, **more}
        return [
            (it.reasoning, it.text) for it in generate_many(model, tokenizer, PROMPTS, GRAMMAR, **options)
        ]

    plain = sample(1, draft_tokens=0, batch_size=1)
    assert plain == sample(1, batch_size=1) == sample(1, batch_size=3)
    assert any(sample(seed) != plain for seed in range(2, 6))


def test_tokens_that_are_not_the_tokenizers_own_split_are_kept(smollm2_tokenizer: Any) -> None:
    model, grammar = tiny_llama(), mw.Grammar.json_schema(SCHEMA)
    ids = smollm2_tokenizer.encode("Hi")
    generation = generate(model, smollm2_tokenizer, ids, grammar, max_tokens=40, stream=True)
    list(generation)
    assert generation.text == token_by_token(model, smollm2_tokenizer, "Hi", grammar, 40)


def test_confidence_is_the_models_own() -> None:
    model, tokenizer = model_of("llama"), byte_tokenizer()
    number = {"type": "integer", "minimum": 10, "maximum": 999}
    properties = {
        "é/~": {"enum": ["yes", "no"]},
        "inner": {"type": "array", "prefixItems": [number], "minItems": 1, "maxItems": 1},
    }
    schema = {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }
    generation = generate(
        model, tokenizer, "Hi", mw.Grammar.json_schema(schema, whitespace="standard"), stream=True
    )
    assert generation.fields == {}
    value, text = generation.result(), generation.text
    fields = generation.fields
    assert {pointer: json.loads(text[slice(*it.span)]) for pointer, it in fields.items()} == {
        "/é~1~0": value["é/~"],
        "/inner": value["inner"],
        "/inner/0": value["inner"][0],
    }

    prompt = generation.prompt_token_ids
    chances = (
        model(torch.tensor([prompt + generation.token_ids])).logits[0, len(prompt) - 1 :].detach().softmax(-1)
    )
    matcher = (
        mw.Masker(mw.Vocabulary.from_tokenizer(tokenizer))
        .compile(mw.Grammar.json_schema(schema, whitespace="standard"))
        .matcher()
    )
    allowed = []
    for token, row in zip(generation.token_ids, chances.double(), strict=False):
        allowed.append(float(sum(row[other] for other in range(259) if matcher.validate_tokens([other]))))
        matcher.accept_token(token)
    # Each token is a byte. A number is also decided by the byte after it, which may be any that ends it.
    enders = [tokenizer.encode(sign)[0] for sign in " \n,]}"]
    for pointer, after in (("/é~1~0", 0), ("/inner/0", 1)):
        start, end = (len(text[:offset].encode()) for offset in fields[pointer].span)
        chance = math.prod(float(chances[i, generation.token_ids[i]]) for i in range(start, end))
        if after:
            ends = [it for it in enders if it == generation.token_ids[end] or chances[end, it] > 0.005]
            chance *= float(chances[end, ends].sum())
        assert fields[pointer].probability == pytest.approx(chance, rel=1e-3, abs=0)
        assert 1 - fields[pointer].removed == pytest.approx(
            math.prod(allowed[start : end + after]), rel=1e-2, abs=1e-15
        )


def test_each_prompt_gets_its_own_result_or_exception() -> None:
    model, tokenizer = model_of("gpt2"), byte_tokenizer()
    expected = generate(model, tokenizer, "a", GRAMMAR)
    # The id that the model lacks fails the pass of its whole batch.
    prompts = iter(["a", [], 7, [5] * 2000, "a", [5, 10**6], "a"])
    results = list(generate_many(model, tokenizer, prompts, GRAMMAR, batch_size=4))
    assert [type(it) for it in results] == [dict, ValueError, TypeError, ValueError, dict, IndexError, dict]
    assert results[0] == results[4] == results[6] == expected

    def refuse(value: bool) -> bool:
        raise ValueError("never")

    [error] = generate_many(model, tokenizer, ["a"], Annotated[bool, AfterValidator(refuse)])
    assert isinstance(error, ValidationError)


@pytest.mark.parametrize(
    ("prompts", "options", "message"),
    [
        ("one prompt", {}, "list of prompts"),
        ([], {"batch_size": 0}, "batch_size"),
        ([], {"max_token": 9}, "no option 'max_token'"),
        ([], {"max_tokens": 2}, "tokens"),
        ([], {"think": -1}, "think"),
    ],
)
def test_bad_options_raise_at_the_call(prompts: Any, options: Any, message: str) -> None:
    with pytest.raises((TypeError, ValueError), match=message):
        generate_many(model_of("llama"), byte_tokenizer(), prompts, GRAMMAR, **options)


def test_a_generation_goes_on_after_a_pass_that_raised() -> None:
    model, tokenizer = model_of("llama"), byte_tokenizer()
    generation = generate(model, tokenizer, "a", GRAMMAR, stream=True)
    next(generation)
    with model.model.layers[1].register_forward_pre_hook(lambda *_: 1 // 0), pytest.raises(ZeroDivisionError):
        generation.result()
    assert generation.result() == generate(model, tokenizer, "a", GRAMMAR)


def passes_of(model: Any) -> tuple[list[int], Any]:
    """The number of tokens in each pass from now on, and the hook that counts them."""
    sizes: list[int] = []
    count = lambda _, __, named: sizes.append(named["input_ids"].numel())  # noqa: E731
    return sizes, model.register_forward_pre_hook(count, with_kwargs=True)


@pytest.mark.parametrize("family", ["llama", "gemma3_text"])
@pytest.mark.parametrize("batch_size", [1, 3])
def test_the_instruction_is_read_once_for_a_whole_run(family: str, batch_size: int) -> None:
    model, tokenizer, texts = model_of(family), byte_tokenizer(), list("abcdefg")
    options = {"instruction": "Pick a letter. " * 30, "batch_size": batch_size}
    expected = [generate(model, tokenizer, text, mw.Grammar.regex("[a-z]{3}"), **options) for text in texts]
    sizes, hook = passes_of(model)
    with hook:
        assert (
            list(generate_many(model, tokenizer, texts, mw.Grammar.regex("[a-z]{3}"), **options)) == expected
        )
    assert 450 < sum(sizes) < 600


def small_config(family: str, **more: Any) -> Any:
    sizes = SIZES | IDS | {"hidden_size": 32, "num_attention_heads": 2, "num_key_value_heads": 2}
    return transformers.AutoConfig.for_model(family, **sizes, **more)


def test_longrope_switches_factors_as_in_transformers() -> None:
    torch.manual_seed(0)
    rope = {"rope_type": "longrope", "rope_theta": 1e4, "short_factor": [1.0] * 8, "long_factor": [8.0] * 8}
    config = small_config(
        "phi3", max_position_embeddings=512, original_max_position_embeddings=32, rope_parameters=rope
    )
    model, tokenizer = transformers.AutoModelForCausalLM.from_config(config).eval(), byte_tokenizer()
    # The forced text is drafted across the switch.
    grammar, prompts = mw.Grammar.regex("[a-z]{2}-fixed-[a-z]{9}"), ["a" * n for n in (3, 24, 27, 31, 32, 60)]
    expected = [token_by_token(model, tokenizer, prompt, grammar, 30) for prompt in prompts]
    for batch_size in (1, 2, 6):
        assert list(generate_many(model, tokenizer, prompts, grammar, batch_size=batch_size)) == expected


def test_yarn_lengthens_the_context() -> None:
    rope = {"rope_type": "yarn", "rope_theta": 1e4, "factor": 4.0, "original_max_position_embeddings": 64}
    config = small_config("qwen2", max_position_embeddings=64, rope_parameters=rope)
    model, tokenizer = transformers.AutoModelForCausalLM.from_config(config).eval(), byte_tokenizer()
    grammar = mw.Grammar.regex("[a-z]{9}")
    assert generate(model, tokenizer, "a" * 99, grammar) == token_by_token(
        model, tokenizer, "a" * 99, grammar, 12
    )
    with pytest.raises(ValueError, match="the prompt has 300 tokens, and the model's context holds 256"):
        generate(model, tokenizer, "a" * 300, grammar)


def test_positions_do_not_depend_on_a_vision_models_last_call() -> None:
    rope = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [4, 2, 2], "mrope_interleaved": True}
    text = SIZES | IDS | HEADS | {"head_dim": 16, "rope_parameters": rope}
    vision = {
        "depth": 1,
        "hidden_size": 16,
        "num_heads": 2,
        "out_hidden_size": 16,
        "deepstack_visual_indexes": [],
    }
    config = transformers.Qwen3VLConfig(text_config=text, vision_config=vision)
    model, grammar = (
        transformers.Qwen3VLForConditionalGeneration(config).eval(),
        mw.Grammar.regex("[a-z]{20}"),
    )
    before = generate(model, byte_tokenizer(), "Hello", grammar)
    model.model.rope_deltas = torch.tensor([[-30], [-5]])  # What a batch of two pictures leaves behind.
    assert generate(model, byte_tokenizer(), "Hello", grammar) == before


def test_the_swapped_product_is_the_usual_one() -> None:
    layer, tokens = torch.nn.Linear(24, 40), torch.randn(2, 8, 24)[:, ::2]
    with torch.inference_mode():
        expected = layer(tokens)
        with quicker_products(model_of("llama"), 8):
            assert torch.allclose(layer(tokens), expected, atol=1e-5)
