"""The SGLang adapter, driven through SGLang's own registry, cache, mask builders and reasoning wrapper."""

import contextlib
import json

import jsonschema
import pytest
import torch
from masks import ids

from maskwright.integrations.sglang import register

MISSING = "install SGLang; CONTRIBUTING.md has the commands for a machine without a GPU"
base = pytest.importorskip("sglang.srt.constrained.base_grammar_backend", reason=MISSING)
sampling = pytest.importorskip("sglang.srt.sampling.grammar_mask", reason=MISSING)

SIZE = 49152 + 64
STOP = 2


@contextlib.contextmanager
def serving(tokenizer, **flags):
    from sglang.srt.runtime_context import get_context

    register()
    with get_context().override_server_args(grammar_backend="maskwright", **flags) as arguments:
        yield base.create_grammar_backend(arguments, tokenizer, SIZE, {STOP})


@pytest.fixture(scope="module")
def backend(smollm2_tokenizer):
    with serving(smollm2_tokenizer, constrained_json_disable_any_whitespace=True) as backend:
        yield backend


def start(backend, *key, reasoning=False):
    """What SGLang's scheduler does for a new request."""
    grammar, is_cached = backend.get_cached_or_future_value(key, reasoning)
    if not is_cached:
        grammar = grammar.result()
        backend.set_cache(key, grammar.copy())
    return grammar


def allowed(grammar):
    return ids(sampling.build_grammar_mask([grammar], vocab_size=SIZE, device="cpu").vocab_mask[0])


def test_a_batch_of_every_kind(backend, smollm2_tokenizer):
    schema = {"type": "array", "items": {"enum": [1, 2, 3]}, "uniqueItems": True, "minItems": 3}
    tag = {"type": "structural_tag", "format": {"type": "const_string", "value": "tag"}}
    keys = [("json", json.dumps(schema))] * 2
    keys += [("regex", r"\d{3}"), ("ebnf", 'root ::= "a" | "b"'), ("structural_tag", json.dumps(tag))]
    grammars = [start(backend, *key) for key in keys]
    outputs, generator = [[] for _ in keys], torch.Generator().manual_seed(0)
    while not all(grammar.is_terminated() for grammar in grammars):
        logits = torch.rand(len(keys) + 1, SIZE, generator=generator)
        sampling.build_grammar_mask([*grammars, None], vocab_size=SIZE, device="cpu").apply(logits)
        assert logits[-1].isfinite().all()
        for grammar, output, token in zip(grammars, outputs, logits.argmax(1).tolist(), strict=False):
            if not grammar.is_terminated():
                grammar.accept_token(token)
                output.append(token)
    first, second, digits, letter, tagged = smollm2_tokenizer.batch_decode(outputs, skip_special_tokens=True)
    for text in (first, second):
        jsonschema.validate(json.loads(text), schema)
        assert len(text) == len("[1,2,3]")
    assert digits.isdigit() and len(digits) == 3 and letter in ("a", "b") and tagged == "tag"


def test_a_tree_of_drafts(backend, smollm2_tokenizer):
    one, two, three = smollm2_tokenizer.convert_tokens_to_ids(list("123"))
    grammar = start(backend, "regex", "12|23")
    # Under the root: "1" then "2", and "3", which is not allowed.
    children, siblings, drafts = torch.tensor([[1, 2, -1, -1], [-1, 3, -1, -1], [0, one, two, three]])
    bitmask = grammar.allocate_vocab_mask(SIZE, 4, "cpu")
    sampling.traverse_tree(children, siblings, drafts, grammar, bitmask, SIZE)
    assert [ids(row) for row in bitmask[:3]] == [{one, two}, {two}, {STOP}]
    assert not grammar.try_accept_tokens([two, two]) and allowed(grammar) == {one, two}
    assert grammar.try_accept_tokens([two, three]) and allowed(grammar) == {STOP}
    with pytest.raises(ValueError, match="not allowed"):
        grammar.accept_token(one)


def test_bad_constraints_carry_the_message(backend):
    refused = start(backend, "json", json.dumps({"pattern": r"(a+)\1"}))
    assert isinstance(refused, base.InvalidGrammarObject) and "#/pattern" in refused.error_message


def test_any_json(backend, smollm2_tokenizer):
    assert start(backend, "json", "$$ANY$$").try_accept_tokens([*smollm2_tokenizer.encode("[1]"), STOP])


def test_reasoning_is_free_and_the_answer_is_not(smollm2_tokenizer):
    with serving(smollm2_tokenizer, reasoning_parser="deepseek-r1") as backend:
        grammar = start(backend, "regex", "7", reasoning=True)
        for token in smollm2_tokenizer.encode("Let me see") + smollm2_tokenizer.encode("</think>"):
            assert len(allowed(grammar)) == SIZE
            grammar.accept_token(token)
        assert allowed(grammar) == set(smollm2_tokenizer.encode("7"))
