"""Cases that restate public bug reports on other engines. They are model-labelled."""

import json
from pathlib import Path
from typing import Any

import pytest

import maskwright as mw

FILES = [Path(__file__).parents[1] / "data" / name for name in ("report_cases.jsonl", "input_cases.jsonl")]
CASES = [json.loads(line) for file in FILES for line in file.read_text(encoding="utf-8").splitlines()]


def masks_admit(compiled: mw.CompiledGrammar, text: str) -> bool:
    """Whether each byte of the text, and then the stop token, is in the mask when its turn comes."""
    matcher, bitmask = compiled.matcher(), mw.allocate_bitmask(1, compiled.vocabulary.size)
    for token in [*text.encode(), *compiled.vocabulary.stop_token_ids]:
        matcher.fill_bitmask(bitmask)
        allowed = bool(int(bitmask[0, token // 32]) >> token % 32 & 1)
        assert matcher.accept_token(token) == allowed
        if not allowed:
            return False
    return True


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_report_case(case: dict[str, Any], toy_masker: mw.Masker) -> None:
    grammar = getattr(mw.Grammar, case["kind"])(case["constraint"], **case.get("options", {}))
    compiled = toy_masker.compile(grammar)
    for expected, texts in ((True, case["accept"]), (False, case["reject"])):
        for text in texts:
            assert (grammar.accepts(text), masks_admit(compiled, text)) == (expected, expected), text
