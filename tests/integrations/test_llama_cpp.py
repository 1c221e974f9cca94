"""The llama-cpp-python adapter on the real library, with SmolLM2's vocabulary and random weights."""

import json

import jsonschema
import numpy as np
import pytest

import maskwright as mw
from maskwright.integrations.llama_cpp import GrammarLogitsProcessor, load_vocabulary
from support.gguf_models import MISSING, SMOLLM2, write_random_model

llama_cpp = pytest.importorskip("llama_cpp", reason=MISSING)

SCHEMA = {
    "type": "object",
    "properties": {"name": {"type": "string", "maxLength": 12}, "age": {"type": "integer", "minimum": 18}},
    "required": ["name", "age"],
    "additionalProperties": False,
}


@pytest.fixture(scope="module")
def llm(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "random.gguf"
    write_random_model(path)
    return llama_cpp.Llama(
        str(path), n_ctx=256, n_threads=1, n_threads_batch=1, chat_format="chatml", verbose=False
    )


def complete(llm, *processors, prompt="Hello", **options):
    options = {"max_tokens": 64, "seed": 0} | options
    chain = processors[0] if len(processors) == 1 else llama_cpp.LogitsProcessorList(processors)
    return llm(prompt, logits_processor=chain, **options)


def text_of(completion):
    (choice,) = completion["choices"]
    assert choice["finish_reason"] == "stop"
    return choice["text"]


def test_vocabulary_agrees_with_the_tokenizer_file(llm):
    loaded, expected = load_vocabulary(llm), mw.Vocabulary.from_pretrained(SMOLLM2)
    ours, theirs = ([(v.token_bytes(i), v._is_special(i)) for i in range(v.size)] for v in (loaded, expected))
    assert ours == theirs and any(len(token) > 64 for token, _ in ours)
    assert set(expected.stop_token_ids) <= set(loaded.stop_token_ids)


@pytest.mark.parametrize("sampling", [{"temperature": 0}, {"temperature": 2}])
def test_one_processor_serves_many_completions(llm, sampling):
    processor = GrammarLogitsProcessor(SCHEMA, llm, max_tokens=30)
    complete(llm, processor, max_tokens=3, **sampling)
    for seed, prompt in enumerate(["Hello", "Hello", "Hello there", "Who?"]):
        text = text_of(complete(llm, processor, prompt=prompt, seed=seed, max_tokens=30, **sampling))
        jsonschema.validate(json.loads(text), SCHEMA)


def test_streamed_chat(llm):
    compiled = mw.Masker(load_vocabulary(llm)).compile(mw.Grammar.choice(["naïve art", "café au lait"]))
    processors = llama_cpp.LogitsProcessorList([GrammarLogitsProcessor(compiled, llm)])
    chunks = llm.create_chat_completion(
        [{"role": "user", "content": "Hi"}], logits_processor=processors, stream=True
    )
    assert "".join(chunk["choices"][0]["delta"].get("content", "") for chunk in chunks) in (
        "naïve art",
        "café au lait",
    )


def test_characters_that_span_tokens(llm):
    assert text_of(complete(llm, GrammarLogitsProcessor(mw.Grammar.literal("日本語 🙂"), llm))) == "日本語 🙂"


def test_logit_bias_applies_within_the_constraint(llm):
    processor = GrammarLogitsProcessor(mw.Grammar.regex(r"\d{4}"), llm)
    (seven,), (x,) = (llm.tokenize(text, add_bos=False) for text in (b"7", b"x"))
    assert text_of(complete(llm, processor, logit_bias={seven: 100, x: 1000})) == "7777"


def test_no_token_is_lost_from_the_text(llm):
    vocabulary = load_vocabulary(llm)
    longest = max(range(vocabulary.size), key=lambda token: len(vocabulary.token_bytes(token)))
    text = vocabulary.token_bytes(longest).decode()
    processor = GrammarLogitsProcessor(mw.Grammar.literal(text), llm)
    assert text_of(complete(llm, processor, logit_bias={longest: 1000}, max_tokens=200)) == text


@pytest.mark.parametrize("stream", [False, True])
def test_an_error_reaches_the_caller(llm, stream):
    def forbid_all_later(tokens, scores):
        return scores if len(tokens) < 3 else np.full_like(scores, -np.inf)

    processor = GrammarLogitsProcessor(mw.Grammar.regex(r"\d{9}"), llm)
    with pytest.raises(ValueError, match="removed every token") as raised:
        list(complete(llm, forbid_all_later, processor, stream=stream))
    assert processor.error is raised.value
    assert text_of(complete(llm, processor)).isdigit() and processor.error is None


def test_an_overridden_mask_is_an_error(llm):
    def insist(_, scores):
        return np.where(np.arange(len(scores)) == llm.tokenize(b"x", add_bos=False)[0], 0, -np.inf)

    with pytest.raises(ValueError, match="sampled though forbidden"):
        complete(llm, GrammarLogitsProcessor(mw.Grammar.regex(r"\d{9}"), llm), insist)


def test_what_cannot_work_is_refused_at_once(llm, toy_masker, monkeypatch):
    with pytest.raises(mw.UnsupportedError):
        GrammarLogitsProcessor({"pattern": r"(a+)\1"}, llm)
    with pytest.raises(ValueError, match="compiled for"):
        GrammarLogitsProcessor(toy_masker.compile(mw.Grammar.literal("a")), llm)
    monkeypatch.setattr(llm, "draft_model", llama_cpp.llama_speculative.LlamaPromptLookupDecoding())
    with pytest.raises(ValueError, match="draft_model"):
        GrammarLogitsProcessor(SCHEMA, llm)
