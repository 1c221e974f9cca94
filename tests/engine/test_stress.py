"""Large workloads and bad inputs. MASKWRIGHT_STRESS_SCALE=10 makes the workloads ten times as large.

support/stress.py measures the time and memory of the same cases.
"""

import os
from typing import Any

import pytest

import maskwright as mw
from support.stress import compile_constraint, finishes
from support.stress_cases import BAD, LARGE, USUAL

SCALE = int(os.environ.get("MASKWRIGHT_STRESS_SCALE", "1"))


@pytest.mark.parametrize("name", LARGE)
def test_large_workload(name: str, llama3: tuple[Any, list[int]], llama3_masker: mw.Masker) -> None:
    case, encode = LARGE[name](USUAL[name] * SCALE), llama3[0].encode_ordinary
    compiled = compile_constraint(llama3_masker, case.kind, case.constraint)
    assert finishes(compiled, encode(case.accept))
    assert not finishes(compiled, encode(case.reject))


@pytest.mark.parametrize("name", BAD)
def test_bad_input(name: str, llama3_masker: mw.Masker) -> None:
    with pytest.raises(mw.GrammarError):
        compile_constraint(llama3_masker, *BAD[name]())
