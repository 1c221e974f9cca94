"""`Masker`'s batch calls, against one matcher at a time."""

import gc
import random
import weakref

import numpy as np
import pytest

import maskwright as mw
from support.masks import STOP, allowed, ids


def grammar(n):
    code = {"type": "string", "pattern": f"^[a-{chr(ord('b') + n % 20)}]{{{n % 7},}}$"}
    return mw.Grammar.json_schema({"type": "object", "properties": {f"k{n}": code}, "required": [f"k{n}"]})


@pytest.fixture
def matchers(toy_masker):
    return [toy_masker.compile(mw.Grammar.literal(letter)).matcher() for letter in "xyz"]


@pytest.fixture(params=["at once", "in the background"])
def fill(request):
    if request.param == "at once":
        return mw.Masker.fill_bitmasks
    return lambda *arguments, **options: mw.Masker.fill_bitmasks_async(*arguments, **options).wait()


@pytest.mark.parametrize(("threads", "size"), [(1, 20), (2, 0), (2, 1), (2, 150), (5, 40)])
def test_a_batch_equals_a_loop(toy_vocabulary, fill, threads, size):
    masker, alone = mw.Masker(toy_vocabulary, threads=threads), mw.Masker(toy_vocabulary, threads=1)
    batch = [masker.compile(grammar(n)).matcher() for n in range(size)]
    twins = [alone.compile(grammar(n)).matcher() for n in range(size)]
    bitmask, chance = mw.allocate_bitmask(size, toy_vocabulary.size), random.Random(size)
    for _ in range(25):
        rows = chance.sample(range(size), size)
        fill(masker, batch, bitmask, rows=rows)
        masks = [allowed(twin, toy_vocabulary) for twin in twins]
        assert [ids(bitmask[row]) for row in rows] == masks
        tokens = [chance.choice([*sorted(mask), STOP]) for mask in masks]
        assert masker.accept_tokens(batch, tokens) == list(map(mw.Matcher.accept_token, twins, tokens))


def test_none_allows_everything_and_other_rows_stay(toy_masker, matchers, fill):
    bitmask = np.zeros((4, 9), np.int32)
    fill(toy_masker, iter([None, matchers[0]]), bitmask, rows=np.array([3, 1]))
    assert [ids(row) for row in bitmask] == [set(), {ord("x")}, set(), set(range(9 * 32))]


def foreign():
    return mw.Masker(mw.Vocabulary([b"a", b"."], stop_token_ids=[1])).compile(mw.Grammar.text()).matcher()


@pytest.mark.parametrize(
    ("choose", "rows", "error", "words"),
    [
        (lambda x, y, z: [x, y, x], None, ValueError, r"matchers\[2\] repeats matchers\[0\]"),
        (lambda x, y, z: [x, None], [1, 1], ValueError, "row 1 is in rows twice"),
        (lambda x, y, z: [x, y], [0], ValueError, "2 matchers but 1 rows"),
        (lambda x, y, z: [x, y, z, None], None, IndexError, "row 3"),
        (lambda x, y, z: [x, "y"], None, TypeError, r"matchers\[1\] must be a Matcher"),
        (lambda x, y, z: [x, foreign()], None, ValueError, "vocabulary of size 2"),
        (lambda x, y, z: x, None, TypeError, "matchers must be a list"),
    ],
)
def test_a_wrong_batch_fills_nothing(toy_masker, matchers, fill, choose, rows, error, words):
    bitmask = np.zeros((3, 9), np.int32)
    with pytest.raises(error, match=words):
        fill(toy_masker, choose(*matchers), bitmask, rows=rows)
    assert not bitmask.any()
    assert toy_masker.accept_tokens(matchers, list(b"xyy")) == [True, True, False]


@pytest.mark.parametrize(
    ("choose", "tokens", "error"),
    [
        (lambda x, y, z: [x, y], [ord("x")], ValueError),
        (lambda x, y, z: [x, x], [ord("x"), STOP], ValueError),
        (lambda x, y, z: [x, y], [ord("x"), -1], IndexError),
        (lambda x, y, z: [x, None], [ord("x"), 0], TypeError),
    ],
)
def test_a_wrong_batch_accepts_nothing(toy_masker, matchers, choose, tokens, error):
    with pytest.raises(error):
        toy_masker.accept_tokens(choose(*matchers), tokens)
    assert matchers[0].forced_bytes() == b"x"


@pytest.fixture
def exhausted(toy_vocabulary):
    """A matcher with so many places for a palindrome's middle that any step passes the limit on work."""
    masker = mw.Masker(toy_vocabulary, limits=mw.Limits(mask_work=1000))
    matcher = masker.compile(mw.Grammar.gbnf('root ::= "a" root "a" | "b" root "b" | ""')).matcher()
    with pytest.raises(mw.LimitError):
        for _ in range(5000):
            assert matcher.accept_token(ord("a"))
    return matcher


def test_a_row_that_fails_is_named_and_cleared(toy_masker, matchers, exhausted, fill):
    bitmask = mw.allocate_bitmask(4, toy_masker.vocabulary.size)
    with pytest.raises(mw.LimitError, match=r"matchers\[1\]: .*mask_work") as raised:
        fill(toy_masker, [matchers[0], exhausted, matchers[2], exhausted.fork()], bitmask)
    assert raised.value.failed == [1, 3]
    assert [ids(row) for row in bitmask] == [{ord("x")}, set(), {ord("z")}, set()]


def test_a_token_that_fails_spares_the_rest(toy_masker, matchers, exhausted):
    with pytest.raises(mw.LimitError, match=r"matchers\[0\]: .*mask_work") as raised:
        toy_masker.accept_tokens([exhausted, matchers[0]], list(b"ax"))
    assert (raised.value.failed, raised.value.accepted) == ([0], [False, True])
    assert matchers[0].is_complete


def test_a_pending_batch_keeps_its_matchers_and_its_bitmask(toy_masker, matchers):
    bitmask = np.zeros((3, 9), np.int32)
    pending, alive = toy_masker.fill_bitmasks_async(matchers, bitmask), weakref.ref(bitmask)
    del bitmask
    gc.collect()
    for use in (matchers[0].fork, matchers[1].reset, lambda: toy_masker.accept_tokens(matchers, [0, 0, 0])):
        with pytest.raises(RuntimeError, match="in use"):
            use()
    pending.wait()
    pending.wait()
    assert [ids(row) for row in alive()] == [{letter} for letter in b"xyz"]
    assert matchers[0].accept_bytes(b"x")
    del pending
    assert alive() is None


def test_pending_rows_are_refused_to_other_calls(toy_masker, matchers):
    x, y, z = matchers
    bitmask, logits = np.zeros((4, 9), np.int32), np.ones((4, 9 * 32), np.float32)
    pending = toy_masker.fill_bitmasks_async([x, None], bitmask, rows=[1, 3])
    uses = [
        lambda: y.fill_bitmask(bitmask, 1),
        lambda: y.fill_bitmask(bitmask.reshape(-1)[4:13]),
        lambda: toy_masker.fill_bitmasks([y, z], bitmask),
        lambda: toy_masker.fill_bitmasks_async([y], bitmask[3:]).wait(),
        lambda: toy_masker.fill_draft_bitmasks([y], [[0]], bitmask),
        lambda: mw.apply_bitmask(logits, bitmask),
    ]
    for use in uses:
        with pytest.raises(RuntimeError, match=r"row \d of the bitmask is in use"):
            use()
    assert not bitmask[::2].any() and (logits == 1).all()
    toy_masker.fill_bitmasks_async([y, z], bitmask, rows=[0, 2]).wait()
    mw.apply_bitmask(logits, bitmask, rows=[0, 2])
    pending.wait()
    assert [ids(row) for row in bitmask[:3]] == [{letter} for letter in b"yxz"]
    for use in uses:
        use()


@pytest.mark.parametrize("shape", ["chain", "tree"])
@pytest.mark.parametrize(("threads", "size", "budget"), [(1, 6, None), (2, 40, None), (2, 8, 24)])
def test_drafts_equal_a_fork_for_each_position(toy_vocabulary, shape, threads, size, budget):
    masker, chance = mw.Masker(toy_vocabulary, threads=threads), random.Random(size)
    compiled = [masker.compile(grammar(n)) for n in range(size)]
    batch, twins = ([each.matcher(max_tokens=budget) for each in compiled] for _ in range(2))
    everything = set(range(9 * 32))

    def draft_for(twin):
        """Tokens, parents, and for each row a matcher of its own, or None after an invalid token."""
        tokens, parents, states = [], [], [twin]
        for index in range(chance.randrange(7)):
            parents.append(index - 1 if shape == "chain" else chance.randrange(-1, index))
            state = states[parents[-1] + 1]
            mask = allowed(state, toy_vocabulary) if state else set()
            is_wild = not mask or chance.random() < 0.2
            tokens.append(chance.choice([-1, 10**20, STOP, *b'"a'] if is_wild else sorted(mask)))
            states.append(state.fork() if tokens[-1] in mask else None)
            assert not states[-1] or states[-1].accept_token(tokens[-1])
        return tokens, parents, states

    for _ in range(25):
        drafts, parents, states = zip(*map(draft_for, twins), strict=True)
        bitmask = np.zeros((7 * size, 9), np.int32)
        valid = masker.fill_draft_bitmasks(
            batch, drafts, bitmask, parents=parents if shape == "tree" else None
        )
        assert valid == [sum(map(bool, each)) - 1 for each in states]
        masks = [allowed(state, toy_vocabulary) if state else everything for each in states for state in each]
        assert [ids(row) for row in bitmask] == masks + [set()] * (len(bitmask) - len(masks))
        tokens = [chance.choice(sorted(allowed(twin, toy_vocabulary))) for twin in twins]
        assert all(masker.accept_tokens(batch + twins, tokens * 2))
        assert [each.budget_was_binding for each in batch] == [each.budget_was_binding for each in twins]


def test_drafts_at_chosen_rows(toy_masker, matchers):
    bitmask, everything = np.zeros((6, 9), np.int32), set(range(9 * 32))
    drafts = np.array([[ord("x")], [5]])
    assert toy_masker.fill_draft_bitmasks([matchers[0], None], drafts, bitmask, rows=[4, 1]) == [1, 1]
    assert [ids(row) for row in bitmask] == [set(), everything, everything, set(), {ord("x")}, {STOP}]


@pytest.mark.parametrize(
    ("drafts", "options", "error", "words"),
    [
        ([[1]], {}, ValueError, "2 matchers but 1 drafts"),
        ([1, 2], {}, TypeError, "each draft must be a list"),
        ([[1, 2], [3, 4]], {}, IndexError, "row 5"),
        ([[1], [2]], {"rows": [0, 1]}, ValueError, "row 1 is in rows twice"),
        ([[], [2]], {"rows": [0, 2**70]}, IndexError, "out of range"),
        ([[], [2, 3]], {"parents": [None, [-1]]}, ValueError, r"drafts\[1\]: .*2 tokens has 1 parents"),
        ([[], [2, 3]], {"parents": [None, [-1, 1]]}, ValueError, "parent of token 1 does not come before"),
        ([[], [2]], {"parents": [None, [-2]]}, ValueError, "cannot be negative"),
    ],
)
def test_wrong_drafts_fill_nothing(toy_masker, matchers, drafts, options, error, words):
    bitmask = np.zeros((5, 9), np.int32)
    with pytest.raises(error, match=words):
        toy_masker.fill_draft_bitmasks(matchers[:2], drafts, bitmask, **options)
    assert not bitmask.any()


def test_a_draft_that_fails_spares_the_rest(toy_masker, matchers, exhausted):
    bitmask = mw.allocate_bitmask(5, toy_masker.vocabulary.size)
    with pytest.raises(mw.LimitError, match=r"matchers\[1\]: .*mask_work") as raised:
        toy_masker.fill_draft_bitmasks([None, exhausted, matchers[0]], [[], [*b"a"], [*b"x"]], bitmask)
    assert (raised.value.failed, raised.value.valid) == ([1], [0, 0, 1])
    assert [ids(row) for row in bitmask[1:]] == [set(), set(), {ord("x")}, {STOP}]


def test_dropping_a_pending_batch_finishes_it(toy_vocabulary, matchers):
    bitmask = np.zeros((3, 9), np.int32)
    mw.Masker(toy_vocabulary).fill_bitmasks_async(matchers, bitmask)
    assert ids(bitmask[2]) == {ord("z")} and matchers[2].accept_bytes(b"z")
