"""No escape code of a model, a schema or a row reaches a terminal, and a pipe gets results exactly."""

import json
import sys
from pathlib import Path

import pytest

CODES = "\x1b]0;title\x07\x9b2J\r"
VALIDATED = """
import pydantic, warnings
class T(pydantic.BaseModel):
    a: str
    @pydantic.field_validator("a")
    def check(value):
        warnings.warn(value)
        raise RuntimeError(value)
"""


@pytest.mark.parametrize(
    "line",
    [
        "generate Hi --gbnf codes.gbnf",
        "generate Hi --schema codes.json --confidence",
        "generate Hi --schema validated.py:T",
        "generate Hi --tools tools.json --tool-choice none",
        "generate --gbnf codes.gbnf --input rows.jsonl",
        "sample --gbnf codes.gbnf",
        "explain --gbnf codes.gbnf",
        "explain Hi --gbnf codes.gbnf --color never",
        "check --schema unsupported.json",
        "check --schema unsupported.json --lenient",
        "check --schema codes.json --text {}",
    ],
)
def test_escape_codes_are_shown_as_text(run, scripted, monkeypatch, line):
    Path("codes.gbnf").write_text(r'root ::= "\x1b]0;title\x07\x9b2J\r"')
    Path("codes.json").write_text(json.dumps({"properties": {CODES: {"const": CODES}}, "required": [CODES]}))
    Path("unsupported.json").write_text(json.dumps({"properties": {CODES: {"pattern": r"(a+)\1"}}}))
    Path("validated.py").write_text(VALIDATED)
    Path("tools.json").write_text('[{"name": "f"}]')
    Path("rows.jsonl").write_text(json.dumps({"id": CODES, "text": "Hi", CODES: "a"}))
    scripted.answer = lambda _: json.dumps({"a": CODES}) if "validated" in line else CODES
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    _, output, progress = run(line)
    shown = output + progress.replace("\r", "")  # The progress bar returns to the start of its line.
    assert "title" in shown or "'\\x1b'" in shown
    assert not set(shown) & set("\x1b\x07\x9b\r")


def test_a_pipe_gets_the_answer_exactly(run, scripted):
    scripted.answer = lambda _: CODES
    assert run("generate Hi --regex (?s).*")[:2] == (0, CODES + "\n")
