"""Threads, forks, small stacks and Ctrl-C.

A failure here would be a hang or a crash, so each scenario runs in a process of its own.
"""

import _thread
import functools
import gc
import itertools
import os
import pickle
import signal
import subprocess
import sys
import sysconfig
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import maskwright as mw
from support.masks import STOP, allowed, ids

SCENARIOS = {}


def scenario(function):
    SCENARIOS[function.__name__] = function
    return function


@functools.cache
def vocabulary():
    triples = [bytes(letters) for letters in itertools.product(b'abcdefghijklmnop", ', repeat=3)]
    return mw.Vocabulary(
        [bytes([byte]) for byte in range(256)] + [b"<stop>"] + triples, stop_token_ids=[STOP]
    )


def new_masker(threads=3):
    """Its cache is so small that tables are built and evicted all the time."""
    return mw.Masker(vocabulary(), threads=threads, cache_bytes=20_000)


def new_matchers(masker, seed):
    patterns = [f"[a-{letter}]{{{seed % 5},}},[b-{letter}]+" for letter in "cdefghijklmn"]
    return [masker.compile(mw.Grammar.regex(pattern)).matcher() for pattern in patterns]


def masks_of_a_run(masker, seed):
    matchers = new_matchers(masker, seed)
    bitmask, masks = mw.allocate_bitmask(len(matchers), vocabulary().size), []
    for step, token in enumerate(b"abcab,bc"):
        if step % 2:
            masker.fill_bitmasks(matchers, bitmask)
        else:
            masker.fill_bitmasks_async(matchers, bitmask).wait()
        masks.append(bitmask.tobytes())
        assert all(masker.accept_tokens(matchers, [token] * len(matchers)))
    return masks


@scenario
def importing_leaves_the_gil_as_it_was():
    has_gil = not sysconfig.get_config_var("Py_GIL_DISABLED")
    assert getattr(sys, "_is_gil_enabled", lambda: True)() == has_gil


@scenario
def collections_during_a_compile_on_the_main_thread():
    # Without the GIL, a collection stops every thread, while the main one stops to look for Ctrl-C.
    masker, done = new_masker(), threading.Event()
    expected = masks_of_a_run(masker, 0)

    def collect():
        while not done.wait(0.002):
            gc.collect(0)
            assert masks_of_a_run(masker, 0) == expected

    both = [{"pattern": f"^[ab]*{letter}[ab]{{40}}$"} for letter in "ab"]
    with ThreadPoolExecutor(2) as executor:
        others = [executor.submit(collect) for _ in range(2)]
        try:
            with pytest.raises(mw.LimitError):
                masker.compile(mw.Grammar.json_schema({"type": "string", "allOf": both}))
        finally:
            done.set()
        assert [other.result() for other in others] == [None, None]


@scenario
def threads_share_a_masker():
    expected = [masks_of_a_run(new_masker(1), seed) for seed in range(5)]
    with ThreadPoolExecutor(4) as executor:
        runs = executor.map(functools.partial(masks_of_a_run, new_masker()), range(40))
        assert list(runs) == expected * 8


@scenario
def two_threads_use_one_matcher():
    matcher = new_masker().compile(mw.Grammar.regex("[a-f]*,[g-p]*")).matcher()
    before = allowed(matcher, vocabulary())
    matcher.accept_token(ord(","))
    after = allowed(matcher, vocabulary())
    sys.setswitchinterval(1e-6)

    def use(_):
        for _ in range(300):
            try:
                assert allowed(matcher, vocabulary()) in (before, after)
                matcher.reset()
                matcher.validate_tokens([ord("a")] * 200)
                matcher.accept_token(ord(","))
            except RuntimeError as error:
                assert "in use by another thread" in str(error)

    with ThreadPoolExecutor(3) as executor:
        list(executor.map(use, range(3)))


@scenario
def forking_while_other_threads_work():
    masker, done = new_masker(), threading.Event()
    expected = masks_of_a_run(masker, 0)

    def keep_busy():
        for seed in itertools.takewhile(lambda _: not done.is_set(), itertools.count()):
            masks_of_a_run(masker, seed)

    with ThreadPoolExecutor(2) as executor:
        others = [executor.submit(keep_busy) for _ in range(2)]
        try:
            for seed in range(15):
                matchers, bitmask = new_matchers(masker, seed), mw.allocate_bitmask(12, vocabulary().size)
                pending = masker.fill_bitmasks_async(matchers, bitmask)
                if (child := os.fork()) == 0:
                    status = 1
                    try:
                        pending.wait()
                        assert [ids(row) for row in bitmask] == [allowed(m, vocabulary()) for m in matchers]
                        assert masks_of_a_run(masker, 0) == expected
                        assert not os.path.isdir("/proc/self/task") or len(os.listdir("/proc/self/task")) > 1
                        status = 0
                    finally:
                        os._exit(status)
                pending.wait()
                assert os.waitpid(child, 0)[1] == 0
        finally:
            done.set()
        assert [other.result() for other in others] == [None, None]


@scenario
def deep_input_on_a_small_stack():
    def work():
        masker, depth = new_masker(), 3000
        limits = mw.Limits(nesting=2 * depth)
        schema = {"type": "null"}
        for _ in range(depth):
            schema = {"type": "array", "items": schema}
        with pytest.raises(mw.LimitError):
            mw.Grammar.json_schema(schema)
        grammar = mw.Grammar.json_schema(schema, limits=limits)
        for _ in range(depth):
            grammar = (grammar + mw.Grammar.literal(".")).optional()
        restored = pickle.loads(pickle.dumps(grammar))
        matcher = masker.compile(restored).matcher()
        assert all(matcher.accept_token(ord("[")) for _ in range(depth))
        assert ord("n") in allowed(matcher.fork(), vocabulary()) and str(grammar)
        # Python 3.13 itself overflows a small stack in freeing any deep object, even a nested list.
        return (schema, grammar, restored) if sys.version_info[:2] == (3, 13) else None

    threading.stack_size(128 << 10)
    with ThreadPoolExecutor(1) as executor:
        executor.submit(work).result()


@scenario
def ctrl_c_stops_a_compile_that_would_not_end():
    # No string is in both sets, but to find that out takes 2**40 states.
    both = [{"pattern": f"^[ab]*{letter}[ab]{{40}}$"} for letter in "ab"]
    limits = mw.Limits(normalization_work=2**60, automaton_states=2**31)
    masker = mw.Masker(vocabulary(), limits=limits)
    bystander = masker.compile(mw.Grammar.text()).matcher()

    def interrupt():
        # This thread gets to run, and to use the engine, in the middle of the compile.
        assert bystander.accept_token(ord("a"))
        _thread.interrupt_main()

    # A shell starts its background jobs with Ctrl-C ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.3, interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        masker.compile(mw.Grammar.json_schema({"type": "string", "allOf": both}, limits=limits))
    assert allowed(masker.compile(mw.Grammar.literal("z")).matcher(), vocabulary()) == {ord("z")}


@scenario
def ctrl_c_stops_a_budget_that_would_not_end():
    # A tight budget has to search for the rest of a multiple after each of these tokens.
    numbers = [str(number).encode() for number in range(10**5)]
    digits = mw.Vocabulary([*numbers, b"<stop>"], stop_token_ids=[len(numbers)])
    masker = mw.Masker(digits, limits=mw.Limits(mask_work=2**60, automaton_states=2**31))
    bystander = masker.compile(mw.Grammar.text()).matcher()

    def interrupt():
        assert bystander.accept_token(1)
        _thread.interrupt_main()

    signal.signal(signal.SIGINT, signal.default_int_handler)
    grammar = mw.Grammar.json_schema({"type": "integer", "multipleOf": 9_999_999_967})
    matcher = masker.compile(grammar).matcher(max_tokens=5)
    for call in (
        functools.partial(matcher.validate_tokens, [7]),
        functools.partial(matcher.accept_token, 7),
        functools.partial(allowed, matcher, digits),
    ):
        threading.Timer(0.1, interrupt).start()
        with pytest.raises(KeyboardInterrupt):
            call()
    matcher.set_budget(10**6)
    assert matcher.accept_token(0) and matcher.accept_token(len(numbers))


@pytest.mark.parametrize("name", SCENARIOS)
def test_scenario(name):
    if name.startswith("forking") and not hasattr(os, "fork"):
        pytest.skip("this system cannot fork")
    subprocess.run([sys.executable, __file__, name], check=True, timeout=120)


if __name__ == "__main__":
    SCENARIOS[sys.argv[1]]()
