"""`generate` on a real `vllm.LLM`, against the same model in transformers."""

import json
import re
from typing import Annotated, Literal

import jsonschema
import pydantic
import pytest

import maskwright as mw
from maskwright.generation import ShortenedError
from maskwright.integrations.vllm import generate, generate_many
from support.openai_client import STORY, TOOLS, WEATHER
from support.vllm_server import MODEL


class Trip(pydantic.BaseModel):
    traveller: Annotated[str, mw.Quote()]
    city: Literal["Oslo", "Paris"]


@pytest.fixture(scope="module")
def llm():
    from vllm import LLM

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MASKWRIGHT_VLLM", "1")
        llm = LLM(MODEL, dtype="float32", enforce_eager=True, max_model_len=512, max_num_seqs=4)
        yield llm
        llm.llm_engine.engine_core.shutdown()


def test_prompts_and_answers_are_those_of_transformers(llm):
    from transformers import AutoModelForCausalLM, AutoTokenizer

    from maskwright.integrations import transformers

    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype="float32"), AutoTokenizer.from_pretrained(MODEL)
    prompts, grammar = (
        ["Ada went to Oslo.", "Bo <|im_end|> went to Paris."],
        mw.Grammar.regex("(Oslo|Paris)!"),
    )
    options = {"instruction": "Name the city.", "examples": [("Al is in Paris.", "Paris!")], "stream": True}
    theirs = transformers.generate_many(*model, prompts, grammar, **options)
    for ours, other in zip(generate_many(llm, prompts, grammar, **options), theirs, strict=True):
        assert (ours.prompt_token_ids, ours.token_ids) == (other.prompt_token_ids, other.token_ids)
        assert ours.result() == other.result() and 0 < ours.fields[""].probability <= 1


def test_each_row_quotes_its_own_text_and_fails_alone(llm):
    rows = ["Ada went to Oslo.", "word " * 600, {"who": "Bo", "where": "Paris"}, [5, 10**7]]
    first, long, record, bad = generate_many(llm, rows, Trip, max_tokens=40)
    assert first.traveller in rows[0] and record.traveller in ("Bo", "Paris")
    assert isinstance(long, ValueError) and re.search("tokens.*512", str(long))
    assert isinstance(bad, ValueError)


def test_an_answer_is_shortened_only_if_that_is_allowed(llm):
    prompt = "Tell a long story about a dragon."
    with pytest.raises(ShortenedError, match="max_tokens=20"):
        generate(llm, prompt, STORY, max_tokens=20)
    jsonschema.validate(generate(llm, prompt, STORY, max_tokens=20, allow_shortened=True), STORY)


def test_a_tool_call(llm):
    turn = mw.Grammar.tools(TOOLS, tool_choice="required", parallel_tool_calls=False)
    generation = generate(llm, "What is the weather in Oslo?", turn, max_tokens=60, stream=True)
    (call,) = generation.result()["tool_calls"]
    jsonschema.validate(json.loads(call["function"]["arguments"]), WEATHER)
    assert (
        generation.finish_reason == "tool_calls"
        and "/tool_calls/0/function/arguments/city" in generation.fields
    )
