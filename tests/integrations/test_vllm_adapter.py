"""The vLLM adapter's logic, on stand-ins for a vLLM of unknown version. tests/vllm/ has the real thing."""

import abc
import copy
import enum
import json
import logging
import sys
from types import ModuleType, SimpleNamespace

import pytest
import torch

import maskwright as mw
from maskwright.integrations import vllm as adapter
from maskwright.integrations._serving import KINDS
from support.masks import STOP, ids

Kind = enum.Enum("Kind", [*sorted(KINDS), "YAML"])
PACKAGE = "vllm.v1.structured_output"


class ClientError(Exception):
    pass


class ValidationError(ClientError):
    pass


@pytest.fixture
def vllm(monkeypatch, toy_vocabulary):
    """As much of vLLM as the adapter touches, with the toy vocabulary for any tokenizer."""

    class Backend(abc.ABC):
        @abc.abstractmethod
        def compile_grammar(self, request_type, grammar_spec, stop_token_ids=None): ...

    class Grammar(abc.ABC):
        @abc.abstractmethod
        def fill_bitmask(self, bitmask, batch_index): ...

    class Component:
        def __init__(self, config):
            self.vllm_config, self.tokenizer = config, SimpleNamespace(eos_token_id=STOP)
            self.structured_outputs_config = config.structured_outputs_config

    class Manager(Component):
        def grammar_init(self, request):
            if request.sampling_params.structured_outputs._backend == "xgrammar":
                size = toy_vocabulary.size
                return sys.modules[PACKAGE].XgrammarBackend(self.vllm_config, self.tokenizer, size)

    class Processor(Component):
        def _validate_params(self, params):
            params.verify(self.structured_outputs_config)

    class Params:
        def __init__(self, kind, text, extra_args=None):
            self.extra_args, self.stop_token_ids, self.max_tokens = extra_args, None, 16
            self.structured_outputs = SimpleNamespace(key=(Kind[kind], text), _backend=None)

        def _validate_structured_outputs(self, config):
            from vllm.v1.structured_output.backend_xgrammar import validate_xgrammar_grammar

            self.structured_outputs._backend = config.backend
            validate_xgrammar_grammar(self)

        verify = _validate_structured_outputs

    contents = {
        "vllm": {},
        "vllm.exceptions": {"VLLMClientError": ClientError, "VLLMValidationError": ValidationError},
        "vllm.sampling_params": {"SamplingParams": Params},
        "vllm.v1.engine.input_processor": {"InputProcessor": Processor},
        PACKAGE: {"StructuredOutputManager": Manager, "XgrammarBackend": "theirs"},
        f"{PACKAGE}.request": {"get_structured_output_key": lambda params: params.key},
        f"{PACKAGE}.backend_xgrammar": {"XgrammarBackend": "theirs", "validate_xgrammar_grammar": "theirs"},
        f"{PACKAGE}.backend_types": {
            "StructuredOutputOptions": Kind,
            "StructuredOutputBackend": Backend,
            "StructuredOutputGrammar": Grammar,
        },
    }
    for name, members in contents.items():
        monkeypatch.setitem(sys.modules, name, ModuleType(name))
        vars(sys.modules[name]).update(members)
    monkeypatch.setattr(mw.Vocabulary, "from_tokenizer", lambda *_, **__: toy_vocabulary)
    monkeypatch.setenv("MASKWRIGHT_VLLM", "1")
    monkeypatch.setenv("VLLM_RAY_EXTRA_ENV_VAR_PREFIXES_TO_COPY", "")
    monkeypatch.delenv("MASKWRIGHT_OPTIONS", raising=False)
    model = SimpleNamespace(
        skip_tokenizer_init=False,
        runner_type="generate",
        get_vocab_size=lambda: toy_vocabulary.size,
        try_get_generation_config=dict,
    )
    outputs = SimpleNamespace(backend="auto", disable_any_whitespace=False)
    config = SimpleNamespace(model_config=model, structured_outputs_config=outputs)
    return SimpleNamespace(
        Manager=Manager, Processor=Processor, Params=Params, Grammar=Grammar, config=config
    )


def start(vllm):
    adapter.register()
    params = vllm.Params("REGEX", "")
    params.structured_outputs._backend = "guidance"
    return vllm.Manager(vllm.config).grammar_init(SimpleNamespace(sampling_params=params))


def mask(backend, grammar):
    bitmask = backend.allocate_token_bitmask(2)
    assert bitmask.dtype == torch.int32
    grammar.fill_bitmask(bitmask, 1)
    assert (bitmask[0] == -1).all()
    return ids(bitmask[1])


def admits(backend, kind, constraint, text):
    return backend.compile_grammar(Kind[kind], constraint).accept_tokens("id", [*text.encode(), STOP])


@pytest.mark.parametrize("switch", ["", "0"])
def test_inactive_unless_asked(vllm, monkeypatch, switch):
    monkeypatch.setenv("MASKWRIGHT_VLLM", switch)
    adapter.register()
    assert sys.modules[PACKAGE].XgrammarBackend == "theirs"


def test_registering_twice_changes_nothing(vllm):
    backend = start(vllm)
    constructor = vllm.Manager.__init__
    adapter.register()
    assert vllm.Manager.__init__ is constructor
    assert isinstance(backend, sys.modules[PACKAGE].XgrammarBackend)
    assert isinstance(backend.compile_grammar(Kind.REGEX, "a"), vllm.Grammar)


@pytest.mark.parametrize(
    "change",
    [
        lambda vllm: delattr(sys.modules[PACKAGE], "XgrammarBackend"),
        lambda vllm: setattr(vllm.Manager, "grammar_init", lambda self, request: request._backend),
        lambda vllm: setattr(vllm.Grammar, "fill_bitmask", lambda self, bitmask, row, stream: None),
    ],
)
def test_the_start_is_refused_where_masks_cannot_be_guaranteed(vllm, change):
    change(vllm)
    with pytest.raises(RuntimeError, match="cannot plug into this vLLM"):
        adapter.register()
    assert sys.modules[f"{PACKAGE}.backend_xgrammar"].XgrammarBackend == "theirs"


def test_an_unknown_version_is_served_and_the_log_says_what_is_off(vllm, caplog):
    vllm.Params._validate_structured_outputs = lambda self: None
    backend = start(vllm)
    assert admits(backend, "REGEX", "a+", "aa") and not admits(backend, "REGEX", "a+", "ab")
    for extra in ("the check of requests", "budgets", "one call a step", "grammar drafts", "the tool parser"):
        assert f"serving without {extra}: " in caplog.text


@pytest.mark.parametrize(
    ("params", "message"),
    [(("YAML", ""), "kind YAML"), (("REGEX", "a", {"maskwright_budget": 1}), "has no budgets")],
)
def test_what_cannot_be_served_on_an_unknown_version_is_refused(vllm, params, message):
    adapter.register()
    with pytest.raises(ValidationError, match=message):
        vllm.Processor(vllm.config)._validate_params(vllm.Params(*params))


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("MASKWRIGHT_VLLM", "yes"),
        ("MASKWRIGHT_OPTIONS", "compact"),
        ("MASKWRIGHT_OPTIONS", "[]"),
        ("MASKWRIGHT_OPTIONS", '{"whitespace": "tight"}'),
        ("MASKWRIGHT_OPTIONS", '{"white_space": "compact"}'),
        ("MASKWRIGHT_OPTIONS", '{"lenient": "no"}'),
        ("MASKWRIGHT_OPTIONS", '{"cached_grammars": -1}'),
        ("MASKWRIGHT_OPTIONS", '{"threads": 0}'),
        ("MASKWRIGHT_OPTIONS", '{"budget": 24}'),
        ("MASKWRIGHT_OPTIONS", '{"tool_format": "hermès"}'),
        ("MASKWRIGHT_OPTIONS", '{"limits": {"time": 1}}'),
    ],
)
def test_bad_settings_stop_the_start(vllm, monkeypatch, variable, value):
    monkeypatch.setenv(variable, value)
    with pytest.raises(ValueError, match=variable):
        adapter.register()


def test_no_other_backend_is_left_in_place(vllm):
    start(vllm)
    assert vllm.config.structured_outputs_config.backend == "xgrammar"
    vllm.config.structured_outputs_config.backend = "guidance"
    with pytest.raises(ValueError, match="guidance"):
        start(vllm)


def tag(**format):
    return json.dumps({"type": "structural_tag", "format": format})


@pytest.mark.parametrize(
    ("kind", "constraint", "good", "bad"),
    [
        ("JSON", '{"type": "integer", "not": {"const": 1}}', "2", "1"),
        ("JSON", '{"properties": {"a": {}}}', '{"a": 1}', '{"b": 1}'),
        ("JSON", '{"properties": {"a": {}}}', "{}", "1"),
        ("JSON_OBJECT", "", '{"a": []}', "[]"),
        ("JSON_OBJECT", "", '{\n\t"a": 1\n}', '{"a":\t\t\t\t1}'),
        ("REGEX", "a+", "aa", "ab"),
        ("REGEX", "", "", "a"),
        ("CHOICE", '["a|b", "c"]', "a|b", "a"),
        ("GRAMMAR", '# a note\nroot\n  ::= "a"+', "aa", "b"),
        ("GRAMMAR", '\ufeffroot ::= "a"+', "aa", "b"),
        ("GRAMMAR", 'start: "if" NAME\nNAME: /[a-z]+/\n%ignore " "', "if a", "ifa"),
        ("GRAMMAR", 'start: "a" "::=" "b"', "a::=b", "a"),
        ("STRUCTURAL_TAG", tag(type="const_string", value="hi"), "hi", "ho"),
    ],
)
def test_each_kind(vllm, kind, constraint, good, bad):
    backend = start(vllm)
    vllm.Processor(vllm.config)._validate_params(vllm.Params(kind, constraint))
    assert admits(backend, kind, constraint, good) and not admits(backend, kind, constraint, bad)


@pytest.mark.parametrize(
    ("kind", "constraint", "message"),
    [
        ("JSON", r'{"pattern": "(a+)\\1"}', "#/pattern"),
        ("JSON", "{", "line 1"),
        ("JSON", "false", ""),
        ("JSON", '{"type": "string", "x-quote": true}', "quote"),
        ("REGEX", "\ud800", "surrogate"),
        ("CHOICE", "[1]", "str"),
        ("GRAMMAR", "root ::= missing", "missing"),
        ("STRUCTURAL_TAG", tag(type="token", token="<|absent|>"), "absent"),
    ],
    ids=lambda value: ascii(value),
)
def test_bad_constraints_are_refused_by_the_front_end(vllm, kind, constraint, message):
    adapter.register()
    with pytest.raises(ValidationError, match=f"maskwright: .*{message}"):
        vllm.Processor(vllm.config)._validate_params(vllm.Params(kind, constraint))


def test_options(vllm, monkeypatch, caplog):
    schema = json.dumps({"properties": {"a": {}, "b": {"pattern": r"(x+)\1"}}, "required": ["a", "b"]})
    vllm.config.structured_outputs_config.disable_any_whitespace = True
    monkeypatch.setenv("MASKWRIGHT_OPTIONS", '{"key_order": "any", "lenient": true}')
    backend = start(vllm)
    assert admits(backend, "JSON", schema, '{"b":"y","a":1}')
    assert "#/properties/b/pattern" in caplog.text
    assert not admits(backend, "JSON_OBJECT", "", '{"a": 1}')
    assert not admits(backend, "STRUCTURAL_TAG", tag(type="json_schema", json_schema=True), "[1, 2]")
    monkeypatch.setenv("MASKWRIGHT_OPTIONS", '{"whitespace": "standard"}')
    vllm.config = copy.copy(vllm.config)
    assert admits(start(vllm), "JSON_OBJECT", "", '{"a": 1}')


def test_drafts_and_the_end(vllm):
    backend = start(vllm)
    grammar = backend.compile_grammar(Kind.REGEX, "xy", {STOP})
    x, y = b"xy"
    assert grammar.validate_tokens([x, x]) == [x]
    assert grammar.validate_tokens([x, 10**6]) == [x]
    assert grammar.validate_tokens([x, y, STOP, x]) == [x, y, STOP]
    assert grammar.accept_tokens("id", []) and grammar.accept_tokens("id", [x, y])
    assert mask(backend, grammar) == {STOP} and not grammar.is_terminated()
    assert grammar.accept_tokens("id", [STOP, x]) and grammar.is_terminated()
    assert grammar.validate_tokens([STOP]) == []
    grammar.rollback(3)
    assert mask(backend, grammar) == {y} and not grammar.is_terminated()
    grammar.reset()
    assert mask(backend, grammar) == {x}


def test_a_dead_end_fails_the_request(vllm):
    backend = start(vllm)
    grammar = backend.compile_grammar(Kind.REGEX, "xy", {ord("y")})
    assert grammar.accept_tokens("id", [ord("x")])
    assert mask(backend, grammar) == {STOP}
    grammar.rollback(1)
    assert not grammar.accept_tokens("id", [ord("x")]) and not grammar.accept_tokens("id", [STOP])
    assert grammar.validate_tokens([STOP]) == [] and not grammar.is_terminated()


def test_a_limit_fails_only_its_request(vllm, monkeypatch, caplog):
    monkeypatch.setenv("MASKWRIGHT_OPTIONS", '{"limits": {"mask_work": 1000}}')
    backend, ambiguous = start(vllm), 'root ::= "a" root "a" | "b" root "b" | ""'
    compiled = backend.compiler.compile("GRAMMAR", ambiguous)
    grammar = backend.compile_grammar(Kind.GRAMMAR, ambiguous)
    with caplog.at_level(logging.ERROR):
        assert not all(mask(backend, grammar) and grammar.accept_tokens("id", [*b"a"]) for _ in range(5000))
    assert "mask_work" in caplog.text
    assert mask(backend, grammar) == {STOP} and not grammar.accept_tokens("id", [STOP])
    assert backend.compiler.compile("GRAMMAR", ambiguous) is not compiled
    assert admits(backend, "REGEX", "ok", "ok")
