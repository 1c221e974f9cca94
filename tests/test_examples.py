"""Runs the examples as a user would, and checks what they print."""

import json
import re
import runpy
from pathlib import Path
from typing import Any

import jsonschema
import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def run(capsys: pytest.CaptureFixture[str]) -> Any:
    def run_example(name: str) -> tuple[dict[str, Any], list[str]]:
        names = runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return names, capsys.readouterr().out.splitlines()

    return run_example


def test_typed_extraction(run: Any) -> None:
    names, lines = run("typed_extraction.py")
    assert (names["person"].age, names["person"].city) == (34, "Madrid")
    assert lines[1].startswith("Spain")


def test_numpy_loop(run: Any) -> None:
    names, lines = run("numpy_loop.py")
    document = json.loads(b"".join(map(names["vocabulary"].token_bytes, names["tokens"][:-1])))
    jsonschema.validate(document, names["SCHEMA"], format_checker=jsonschema.FormatChecker())
    assert len(names["tokens"]) <= 90
    assert lines[0].startswith('{"id": "')


def test_sql_grammar(run: Any) -> None:
    _, (query, rows) = run("sql_grammar.py")
    assert re.fullmatch("SELECT .* FROM employees.*;", query)
    assert "Ada" in rows


def test_speculative_decoding(run: Any) -> None:
    names, lines = run("speculative_decoding.py")
    jsonschema.validate(json.loads(lines[0]), names["SCHEMA"])
    tokens, passes = map(int, re.findall(r"\d+", lines[1]))
    assert passes < tokens


def test_overlapped_masks(run: Any) -> None:
    _, (answer, date, fruits) = run("overlapped_masks.py")
    assert answer in ("Yes", "No")
    assert re.fullmatch(r"\d{4}-\d\d-\d\d", date)
    jsonschema.validate(json.loads(fruits), {"type": "array", "items": {"type": "string"}})


def test_agent_loop(run: Any) -> None:
    _, (call, result, answer) = run("agent_loop.py")
    assert (call, result) == ('get_weather{"city": "Paris"}  [tool_calls]', "  -> sun, 21 C")
    assert answer == '{"sky": "sun", "celsius": 21}  [stop]'


def test_force_tool(run: Any) -> None:
    _, lines = run("force_tool.py")
    timer, music = "\n".join(lines).split("Play something by Nina Simone. -> play_music ")
    assert json.loads(timer.partition("-> set_timer ")[2]) == {"minutes": 20}
    assert "Simone" in json.loads(music)["artist"]
