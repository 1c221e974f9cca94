"""Our steps in vLLM's real manager, against the manager's own code."""

import inspect
import json
import random

import numpy as np
import pytest
import vllm
from scripted_server import Reasoner, Server, make_config
from vllm.config import StructuredOutputsConfig
from vllm.sampling_params import SamplingParams, StructuredOutputsParams
from vllm.v1.request import Request
from vllm.v1.structured_output import StructuredOutputManager

from maskwright.integrations.vllm import _backend, _trial
from support.masks import ids

TRIM = "trim_spec_tokens" if hasattr(StructuredOutputManager, "trim_spec_tokens") else "validate_tokens"
SCHEMA = {"type": "array", "items": {"enum": [1, "two"]}, "maxItems": 3}
CONSTRAINTS = [{"regex": "[12]{2,4}"}, {"json": json.dumps(SCHEMA)}, {"choice": ["yes sir", "no"]}]


@pytest.fixture(scope="module", params=[0, 3], ids=["plain", "drafts"])
def config(request):
    return make_config(request.param)


def start(manager, name, constraint, prompt=(5,), backend="xgrammar", **fields):
    params = SamplingParams(
        max_tokens=200, structured_outputs=StructuredOutputsParams(**constraint), **fields
    )
    params.structured_outputs._backend = backend
    request = Request(name, list(prompt), params, None)
    manager.grammar_init(request)
    request.structured_output_request._grammar.result()
    assert isinstance(request.structured_output_request.grammar, _backend.Grammar)
    return request


def theirs(name):
    return inspect.unwrap(getattr(StructuredOutputManager, name))


def test_every_extra_fits(config):
    assert _backend.extras_off == {}, vllm.__version__


def is_ours(manager):
    return "grammar_bitmask" in vars(manager)


@pytest.mark.parametrize("batch", [1, 16])
def test_the_step_is_ours_whatever_the_version_is_called(config, monkeypatch, batch):
    monkeypatch.setattr(vllm, "__version__", "0.99.0.dev7")
    monkeypatch.setattr(config.scheduler_config, "max_num_seqs", batch)
    assert is_ours(StructuredOutputManager(config))


@pytest.mark.parametrize(
    ("method", "change"),
    [
        ("grammar_bitmask", lambda rows: rows[::-1]),
        ("grammar_bitmask", lambda rows: rows | 1),
        ("grammar_bitmask", lambda rows: np.vstack([rows, rows[:1]])),
        ("grammar_bitmask", lambda rows: (rows, "more")),
        ("grammar_bitmask", lambda rows: rows.view(np.uint32)),
        ("accept_tokens", lambda is_accepted: None),
        (TRIM, lambda draft: draft[:1]),
    ],
)
def test_a_manager_that_works_otherwise_keeps_its_own_step(monkeypatch, method, change):
    config, original, warnings = make_config(3), getattr(StructuredOutputManager, method), []
    monkeypatch.setattr(StructuredOutputManager, method, lambda *given: change(original(*given)))
    monkeypatch.setattr(_backend.logger, "warning", lambda text, *values: warnings.append(text % values))
    assert not is_ours(StructuredOutputManager(config))
    assert "serving without one call a step" in warnings[0]


def test_vllms_own_step_serves_our_masks(monkeypatch):
    monkeypatch.setattr(_trial, "compare", lambda *_: 1 / 0)
    server = Server(make_config(3))
    assert not is_ours(server.engine.manager)
    assert server.chat("abc", structured_outputs={"regex": "7{3}"}).message.content == "777"


def test_an_error_in_accepting_a_token_ends_the_request_with_its_cause(config):
    manager = StructuredOutputManager(config)
    request = start(manager, "id", {"regex": "7"})
    assert not manager.accept_tokens(request, [10**6])
    assert isinstance(request.structured_output_request.grammar.error, IndexError)


@pytest.mark.parametrize("reasoner", [None, Reasoner])
def test_a_random_batch_goes_as_under_vllms_own_code(config, reasoner):
    """Each request has a twin, which only vLLM's functions touch."""
    manager, generator = StructuredOutputManager(config), random.Random(0)
    manager.reasoner_cls = reasoner
    assert is_ours(manager)
    tokens = manager.tokenizer.convert_tokens_to_ids([Reasoner.start_token, Reasoner.end_token, "2", "hello"])
    opening, closing, own_stop, word = tokens
    stops, width = {manager.tokenizer.eos_token_id, own_stop}, config.num_speculative_tokens
    ours, twins, compared = {}, {}, 0

    def guess(request):
        """Tokens that are mostly valid."""
        state, draft = request.structured_output_request, []
        if reasoner and not state.reasoning_ended and request.prompt_token_ids == [opening]:
            draft = generator.choice([[word] * 4, [closing], [word, closing]])
        matcher, row = state.grammar.live.fork(), np.empty(49152 // 32, np.int32)
        while len(draft) <= width:
            matcher.fill_bitmask(row)
            draft = [*draft, generator.choice(sorted(ids(row)))]
            matcher.accept_token(draft[-1])
        return [token if generator.random() < 0.85 else generator.choice([word, -1]) for token in draft]

    for _ in range(60):
        for name in set("abcdefgh") - set(ours):
            extra = {"stop_token_ids": [own_stop]} if name < "c" else {}
            constraint, prompt = generator.choice(CONSTRAINTS), [generator.choice([opening, closing])]
            ours[name], twins[name] = (start(manager, name, constraint, prompt, **extra) for _ in range(2))
        names, drafts = generator.sample(sorted(ours), generator.randint(1, 8)), {}
        for name in names[: 6 if width else 0]:
            draft = guess(ours[name])[: generator.randint(0, width)]
            drafts[name] = getattr(manager, TRIM)(ours[name], draft)
            assert drafts[name] == theirs(TRIM)(manager, twins[name], draft)
            drafts[name] += [-1] * generator.randint(0, width - len(drafts[name]))

        rows = manager.grammar_bitmask(ours, names, drafts).copy()
        expected = theirs("grammar_bitmask")(manager, twins, names, drafts)
        assert rows.shape == expected.shape and rows.dtype == expected.dtype
        is_packed, row = len(rows) < len(names) * (width + 1), 0
        for name in names:
            sampled, draft = [], drafts.get(name, [])
            for offset, drafted in enumerate([*draft, -1]):
                assert (rows[row + offset] == expected[row + offset]).all()
                compared += 1
                allowed = ids(rows[row + offset])
                choices = [word, closing] if len(allowed) > 40_000 else sorted(allowed)
                sampled.append(drafted if drafted in allowed else generator.choice(choices))
                if sampled[-1] != drafted or drafted in stops:
                    break
            row += len(draft) + 1 if is_packed else width + 1
            for request in (ours[name], twins[name]):
                request.append_output_token_ids(sampled)
            assert manager.accept_tokens(ours[name], sampled)
            assert theirs("accept_tokens")(manager, twins[name], sampled)
            if ours[name].structured_output_request.grammar.is_terminated():
                del ours[name]
    assert compared > 200
    manager.clear_backend()


def test_reasoning_is_free_and_the_answer_is_not():
    manager = StructuredOutputManager(config := make_config(3))
    manager.reasoner_cls = Reasoner
    opening, closing, word, a, b = manager.tokenizer.convert_tokens_to_ids(
        [Reasoner.start_token, Reasoner.end_token, "hello", "1", "2"]
    )
    request = start(manager, "id", {"regex": "12"}, [word, opening])

    def masks(draft):
        rows = manager.grammar_bitmask({"id": request}, ["id"], {"id": draft})
        return [ids(row) for row in rows[: len(draft) + 1]]

    def commit(tokens):
        request.append_output_token_ids(tokens)
        return manager.accept_tokens(request, tokens)

    everything = set(range(config.model_config.get_vocab_size()))
    assert masks([]) == [everything] and commit([word])
    # Reasoning ends inside a draft.
    assert masks([word, closing, a]) == [everything, everything, {a}, {b}]
    assert commit([closing, a])
    assert masks([b]) == [{b}, {manager.tokenizer.eos_token_id}]
    assert not commit([word])
    manager.clear_backend()


def test_a_failure_ends_one_request_and_a_finished_one_is_free(config):
    manager = StructuredOutputManager(config)
    seven, stop = manager.tokenizer.convert_tokens_to_ids("7"), manager.tokenizer.eos_token_id
    requests = {
        "fails": start(manager, "fails", {"regex": "7"}, stop_token_ids=[seven]),
        "goes on": start(manager, "goes on", {"regex": "7"}),
        "finished": start(manager, "finished", {"regex": "7"}, ignore_eos=True),
    }
    assert manager.accept_tokens(requests["finished"], [seven, stop, seven])
    for _ in range(2):
        rows = manager.grammar_bitmask(requests, list(requests), {})
        failed, going, finished = (ids(row) for row in rows[:: len(rows) // 3])
        assert (failed, going, len(finished)) == ({stop}, {seven}, 49152)
    assert not manager.accept_tokens(requests["fails"], [stop])
    # Refused tokens leave no trace.
    assert not manager.accept_tokens(requests["goes on"], [seven, seven])
    assert manager.accept_tokens(requests["goes on"], [seven])


def test_no_request_reaches_another_backend(config, monkeypatch):
    start(StructuredOutputManager(config), "id", {"regex": "7"}, backend="guidance")
    monkeypatch.setattr(config, "structured_outputs_config", StructuredOutputsConfig(backend="guidance"))
    with pytest.raises(ValueError, match="conflicts"):
        StructuredOutputManager(config)
