"""The SGLang adapter, driven through SGLang's own grammar manager, requests and mask builders."""

import contextlib
import copy
import inspect
import json
import random
from types import SimpleNamespace

import jsonschema
import pytest
import torch
from sglang.srt.constrained import base_grammar_backend as base
from sglang.srt.sampling import grammar_mask as sampling

from maskwright.integrations.sglang import register
from support.masks import ids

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


def test_a_bare_schema_is_closed_and_any_object_is_not(backend, smollm2_tokenizer):
    tokens = [*smollm2_tokenizer.encode('{"b":1}'), STOP]
    assert start(backend, "json", '{"type": "object"}').try_accept_tokens(tokens)
    assert not start(backend, "json", '{"properties": {"a": {}}}').try_accept_tokens(tokens)


def test_a_grammar_that_passed_a_limit_fails_no_later_request(smollm2_tokenizer, monkeypatch):
    monkeypatch.setenv("MASKWRIGHT_OPTIONS", '{"limits": {"automaton_states": 3000}}')
    key, generator = ("regex", "[01]*0[01]{16}"), random.Random(0)
    digits = smollm2_tokenizer.convert_tokens_to_ids(["0", "1"])
    with serving(smollm2_tokenizer) as backend:
        spent = start(backend, *key)
        assert not spent.try_accept_tokens(generator.choices(digits, k=20_000))
        assert "automaton_states" in str(spent.matcher.error)
        assert start(backend, *key).try_accept_tokens(generator.choices(digits, k=40))


def test_sglang_keeps_no_more_grammars_than_we_are_told_to(smollm2_tokenizer, monkeypatch):
    monkeypatch.setenv("MASKWRIGHT_OPTIONS", '{"cached_grammars": 4}')
    with serving(smollm2_tokenizer) as backend:
        for pattern in "abcdefgh":
            start(backend, "regex", pattern)
        assert 3 <= len(backend.cache) <= 4


def test_reasoning_is_free_and_the_answer_is_not(smollm2_tokenizer):
    with serving(smollm2_tokenizer, reasoning_parser="deepseek-r1") as backend:
        grammar = start(backend, "regex", "7", reasoning=True)
        for token in smollm2_tokenizer.encode("Let me see") + smollm2_tokenizer.encode("</think>"):
            assert len(allowed(grammar)) == SIZE
            grammar.accept_token(token)
        assert allowed(grammar) == set(smollm2_tokenizer.encode("7"))


def random_trees(generator, grammars, tokens, nodes=7):
    """In SGLang's form. Some nodes are padding, and the last tree has a parent after its child."""
    children, siblings = torch.full((2, len(grammars), nodes), -1)
    for row in range(len(grammars)):
        order = [0, *range(1, nodes - 1)[:: -1 if row == len(grammars) - 1 else 1]]
        for place, node in enumerate(order[1:], 1):
            parent = generator.choice(order[:place])
            siblings[row, node], children[row, parent] = children[row, parent].item(), node
    return children, siblings, torch.tensor([generator.choices(tokens, k=nodes) for _ in grammars])


def test_batches_and_trees_go_as_under_sglangs_own_loops(smollm2_tokenizer):
    generator, encode = random.Random(0), smollm2_tokenizer.encode
    with serving(smollm2_tokenizer, reasoning_parser="deepseek-r1") as backend:
        grammars = [start(backend, "regex", "(12|2|33)+", reasoning=row < 3) for row in range(6)]
    # One still reasons, one is a token short of the end of its reasoning, and one is past it.
    for grammar, tokens in zip(grammars, ([], encode("</think>")[:-1], encode("</think>")), strict=False):
        for token in tokens:
            grammar.accept_token(token)
    grammars.insert(3, None)
    rows = sampling.build_grammar_mask(grammars, vocab_size=SIZE, device="cpu").vocab_mask
    for row, grammar in zip(rows, grammars, strict=True):
        expected = torch.full_like(row, -1)[None]
        if grammar:
            grammar.fill_vocab_mask(expected, 0)
        assert torch.equal(row, expected[0])

    ours = sampling._generate_token_bitmask
    assert inspect.unwrap(ours) is not ours
    for _ in range(30):
        trees = random_trees(generator, grammars, [*encode("123"), encode("</think>")[-1]])
        (rows, _), (expected, _) = (fill(grammars, *trees, SIZE) for fill in (ours, inspect.unwrap(ours)))
        assert torch.equal(rows, expected) and (rows != -1).any()


def test_the_tokenizers_additional_stop_tokens_may_end_an_output(smollm2_tokenizer):
    tokenizer = copy.copy(smollm2_tokenizer)
    tokenizer.additional_stop_token_ids = {4}
    with serving(tokenizer) as backend:
        assert allowed(start(backend, "regex", "")) == {STOP, 4}


STORY = {
    "type": "object",
    "properties": {"story": {"type": "string"}, "n": {"const": 1}},
    "required": ["story", "n"],
}


def admit(backend, *, prefill_only=False, reasoning=False, **params):
    """A real request, after SGLang's real grammar manager has given it a grammar."""
    from sglang.srt.constrained.grammar_manager import GrammarManager
    from sglang.srt.disaggregation.utils import DisaggregationMode
    from sglang.srt.managers.req import Req
    from sglang.srt.runtime_context import get_parallel
    from sglang.srt.sampling.sampling_params import SamplingParams

    params = SamplingParams(json_schema=json.dumps(STORY), **params)
    params.normalize(None)
    request = Req("id", "", [5], params, eos_token_ids={STOP}, require_reasoning=reasoning, vocab_size=SIZE)
    manager = object.__new__(GrammarManager)
    mode = DisaggregationMode.PREFILL if prefill_only else DisaggregationMode.NULL
    manager.grammar_backend = backend
    manager.scheduler = SimpleNamespace(disaggregation_mode=mode, model_config=None)
    start(backend, "json", params.json_schema)
    with get_parallel().override(tp_rank=0):
        assert not manager.process_req_with_grammar(request)
    return request


def decode(request, tokenizer, script, thought=()):
    """The text and finish reason, where the model writes `script` as far as the masks let it."""
    script = [*thought, *tokenizer.encode(script), STOP]
    while not request.finished():
        choices = allowed(request.grammar)
        token = script[min(len(request.output_ids), len(script) - 1)]
        token = token if token in choices else max(choices)
        request.grammar.accept_token(token)
        request.output_ids.append(token)
        request.update_finish_state()
    return tokenizer.decode(
        list(request.output_ids[: request.finished_len])
    ), request.finished_reason.to_json()["type"]


LONG = json.dumps({"story": "once upon a time " * 10, "n": 1})
BUDGET = {"custom_params": {"maskwright_budget": True}}


def test_one_requests_budget(smollm2_tokenizer):
    with serving(smollm2_tokenizer) as backend:
        text, reason = decode(admit(backend, max_new_tokens=24, **BUDGET), smollm2_tokenizer, LONG)
        jsonschema.validate(json.loads(text), STORY)
        assert reason == "length"
        text, reason = decode(admit(backend, max_new_tokens=24), smollm2_tokenizer, LONG)
        assert reason == "length" and LONG.startswith(text)
        text, reason = decode(admit(backend, max_new_tokens=200, **BUDGET), smollm2_tokenizer, LONG)
        assert (text, reason) == (LONG + smollm2_tokenizer.eos_token, "stop")
        assert "maskwright_budget" in admit(backend, max_new_tokens=2, **BUDGET).to_finish.message
        assert admit(backend, max_new_tokens=1, prefill_only=True, **BUDGET).to_finish is None


def test_the_servers_budget_is_what_reasoning_leaves(smollm2_tokenizer, monkeypatch):
    monkeypatch.setenv("MASKWRIGHT_OPTIONS", '{"budget": true}')
    with serving(smollm2_tokenizer, reasoning_parser="deepseek-r1") as backend:
        alone, _ = decode(admit(backend, max_new_tokens=24), smollm2_tokenizer, LONG)
        thought = smollm2_tokenizer.encode("Let me see") + smollm2_tokenizer.encode("</think>")
        request = admit(backend, max_new_tokens=24 + len(thought), reasoning=True)
        text, reason = decode(request, smollm2_tokenizer, LONG, thought)
    jsonschema.validate(json.loads(alone), STORY)
    assert (text, reason) == ("Let me see</think>" + alone, "length")


def test_a_requests_stop_tokens_wait_for_a_complete_output(backend, smollm2_tokenizer):
    (tilde,) = smollm2_tokenizer.encode("~")
    request = admit(backend, stop_token_ids=[tilde])
    assert request.grammar.try_accept_tokens(smollm2_tokenizer.encode('{"story":"a'))
    assert tilde not in allowed(request.grammar)
    assert request.grammar.try_accept_tokens(smollm2_tokenizer.encode('","n":1}'))
    assert allowed(request.grammar) == {STOP, tilde}
