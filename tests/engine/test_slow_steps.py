"""Constraints that multiply an automaton's states unless counts and remainders are kept apart."""

import itertools
import json
import re
from random import Random

import numpy as np
import pytest

import maskwright as mw

_DIGITS = ["".join(digits) for n in (1, 2, 3) for digits in itertools.product("0123456789", repeat=n)]
_TEXTS = [b"", *dict.fromkeys([*(bytes([byte]) for byte in range(256)), *map(str.encode, _DIGITS)])]
_VOCABULARY = mw.Vocabulary(_TEXTS, stop_token_ids=[0])


def _allowed(matcher):
    bitmask = mw.allocate_bitmask(1, _VOCABULARY.size)
    matcher.fill_bitmask(bitmask)
    return {_TEXTS[token] for token in np.flatnonzero(np.unpackbits(bitmask.view("u1"), bitorder="little"))}


@pytest.mark.parametrize(
    ("step", "most"),
    [(7, 10**5), (4096, 10**9), (86_400, 4 * 10**11), (1_000_003, 10**15), (10**9 + 7, 10**18)],
)
def test_digits_are_allowed_exactly_if_a_multiple_starts_so(step, most):
    def starts_a_multiple(text):
        lengths = reversed(range(len(str(most)) - len(text) + 1))
        spans = ((int(text) * 10**more, (int(text) + 1) * 10**more - 1) for more in lengths)
        return text[0] != "0" and any(-(-low // step) * step <= min(high, most) for low, high in spans)

    schema = {"type": "integer", "multipleOf": step, "minimum": 1, "maximum": most}
    compiled, random = mw.Masker(_VOCABULARY).compile(mw.Grammar.json_schema(json.dumps(schema))), Random(0)
    for _ in range(2):
        matcher, text = compiled.matcher(), ""
        while expected := [digits for digits in _DIGITS if starts_a_multiple(text + digits)]:
            assert {token.decode() for token in _allowed(matcher) if token.isdigit()} == set(expected)
            text += (digits := random.choice(expected))
            assert matcher.accept_bytes(digits.encode())
        assert matcher.is_complete and int(text) % step == 0


@pytest.mark.parametrize(
    "pattern", ["((?!ab).){2,4}", "(?:a(?=b)|b|(?<!a)-){3}", r"(?:\b.|-){2,}", "(.(?<!aa)){0,3}"]
)
def test_a_count_of_guarded_characters_matches_as_in_python(pattern):
    grammar = mw.Grammar.regex(pattern)
    for text in ("".join(letters) for n in range(6) for letters in itertools.product("ab-", repeat=n)):
        assert grammar.accepts(text) == bool(re.fullmatch(pattern, text)), text


@pytest.mark.parametrize("pattern", [r"(?!.*\bsorry\b).{1,280}", "((?!sorry).){1,280}", r"(\w+\s?){1,100}"])
def test_counts_do_not_multiply_states(pattern):
    masker = mw.Masker(_VOCABULARY, threads=1, limits=mw.Limits(automaton_states=5000))
    matcher = masker.compile(mw.Grammar.regex(pattern)).matcher()
    for byte in b"so sore a sorrow " * 3:
        assert bytes([byte]) in _allowed(matcher)
        assert matcher.accept_bytes(bytes([byte]))


def test_what_compiles_has_a_first_mask():
    outcomes = set()
    for work in (2**power for power in range(4, 20)):
        masker = mw.Masker(_VOCABULARY, threads=1, limits=mw.Limits(mask_work=work))
        try:
            compiled = masker.compile(mw.Grammar.regex(r"[0-9]*[0-4][0-9]{9}"))
        except mw.LimitError:
            outcomes.add("refused")
        else:
            assert b"123" in _allowed(compiled.matcher())
            outcomes.add("compiled")
    assert outcomes == {"refused", "compiled"}


_FIELDS = [r"[a-z]{1,6}", r"[^,]{2,7}", r"\w{6}", "x[a-z]{0,6}", "[0-9]+", "(a|bb)", "a?"]
_BOUNDS = ["", "", "{1,3}", "{2,4}", "*", "?"]


def test_patterns_that_are_cut_into_fields_match_as_in_python():
    random, cut, matched = Random(0), 0, 0

    def pattern(depth):
        def part():
            if depth and random.random() < 0.5:
                return f"({pattern(depth - 1)}){random.choice(_BOUNDS)}"
            return random.choice(_FIELDS) + random.choice([",", ",", r"\.", ";x", ""])

        return "".join(part() for _ in range(random.randint(1, 2)))

    for source in (pattern(2) for _ in range(150)):
        grammar = mw.Grammar.regex(source)
        cut += "length=" in str(grammar)
        for seed in range(4):
            text = grammar.sample(seed=seed)[:24]
            at = random.randint(0, len(text))
            for edited in (text, text[:at] + text[at + 1 :], text[:at] + random.choice("a,.") + text[at:]):
                expected = bool(re.fullmatch(source, edited))
                assert grammar.accepts(edited) == expected, (source, edited)
                matched += expected
    assert cut > 15 and matched > 300


def test_rounds_of_a_field_share_their_tables():
    masker = mw.Masker(_VOCABULARY, threads=1)
    matcher = masker.compile(mw.Grammar.regex(r'([0-9]+,"[^"\n]{1,80}"\n){1,20}')).matcher()
    misses = []
    for _ in range(3):
        for byte in b'17,"Keyboard"\n':
            assert bytes([byte]) in _allowed(matcher)
            assert matcher.accept_bytes(bytes([byte]))
        misses.append(masker.cache_info().misses)
    assert 0 < misses[1] == misses[2]


def test_a_tight_budget_finishes_a_large_multiple_without_meeting_every_remainder():
    masker = mw.Masker(_VOCABULARY, threads=1, limits=mw.Limits(automaton_states=200_000))
    schema = {"type": "integer", "multipleOf": 999_983, "minimum": 1}
    matcher = masker.compile(mw.Grammar.json_schema(schema, whitespace="compact")).matcher(max_tokens=8)
    assert {b"199", b"999", b"7"} <= _allowed(matcher)
    tokens = [*map(_TEXTS.index, [b"199", b"996", b"6"]), 0]
    assert matcher.validate_tokens(tokens) == len(tokens)
