"""The transformers logits processor under `pipeline()` and under Outlines."""

import copy
import json

import jsonschema
import pytest
import transformers

from maskwright.integrations.transformers import GrammarLogitsProcessor
from support.tiny_models import tiny_llama

SCHEMA = {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}


@pytest.fixture(scope="module")
def tokenizer(smollm2_tokenizer):
    tokenizer = copy.deepcopy(smollm2_tokenizer)
    tokenizer.padding_side = "left"
    return tokenizer


def test_pipeline(tokenizer):
    pipeline = transformers.pipeline("text-generation", tiny_llama(), tokenizer=tokenizer)
    processor = GrammarLogitsProcessor(SCHEMA, tokenizer, max_tokens=16)
    options = {"logits_processor": [processor], "max_new_tokens": 16, "return_full_text": False}
    chat = [{"role": "user", "content": "Who?"}]
    for (reply,) in [
        pipeline(chat, **options),
        *pipeline(["Hi", "Who is it?", "A"], batch_size=2, **options),
    ]:
        jsonschema.validate(json.loads(reply["generated_text"]), SCHEMA)


def test_outlines(tokenizer):
    outlines = pytest.importorskip("outlines")
    processor = GrammarLogitsProcessor(SCHEMA, tokenizer, max_tokens=16)
    generator = outlines.Generator(outlines.from_transformers(tiny_llama(), tokenizer), processor=processor)
    for text in [
        generator("Who?", max_new_tokens=16),
        *generator.batch(["Hi", "Who is it?"], max_new_tokens=16),
    ]:
        jsonschema.validate(json.loads(text), SCHEMA)
