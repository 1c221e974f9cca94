"""Fixtures that the test files share. Costly ones are made once, on first use."""

import os
import re
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

import maskwright as mw
from support import workloads

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"

# What a full run on Linux may skip: hardware and libraries that the `dev` group does not bring, and
# cases that do not apply.
EXPECTED_SKIPS = re.compile(
    r"CUDA|triton|rfc3987|here the kernel can launch|history does not go on|network namespace",
    re.IGNORECASE,
)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport() -> Generator[None, Any, Any]:
    """With MASKWRIGHT_STRICT_SKIPS set, any other skip fails, so that no test drops out of CI unseen."""
    report = yield
    is_skipped = report.skipped and not hasattr(report, "wasxfail")
    if is_skipped and os.environ.get("MASKWRIGHT_STRICT_SKIPS"):
        file, _, reason = report.longrepr
        if not EXPECTED_SKIPS.search(f"{Path(file).name} {reason}"):
            report.outcome, report.longrepr = "failed", f"an unexpected skip in {file}: {reason}"
    return report


# A whole file is skipped while it is collected.
@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report() -> Generator[None, Any, Any]:
    return (yield from pytest_runtest_makereport())


@pytest.fixture(scope="session")
def toy_vocabulary() -> mw.Vocabulary:
    """Id `n` below 256 is byte `n`, 256 stops, 257 and 258 are special, and longer tokens follow."""
    special = [b"<|stop|>", b"<think>", b"</think>"]
    longer = [b'{"', b'":', b'": ', b'", "', b'"}', b"true", b"false", b"null", b"ab", b"abc", b"12"]
    tokens = [bytes([byte]) for byte in range(256)] + special + longer + ["é".encode()]
    return mw.Vocabulary(tokens, stop_token_ids=[256], special_token_ids=[257, 258])


@pytest.fixture(scope="session")
def toy_masker(toy_vocabulary: mw.Vocabulary) -> mw.Masker:
    return mw.Masker(toy_vocabulary, threads=2)


@pytest.fixture(scope="session")
def smollm2_tokenizer() -> Any:
    """Shared by all tests: copy it before changing a setting."""
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(SMOLLM2)


@pytest.fixture(scope="session")
def smollm2_model() -> Any:
    import torch
    from transformers import AutoModelForCausalLM

    return AutoModelForCausalLM.from_pretrained(SMOLLM2, dtype=torch.float32).eval()


@pytest.fixture(scope="session")
def llama3() -> tuple[Any, list[int]]:
    """Llama 3's tiktoken encoding and stop token ids."""
    return workloads.load_vocabulary("llama3")


@pytest.fixture(scope="session")
def harmony() -> tuple[Any, list[int]]:
    """gpt-oss's tiktoken encoding and stop token ids."""
    return workloads.load_vocabulary("harmony")


@pytest.fixture(scope="session")
def llama3_masker(llama3: tuple[Any, list[int]]) -> mw.Masker:
    return mw.Masker(mw.Vocabulary.from_tokenizer(llama3[0], stop_token_ids=llama3[1]))


@pytest.fixture(scope="session")
def harmony_masker(harmony: tuple[Any, list[int]]) -> mw.Masker:
    return mw.Masker(mw.Vocabulary.from_tokenizer(harmony[0], stop_token_ids=harmony[1]))


@pytest.fixture(scope="session")
def corpora() -> Path:
    """The folder of public corpora. A test that asks for it is skipped where they are missing."""
    for name in ("maskbench.tar.xz", "json-schema-test-suite.tar.xz"):
        if not (workloads.CORPORA / name).exists():
            pytest.skip(f"{name} is missing: run .ci/fetch-corpora FOLDER, and set MASKWRIGHT_CORPORA to it")
    return workloads.CORPORA
