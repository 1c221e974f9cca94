"""Forced tokens against the way real tokenizers write whole outputs."""

import functools
import json
from pathlib import Path
from typing import Any

import mistral_common
import pytest

import maskwright as mw
from support import workloads

SOURCES = {
    "gpt2": "openai-community/gpt2",
    "smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "sentencepiece": Path(mistral_common.__file__).parent / "data" / "tokenizer.model.v1",
}
# Each group is the whole language of one grammar.
LANGUAGES = [
    ["The colour is red.", "The color is red."],
    ["It is unbelievable", "It is unbelieving", "It is unbeliever"],
    ['{"name": "Ann", "age": 7}', '{"name": "Bob", "age": 12}', '{"name": "", "age": -1}'],
    ["if x:\n        1", "if x:\n        y", "if x:\n        (z)"],
    ["Le café est chaud", "Le cafè est froid"],
    ["日本語のテキスト🦀です", "日本語のテキスト🦁でした"],
    ["12345678", "123456", "1234567.5"],
    ["it is", "it isn't", "it is here"],
]


@functools.cache
def load(name: str) -> mw.Masker:
    return mw.Masker(mw.Vocabulary.from_pretrained(SOURCES[name]))


@pytest.fixture(params=[*SOURCES, "llama3"])
def masker(request: pytest.FixtureRequest) -> mw.Masker:
    return request.getfixturevalue("llama3_masker") if request.param == "llama3" else load(request.param)


def count_forced(compiled: mw.CompiledGrammar, tokens: list[int]) -> int:
    """Checks that what is forced is, at every step, how the tokenizer's own tokens go on."""
    matcher, count = compiled.matcher(), 0
    for index, token in enumerate(tokens):
        forced = matcher.forced_tokens()
        spell = compiled.vocabulary.token_bytes
        assert list(map(spell, forced)) == list(map(spell, tokens[index : index + len(forced)]))
        count += bool(forced)
        assert matcher.accept_token(token)
    return count


@pytest.mark.parametrize("texts", LANGUAGES, ids=lambda texts: texts[0])
def test_forced_tokens_are_the_tokenizers_own(masker: mw.Masker, texts: list[str]) -> None:
    compiled = masker.compile(mw.Grammar.choice(texts))
    assert sum(count_forced(compiled, masker.vocabulary._encode(text)) for text in texts) > 0


def test_literal_is_forced_whole(masker: mw.Masker) -> None:
    for text in (texts[0] for texts in LANGUAGES):
        matcher = masker.compile(mw.Grammar.literal(text)).matcher()
        assert matcher.forced_tokens() == masker.vocabulary._encode(text)
        assert matcher.forced_bytes() == text.encode(), "asking changes nothing"


def test_corpus_instances(llama3_masker: mw.Masker, llama3: Any, corpora: Path) -> None:
    forced = 0
    for case in workloads.load_cases(corpora / "maskbench.tar.xz", 30):
        try:
            grammar = mw.Grammar.json_schema(case.schema, whitespace="standard", closed_objects=True)
        except mw.GrammarError:
            continue
        for text in filter(grammar.accepts, case.valid):
            forced += count_forced(llama3_masker.compile(grammar), llama3[0].encode_ordinary(text)[:300])
    assert forced > 100


def test_token_that_could_merge_is_held_back(llama3_masker: mw.Masker, llama3: Any) -> None:
    schema = {"properties": {"city": {"type": "string"}}, "required": ["city"], "type": "object"}
    matcher = llama3_masker.compile(mw.Grammar.json_schema(schema, whitespace="standard")).matcher()
    assert matcher.forced_bytes() == b'{"city": "'
    assert llama3[0].decode(matcher.forced_tokens()) == '{"city":'


def test_after_tokens_that_the_tokenizer_would_not_write(llama3_masker: mw.Masker, llama3: Any) -> None:
    data = "information über 🦀 crabs".encode()
    compiled = llama3_masker.compile(mw.Grammar.literal(data.decode()))
    for cut in range(len(data)):
        matcher = compiled.matcher()
        assert matcher.accept_bytes(data[:cut])
        assert llama3[0].decode_bytes(matcher.forced_tokens()) == data[cut:]


def test_special_tokens(llama3_masker: mw.Masker, llama3: Any) -> None:
    token, literal, encode = mw.Grammar.token, mw.Grammar.literal, llama3[0].encode
    grammar = token("<|start_header_id|>") + literal("assistant") + token("<|end_header_id|>") + literal("Hi")
    text = "<|start_header_id|>assistant<|end_header_id|>Hi"
    assert llama3_masker.compile(grammar).matcher().forced_tokens() == encode(text, allowed_special="all")
    assert llama3_masker.compile(literal(text)).matcher().forced_tokens() == llama3[0].encode_ordinary(text)
    assert llama3_masker.compile(token("<|python_tag|>").optional()).matcher().forced_tokens() == []


def test_forced_tokens_fit_the_budget(llama3_masker: mw.Masker) -> None:
    schema = {"type": "object", "required": ["first_name", "number_of_previous_addresses"]}
    compiled = llama3_masker.compile(mw.Grammar.json_schema(json.dumps(schema), whitespace="standard"))
    tried = 0
    for budget in range(1, 40):
        try:
            matcher = compiled.matcher(max_tokens=budget)
        except ValueError:
            continue
        forced = matcher.forced_tokens()
        assert matcher.validate_tokens(forced) == len(forced)
        tried += 1
    assert tried and forced


@pytest.mark.parametrize(
    ("encode", "expected"),
    [(None, []), (lambda text: [0, 1], [0, 1]), (lambda text: [0, 0], [0]), (lambda text: [2, 99], [])],
)
def test_encoder_is_not_trusted(encode: Any, expected: list[int]) -> None:
    vocabulary = mw.Vocabulary([b"a", b"b", b"ab</s>"], stop_token_ids=[2], encode=encode)
    assert mw.Masker(vocabulary).compile(mw.Grammar.literal("ab")).matcher().forced_tokens() == expected
