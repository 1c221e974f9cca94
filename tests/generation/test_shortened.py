"""A shortened answer never passes for a whole one, and a whole one is never called shortened."""

import json
import pickle
from typing import Annotated

import pytest
from pydantic import AfterValidator

import maskwright as mw
from maskwright.integrations.transformers import ShortenedError, generate, generate_many
from support.tiny_models import scripted

NUMBERS = list(range(1000, 1060))


@pytest.fixture
def wanting(smollm2_tokenizer):
    """The arguments with which a model wants to write this text."""
    return lambda text: (
        scripted(smollm2_tokenizer, [5], smollm2_tokenizer.encode(text)),
        smollm2_tokenizer,
        [5],
    )


def test_the_default_budget_leaves_a_long_answer_whole(wanting):
    assert generate(*wanting(json.dumps(NUMBERS)), list[int]) == NUMBERS


def test_a_shortened_answer_raises_and_carries_its_value(wanting):
    model, tokenizer, prompt = wanting(json.dumps(NUMBERS))
    with pytest.raises(ShortenedError, match="max_tokens=30") as caught:
        generate(model, tokenizer, prompt, list[int], max_tokens=30)
    value = pickle.loads(pickle.dumps(caught.value)).value
    assert value[:4] == NUMBERS[:4] and len(value) < 7
    assert generate(model, tokenizer, prompt, list[int], max_tokens=30, allow_shortened=True) == value
    [error] = generate_many(model, tokenizer, [prompt], list[int], max_tokens=30)
    assert isinstance(error, ShortenedError)
    [generation] = generate_many(model, tokenizer, [prompt], list[int], max_tokens=30, stream=True)
    assert generation.finish_reason == "length" and json.loads(generation.text) == value
    with pytest.raises(ShortenedError):
        generation.result()


def test_a_budget_that_changes_no_token_is_no_shortening(wanting, smollm2_tokenizer):
    text = '["one", "two"]'
    exact = len(smollm2_tokenizer.encode(text)) + 1
    generation = generate(*wanting(text), list[str], max_tokens=exact, stream=True)
    assert (generation.result(), generation.finish_reason) == (["one", "two"], "stop")
    with pytest.raises(ShortenedError):
        generate(*wanting(text), list[str], max_tokens=exact - 1)


def test_a_shortened_call_raises(wanting):
    call = {"name": "send", "arguments": {"body": "word " * 50, "to": "ada"}}
    strings = {"body": {"type": "string"}, "to": {"type": "string"}}
    tool = {"name": "send", "parameters": {"properties": strings, "required": list(strings)}}
    arguments = wanting(f"<tool_call>\n{json.dumps(call)}\n</tool_call>")
    assert generate(*arguments, [tool], stream=False)["tool_calls"]
    with pytest.raises(ShortenedError):
        generate(*arguments, mw.Grammar.tools([tool]), max_tokens=50)


def test_the_budget_is_named_though_a_validator_rejects_what_it_left(wanting):
    def whole(numbers):
        assert len(numbers) == 60
        return numbers

    with pytest.raises(ShortenedError):
        generate(*wanting(json.dumps(NUMBERS)), Annotated[list[int], AfterValidator(whole)], max_tokens=30)
