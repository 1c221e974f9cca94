"""Measures the stress cases: each workload at its usual size and at ten times that, and each bad input.

Every case runs in a child process of its own, with a new Masker. Its time leaves out loading the
vocabulary, and its peak memory includes it. The exit status is 1 if a case fails or misses a target.
"""

import argparse
import multiprocessing
import resource
import sys
from collections.abc import Callable
from functools import partial
from multiprocessing.connection import Connection
from time import perf_counter, process_time
from typing import Any

import maskwright as mw
from support import stress_cases, workloads

WORKLOAD_SECONDS, BAD_INPUT_SECONDS, PEAK_MEGABYTES = 10, 1, 2000


def compile_constraint(masker: mw.Masker, kind: str, constraint: Any) -> mw.CompiledGrammar:
    return masker.compile(getattr(mw.Grammar, kind)(constraint))


def finishes(compiled: mw.CompiledGrammar, tokens: list[int]) -> bool:
    """Whether the masks allow these tokens and then a stop. `accept_token` must agree with each."""
    matcher, vocabulary = compiled.matcher(), compiled.vocabulary
    bitmask = mw.allocate_bitmask(1, vocabulary.size)
    for step, token in enumerate([*tokens, vocabulary.stop_token_ids[0]]):
        matcher.fill_bitmask(bitmask)
        is_allowed = bool(bitmask.item(token >> 5) >> (token & 31) & 1)
        assert matcher.accept_token(token) == is_allowed, f"the mask disagrees at step {step}"
        if not is_allowed:
            return False
    return matcher.is_finished


def check_workload(encoding: Any, case: stress_cases.Case, masker: mw.Masker) -> None:
    compiled = compile_constraint(masker, case.kind, case.constraint)
    assert finishes(compiled, encoding.encode_ordinary(case.accept)), "the valid text was refused"
    assert not finishes(compiled, encoding.encode_ordinary(case.reject)), "the near miss finished"


def check_bad_input(kind: str, constraint: Any, masker: mw.Masker) -> None:
    try:
        compile_constraint(masker, kind, constraint)
    except mw.GrammarError:
        return
    raise AssertionError("no error was raised")


def measure(check: Callable[[mw.Masker], None], vocabulary: mw.Vocabulary, parent: Connection) -> None:
    cpu, wall, failure = process_time(), perf_counter(), ""
    try:
        check(mw.Masker(vocabulary, threads=1))
    except (AssertionError, mw.GrammarError) as error:
        failure = f"{type(error).__name__}: {error}"
    cpu, wall = process_time() - cpu, perf_counter() - wall
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    parent.send((cpu, wall, peak / 1e6, failure))


def run_child(
    check: Callable[[mw.Masker], None], vocabulary: mw.Vocabulary, target: float, timeout: float
) -> list[str]:
    """The cells of a case's row, the last of which is its result."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=measure, args=(check, vocabulary, sender))
    child.start()
    sender.close()
    try:
        if not receiver.poll(timeout):
            return ["", "", "", f"stopped after {timeout:g} s"]
        cpu, wall, peak, failure = receiver.recv()
    except EOFError:
        return ["", "", "", "crashed"]
    finally:
        child.kill()
        child.join()
    result = failure or ("too slow" if cpu > target else "too large" if peak > PEAK_MEGABYTES else "ok")
    return [f"{cpu:.3f}", f"{wall:.3f}", f"{peak:,.0f}", result]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="the cases to run (default: all)")
    parser.add_argument("--vocabulary", choices=workloads.VOCABULARIES, default="llama3")
    parser.add_argument("--scales", type=int, nargs="+", default=[1, 10])
    parser.add_argument("--timeout", type=float, default=60, help="seconds after which a case is stopped")
    arguments = parser.parse_args()
    known = [*stress_cases.BAD, *stress_cases.LARGE]
    if unknown := set(arguments.names) - set(known):
        parser.error(f"no case is named {min(unknown)}; choose from {', '.join(known)}")
    encoding, stop = workloads.load_vocabulary(arguments.vocabulary)
    vocabulary = mw.Vocabulary.from_tokenizer(encoding, stop_token_ids=stop)

    print("| case | size | CPU s | wall s | peak MB | result |\n|---|--:|--:|--:|--:|---|", flush=True)
    results = []

    def report(name: str, size: str, check: Callable[[mw.Masker], None], target: float) -> None:
        cells = run_child(check, vocabulary, target, arguments.timeout)
        print(f"| {name} | {size} | {' | '.join(cells)} |", flush=True)
        results.append(cells[-1])

    for name in arguments.names or known:
        if name in stress_cases.BAD:
            report(name, "", partial(check_bad_input, *stress_cases.BAD[name]()), BAD_INPUT_SECONDS)
            continue
        for size in (scale * stress_cases.USUAL[name] for scale in arguments.scales):
            check = partial(check_workload, encoding, stress_cases.LARGE[name](size))
            report(name, f"{size:,}", check, WORKLOAD_SECONDS)
    print(f"\n{results.count('ok')} of {len(results)} are correct and within their targets.")
    sys.exit(set(results) != {"ok"})


if __name__ == "__main__":
    main()
