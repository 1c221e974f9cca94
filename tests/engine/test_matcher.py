"""`Vocabulary`, `Masker` and `Matcher` as Python sees them."""

import copy
import gc
import weakref

import numpy as np
import pytest

import maskwright as mw
from support.masks import STOP, allowed, ids

WORDS = ["ab", "abc", "abd12", "true", "é"]
BYTES = [bytes([byte]) for byte in range(256)]


@pytest.fixture
def matcher(toy_masker):
    return toy_masker.compile(mw.Grammar.choice(WORDS)).matcher()


def test_masks_agree_with_a_search_of_the_word_list(matcher, toy_vocabulary):
    words = [word.encode() for word in WORDS]
    ordinary = set(range(toy_vocabulary.size)) - {STOP, 257, 258}
    for prefix in {word[:end] for word in words for end in range(len(word) + 1)}:
        matcher.reset()
        assert matcher.accept_bytes(prefix)
        longer = {token: prefix + toy_vocabulary.token_bytes(token) for token in ordinary}
        expected = {token for token, text in longer.items() if any(word.startswith(text) for word in words)}
        expected |= {STOP} if prefix in words else set()
        assert allowed(matcher, toy_vocabulary) == expected
        assert {token for token in range(toy_vocabulary.size) if matcher.validate_tokens([token])} == expected
        assert matcher.is_complete is (prefix in words)


def test_history(matcher, toy_vocabulary):
    start = allowed(matcher, toy_vocabulary)
    assert matcher.accept_token(np.int64(ord("a"))) and not matcher.accept_token(STOP)
    assert not matcher.accept_bytes(b"bx") and matcher.forced_bytes() == b"b"
    assert matcher.validate_tokens(np.array([ord("b"), ord("c"), ord("x")])) == 2
    forks = [matcher.fork(), copy.copy(matcher), copy.deepcopy(matcher)]
    assert matcher.accept_bytes(memoryview(b"bc")) and matcher.accept_token(STOP) and matcher.is_finished
    assert allowed(matcher, toy_vocabulary) == {STOP}
    assert all(allowed(fork, toy_vocabulary) == {ord("b")} for fork in forks)
    with pytest.raises(ValueError):
        matcher.rollback(4)
    matcher.rollback(3)
    assert allowed(matcher, toy_vocabulary) == start and not matcher.is_finished


def test_a_budget_steers_and_says_so(toy_masker, toy_vocabulary):
    compiled = toy_masker.compile(mw.Grammar.regex("x+;"))
    with pytest.raises(ValueError, match="3"):
        compiled.matcher(max_tokens=2)
    matcher = compiled.matcher(max_tokens=4)
    assert matcher.accept_token(ord("x")) and not matcher.budget_was_binding
    assert matcher.accept_token(ord("x")) and allowed(matcher, toy_vocabulary) == {ord(";")}
    assert matcher.accept_token(ord(";")) and matcher.budget_was_binding
    with pytest.raises(ValueError):
        matcher.accept_bytes(b"")


def test_forced_tokens_use_encode_and_pass_on_its_exception():
    def forced(encode):
        vocabulary = mw.Vocabulary([*BYTES, "<stop>"], stop_token_ids=[STOP], encode=encode)
        return mw.Masker(vocabulary).compile(mw.Grammar.literal("hey")).matcher().forced_tokens()

    assert forced(lambda text: list(text.encode()))[:3] == list(b"hey")
    assert forced(None) == []
    with pytest.raises(KeyError):
        forced({}.__getitem__)


def test_attributes():
    vocabulary = mw.Vocabulary([b"a", b"<s>", b"</s>"], stop_token_ids=[2], special_token_ids={1}, size=40)
    assert (vocabulary.size, vocabulary.stop_token_ids) == (40, [2])
    assert [vocabulary.token_bytes(token) for token in (0, 1, 39)] == [b"a", b"<s>", b""]
    masker, grammar = mw.Masker(vocabulary), mw.Grammar.text()
    compiled = masker.compile(grammar)
    assert compiled.grammar is grammar and compiled.vocabulary is masker.vocabulary is vocabulary
    assert allowed(compiled.matcher(), vocabulary) == {0, 2}
    assert masker.cache_info().bytes > 0 and masker.cache_info().misses > 0


def test_a_cycle_through_encode_is_collected():
    class Tokenizer:
        def encode(self, text):
            return []

    tokenizer = Tokenizer()
    tokenizer.masker = mw.Masker(mw.Vocabulary([b"a", b"."], stop_token_ids=[1], encode=tokenizer.encode))
    tokenizer.matcher = tokenizer.masker.compile(mw.Grammar.literal("a")).matcher()
    alive = weakref.ref(tokenizer)
    del tokenizer
    gc.collect()
    assert alive() is None


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda matcher: matcher.accept_token(-1), IndexError),
        (lambda matcher: matcher.accept_token(271), IndexError),
        (lambda matcher: matcher.accept_token(2**32 + ord("b")), IndexError),
        (lambda matcher: matcher.accept_token(-(2**70)), IndexError),
        (lambda matcher: matcher.accept_token(98.0), TypeError),
        (lambda matcher: matcher.accept_token("b"), TypeError),
        (lambda matcher: matcher.accept_bytes("b"), TypeError),
        (lambda matcher: matcher.accept_bytes(3), TypeError),
        (lambda matcher: matcher.validate_tokens([ord("b"), 10**6]), IndexError),
        (lambda matcher: matcher.validate_tokens(5), TypeError),
        (lambda matcher: matcher.rollback(-1), ValueError),
        (lambda matcher: matcher.rollback(2**70), ValueError),
    ],
)
def test_a_wrong_argument_leaves_the_matcher_as_it_was(matcher, toy_vocabulary, call, error):
    matcher.accept_bytes(b"a")
    with pytest.raises(error):
        call(matcher)
    assert allowed(matcher, toy_vocabulary) == {ord("b")}


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda _: mw.Vocabulary(["a", "."], stop_token_ids=[1]), TypeError, r"tokens\[0\] must be bytes"),
        (lambda _: mw.Vocabulary(BYTES, stop_token_ids=1), TypeError, "stop_token_ids"),
        (lambda _: mw.Vocabulary(BYTES, stop_token_ids=[-1]), ValueError, "negative"),
        (lambda _: mw.Vocabulary(BYTES, stop_token_ids=[999]), (ValueError, IndexError), "999"),
        (lambda _: mw.Vocabulary(BYTES, stop_token_ids=[0], size=3), ValueError, "size"),
        (lambda _: mw.Vocabulary(BYTES, stop_token_ids=[0], size=2**40), ValueError, "."),
        (lambda _: mw.Vocabulary(BYTES, stop_token_ids=[0], encode=1), TypeError, "encode"),
        (lambda masker: masker.vocabulary.token_bytes(271), IndexError, "271"),
        (lambda _: mw.Masker("gpt2"), TypeError, "from_tokenizer"),
        (lambda masker: mw.Masker(masker.vocabulary, threads=0), ValueError, "threads"),
        (lambda masker: mw.Masker(masker.vocabulary, cache_bytes=-1), ValueError, "cache_bytes"),
        (lambda masker: masker.compile({"type": "null"}), TypeError, "Grammar.json_schema"),
        (lambda masker: masker.compile(mw.Grammar.token("<absent>")), mw.GrammarError, "<absent>"),
        (lambda masker: masker.compile(mw.Grammar.text()).matcher(max_tokens=-1), ValueError, "max_tokens"),
        (lambda _: mw.Matcher(), TypeError, "."),
    ],
)
def test_wrong_arguments(toy_masker, call, error, words):
    with pytest.raises(error, match=words):
        call(toy_masker)


def words_of(memory, **layout):
    return np.ndarray(**({"shape": (2, 9), "dtype": np.int32} | layout), buffer=memory)


@pytest.mark.parametrize(
    ("view", "row", "error", "words"),
    [
        (lambda memory: words_of(memory, dtype=np.int64), 0, TypeError, "int32"),
        (lambda memory: words_of(memory, dtype=np.float32), 0, TypeError, "int32"),
        (lambda memory: words_of(memory, dtype=np.dtype("i4").newbyteorder()), 0, TypeError, "byte order"),
        (lambda memory: words_of(memory, shape=(2, 8)), 0, ValueError, "9 columns"),
        (lambda memory: words_of(memory, shape=(1, 2, 9)), 0, ValueError, "dimensions"),
        (lambda memory: words_of(memory, shape=()), 0, ValueError, "dimensions"),
        (lambda memory: words_of(memory, order="F"), 0, ValueError, "contiguous"),
        (lambda memory: words_of(memory)[:, ::-1], 0, ValueError, "contiguous"),
        (lambda memory: words_of(memory, strides=(8, 4)), 0, ValueError, "overlap"),
        (lambda memory: words_of(memory, strides=(0, 4)), 0, ValueError, "overlap"),
        (lambda memory: words_of(memory, offset=1), 0, ValueError, "aligned"),
        (lambda memory: words_of(memory, strides=(38, 4)), 0, ValueError, "aligned"),
        (lambda memory: words_of(memoryview(memory).toreadonly()), 0, ValueError, "read-only"),
        (lambda memory: memory, 0, TypeError, "NumPy array or a torch tensor"),
        (lambda memory: words_of(memory, shape=(0, 9)), 0, IndexError, "row 0"),
        (words_of, 2, IndexError, "row 2"),
        (words_of, -1, IndexError, "row -1"),
        (words_of, 2**64, IndexError, "out of range"),
        (words_of, 0.0, TypeError, "integer"),
    ],
)
def test_a_wrong_bitmask_is_refused_untouched(matcher, toy_masker, view, row, error, words):
    memory = bytearray(b"\x5a" * 256)
    for fill in (toy_masker.fill_bitmasks, toy_masker.fill_bitmasks_async):
        with pytest.raises(error, match=words):
            fill([matcher], view(memory), rows=[row])
    with pytest.raises(error, match=words):
        matcher.fill_bitmask(view(memory), row)
    assert memory == b"\x5a" * 256


@pytest.mark.parametrize(
    ("view", "row"),
    [
        (lambda whole: whole, 2),
        (lambda whole: whole[::-2], 1),
        (lambda whole: whole[1:, 2:11], 0),
        (lambda whole: whole[3], 0),
    ],
)
def test_only_the_chosen_row_of_a_view_is_written(matcher, toy_vocabulary, view, row):
    whole = np.full((4, 12), -1, np.int32)
    matcher.fill_bitmask(view(whole), row=row)
    written = np.atleast_2d(view(whole))[row]
    assert ids(written) == allowed(matcher, toy_vocabulary)
    written[:] = -1
    assert (whole == -1).all()


def test_a_mask_that_depends_on_an_item_s_text_is_not_reused_for_another():
    closers = [f",{digit}]".encode() for digit in range(1, 10)]
    tokens = [*closers, *(bytes([byte]) for byte in range(128)), b"<stop>"]
    masker = mw.Masker(mw.Vocabulary(tokens, stop_token_ids=[len(tokens) - 1]))
    schema = {"type": "array", "items": {"type": "integer"}, "uniqueItems": True}
    compiled, bitmask = masker.compile(mw.Grammar.json_schema(schema)), mw.allocate_bitmask(1, len(tokens))
    for digit in range(1, 10):
        matcher = compiled.matcher()
        assert matcher.accept_bytes(f"[{digit}".encode())
        matcher.fill_bitmask(bitmask)
        assert bitmask[0, 0] & 0b111111111 == 0b111111111 ^ 1 << (digit - 1)


def test_a_request_may_add_stop_tokens(toy_masker, toy_vocabulary):
    word, tag = 267, 257  # "ab" and <think>.
    matcher = toy_masker.compile(mw.Grammar.regex("(ab)+")).matcher(stop_token_ids=[word, tag, STOP])
    assert allowed(matcher, toy_vocabulary) == {ord("a")}
    assert not matcher.accept_token(word) and not matcher.accept_token(tag)
    assert matcher.validate_tokens([ord("a"), ord("b"), word, tag, STOP, ord("a")]) == 5
    assert matcher.accept_bytes(b"ab")
    for each in (matcher.fork(), matcher):
        assert allowed(each, toy_vocabulary) == {ord("a"), word, tag, STOP}
        assert each.accept_token(word) and each.is_finished and each._output(0, 9) == b"ab"
        assert allowed(each, toy_vocabulary) == {word, tag, STOP}
    matcher.reset()
    assert allowed(matcher, toy_vocabulary) == {ord("a")}


def test_added_stop_tokens_that_the_grammar_needs(toy_masker, toy_vocabulary):
    tag = mw.Grammar.token("<think>")
    last = toy_masker.compile(mw.Grammar.literal("a") + tag).matcher(stop_token_ids=[257])
    assert last.accept_bytes(b"a") and allowed(last, toy_vocabulary) == {257}
    assert last.accept_token(257) and last.is_finished
    for grammar, stop in [(tag + mw.Grammar.literal("a"), 257), (mw.Grammar.literal("x"), ord("x"))]:
        with pytest.raises(ValueError, match="stop_token_ids"):
            allowed(toy_masker.compile(grammar).matcher(stop_token_ids=[stop]), toy_vocabulary)
    with pytest.raises(IndexError):
        toy_masker.compile(tag).matcher(stop_token_ids=[toy_vocabulary.size])


def test_rollbacks_report_the_least_that_they_left(matcher):
    assert all(matcher.accept_token(byte) for byte in b"abd") and matcher.validate_tokens([*b"12"]) == 2
    assert matcher._take_rewound() is None
    matcher.rollback(2)
    assert matcher.accept_bytes(b"b") and matcher.accept_bytes(b"c")
    matcher.rollback(1)
    assert matcher._take_rewound() == (0, 1) and matcher._take_rewound() is None
