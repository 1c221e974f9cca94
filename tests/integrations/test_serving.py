"""What the adapters for servers share: request matchers, the step, the cache and deltas."""

import dataclasses
import json
import random

import pytest

import maskwright as mw
from maskwright.integrations._serving import KINDS, Compiler, RequestMatcher, Settings, fill_step
from maskwright.integrations._serving.compiler import TURN, write_turn
from maskwright.integrations.vllm._chat.plain import PlainTurn
from maskwright.tools._adapters import join_deltas, read_format
from support.masks import STOP, ids


def test_a_requests_own_stop_tokens_wait_for_a_complete_output(toy_masker):
    """A random walk with rollbacks, against the rule written out."""
    x, y, z = b"xyz"
    stops = {STOP, y, 31, 257}
    matcher = RequestMatcher(toy_masker.compile(mw.Grammar.regex("[xyz]{2,3}")), {*stops, 10**6})
    bitmask, output, generator = mw.allocate_bitmask(1, toy_masker.vocabulary.size), [], random.Random(0)
    for _ in range(500):
        assert matcher.is_finished == bool(stops & set(output))
        if matcher.is_finished or generator.random() < 0.1:
            count = generator.randint(0, len(output))
            matcher.rollback(count)
            del output[len(output) - count :]
            continue
        expected = ({x, z} if len(output) < 3 else set()) | (stops if len(output) >= 2 else set())
        matcher.fill(bitmask, 0)
        assert ids(bitmask[0]) == expected
        token = generator.choice([x, z, *sorted(stops)])
        assert matcher.count_valid([token]) == matcher.accept(token) == (token in expected)
        output += [token] * (token in expected)


@pytest.mark.parametrize("drafts", [None, [[], [*b"x"], [*b"xx"], [STOP]]])
def test_in_a_step_each_request_fails_or_finishes_alone(toy_masker, drafts):
    compiled, size = toy_masker.compile(mw.Grammar.regex("xy?")), toy_masker.vocabulary.size
    requests = going, stuck, failed, finished = [RequestMatcher(compiled, it) for it in ((), b"x", (), ())]
    failed.fail(ValueError())
    assert finished.accept_all([*b"x", STOP])
    bitmask = mw.allocate_bitmask(12, size)
    for _ in range(2):
        bitmask[:] = 0
        fill_step(toy_masker, requests, bitmask, [0, 3, 6, 9], drafts)
        assert [ids(row) for row in bitmask[:9:3]] == [{ord("x")}, {STOP}, {STOP}]
        assert ids(bitmask[9]) >= set(range(size))
        assert not drafts or ids(bitmask[4]) == ids(bitmask[8]) == {STOP}
    assert going.error is None and "stop" in str(stuck.error)


def test_the_answer_gets_what_reasoning_leaves_of_a_budget(toy_masker):
    matcher = RequestMatcher(toy_masker.compile(mw.Grammar.regex(r"x+\.|y{8}")))
    with pytest.raises(ValueError, match="maskwright_budget"):
        matcher.set_budget(2)
    matcher.set_budget(10)
    # Where nothing fits, or the first token was sampled without the mask, the answer goes unsteered.
    for spent, unmasked, longest in [(0, b"", 8), (9, b"", 20), (4, b"y", 20), (4, b"x", 4)]:
        matcher.start_answer(spent, [*unmasked])
        assert matcher.count_valid([*b"x"] * 20) == longest
    assert matcher.accept_all([*b"xxxx."]) and not matcher.was_shaped
    assert matcher.accept(STOP) and matcher.was_shaped


def test_a_turn_travels_as_text(toy_vocabulary):
    tools = [{"type": "function", "function": {"name": "ping"}}]
    fields = {"tools": tools, "tool_choice": "auto", "parallel_tool_calls": False}
    text = write_turn(read_format("hermes"), ("REGEX", "[0-9]+"), **fields)
    grammar = Compiler(toy_vocabulary, Settings()).compile(TURN, text).grammar
    call = '<tool_call>\n{"name": "ping", "arguments": {}}\n</tool_call>'
    turns = {call: True, "<think>Hm.</think>42": True, "words": False, f"{call}\n{call}": False}
    assert {turn: grammar.accepts(turn) for turn in turns} == turns


@pytest.mark.parametrize("reasoning", ["open", "optional", "off"])
@pytest.mark.parametrize("answer", [None, ("", ""), ("\n", "\n"), ("<say>", "</say>"), ("", "\n</say>")])
def test_a_turn_without_masks_reads_as_it_would_with_them(toy_masker, reasoning, answer):
    hermes = read_format("hermes")
    markers = (*hermes.markers, *filter(None, map(str.strip, answer or ())))
    format = dataclasses.replace(hermes, reasoning=reasoning, answer=answer, markers=markers)
    compiled, generator = toy_masker.compile(mw.Grammar.tools([], format=format)), random.Random(0)
    pieces = [[257], [258], *([*text.encode()] for text in ("\n", "\n", " ", "é", "</", "<say>", "</say>"))]
    compared = 0
    for _ in range(300):
        stream, plain, deltas = mw.ChatStream(compiled), PlainTurn(format), []
        for tokens in generator.choices(pieces, k=12):
            if stream.matcher.validate_tokens(tokens) == len(tokens):
                for token in tokens:
                    stream.push(token)
                    deltas += plain.push(toy_masker.vocabulary.token_bytes(token))
        if stream.matcher.accept_token(STOP):
            expected = {key: stream.message()[key] for key in ("reasoning", "content")}
            assert {"reasoning": None, "content": None} | join_deltas(
                deltas + plain.push(b"", is_last=True)
            ) == expected
            compared += 1
    assert compared > 10


def test_a_grammar_that_passed_a_limit_is_compiled_anew_once(toy_vocabulary):
    compiler = Compiler(toy_vocabulary, Settings())
    kept, first, second = (compiler.start("REGEX", "a") for _ in range(3))
    assert kept.fresh().compiled is kept.compiled
    first.fail(mw.LimitError("too much"))
    renewed = kept.fresh().compiled
    second.fail(mw.LimitError("too much"))
    assert kept.compiled is not renewed is kept.fresh().compiled


def test_a_warning_is_logged_without_a_schemas_escape_codes(toy_vocabulary, caplog):
    schema = json.dumps({"properties": {"\x1b[2J": {"pattern": r"(x+)\1"}}})
    Compiler(toy_vocabulary, Settings(json_options=(("lenient", True),))).compile("JSON", schema)
    assert "pattern" in caplog.text and "\x1b" not in caplog.text


@pytest.mark.parametrize("kind", sorted(KINDS - {"JSON_OBJECT"}))
def test_source_bytes_bounds_every_kind_of_constraint(toy_vocabulary, kind):
    word = "a" * 200
    text = {
        "JSON": json.dumps({"const": word}),
        "REGEX": word,
        "CHOICE": json.dumps([word]),
        "GRAMMAR": f'root ::= "{word}"',
        "STRUCTURAL_TAG": json.dumps(
            {"type": "structural_tag", "format": {"type": "const_string", "value": word}}
        ),
    }[kind]
    Compiler(toy_vocabulary, Settings()).compile(kind, text)
    with pytest.raises(mw.LimitError, match="source_bytes"):
        Compiler(toy_vocabulary, Settings(limits=mw.Limits(source_bytes=100))).compile(kind, text)


def test_the_cache_keeps_the_most_recent(toy_vocabulary, monkeypatch):
    compiler = Compiler(toy_vocabulary, Settings(cached_grammars=2))
    a, b, a_again, _ = (compiler.compile("REGEX", pattern) for pattern in "abac")
    assert a is a_again is compiler.compile("REGEX", "a") and b is not compiler.compile("REGEX", "b")
    monkeypatch.setattr("maskwright.integrations._serving.compiler._CACHED_CHARACTERS", 10)
    compiler.compile("REGEX", "x" * 10)
    assert a is not compiler.compile("REGEX", "a")
