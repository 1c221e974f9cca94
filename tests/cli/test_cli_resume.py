"""A bulk run gives every row exactly once, under one task, whatever happens to it."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from filelock import FileLock

COMMAND = "generate --regex [a-zé]+ --input in.jsonl --output out"


def write_rows(*rows):
    Path("in.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


def stored(name="out"):
    return [json.loads(line) for line in Path(name).read_text(encoding="utf-8").splitlines()]


@pytest.fixture
def echo(scripted):
    scripted.answer = lambda prompt: prompt.rpartition("[user]")[2].strip()
    return scripted


def test_a_run_resumes_wherever_the_file_was_cut(run, echo):
    write_rows("é", [5], "two", "three")
    run(COMMAND)
    whole = Path("out").read_bytes()
    first = whole.index(b"\n")
    cuts = [whole[:length] for length in (3, whole.index("é".encode()) + 1, first, first + 1, len(whole) - 9)]
    for left in [*cuts, whole[: first + 1] + b"\0" * 9, whole[first + 1 :], whole]:
        Path("out").write_bytes(left)
        assert (run(COMMAND)[0], Path("out").read_bytes()) == (1, whole)
    assert sorted(os.listdir()) == ["in.jsonl", "out"]


def test_a_shortened_row_is_an_error_until_it_gets_more_tokens(run, echo):
    write_rows("ab", "abcdefgh", "cd")
    for answered in (3, 0):
        echo.prompts.clear()
        status, _, progress = run(COMMAND, "--max-tokens", 4)
        assert (status, len(echo.prompts), "1 with an error" in progress) == (1, answered, True)
        assert "--max-tokens" in progress
    row = stored()[1]
    assert (row["output"], row["finish_reason"], row["error"]["type"]) == ("abc", "length", "ShortenedError")
    assert (run(COMMAND, "--max-tokens", 9)[0], len(echo.prompts)) == (0, 1)
    assert [row["output"] for row in stored()] == ["ab", "abcdefgh", "cd"]


def test_a_failure_that_may_pass_is_tried_again(run, echo):
    write_rows("one", "two", "three")
    answer = echo.answer
    echo.answer = lambda prompt: answer(prompt) if "two" not in prompt else [][0]
    assert run(COMMAND)[0] == 1
    echo.answer = answer
    assert run(COMMAND)[0] == 0
    assert [row["output"] for row in stored()] == ["one", "two", "three"]


@pytest.mark.parametrize(
    ("name", "flags", "answer"),
    [
        ("schema", "--schema order.json --system Hi --model model", '{"rush": true}'),
        ("component", "--schema api.yaml#/components/schemas/Count --model model", "3"),
        ("pointer", "--schema api.yaml#/lib/Flag --model model", "true"),
        ("type", "--schema shop.py:Order --model model", '{"rush": true}'),
        ("tools", "--tools tools.json --model model", "No."),
        ("default-model", "--choice yes no", "yes"),
        ("shortened", "--regex [a-z]{2,9} --model model", "whole"),
    ],
)
def test_a_file_that_the_first_release_left_half_done(run, scripted, monkeypatch, name, flags, answer):
    """Commit 5115f25 wrote these files."""
    shutil.copytree(Path(__file__).parent / "released", ".", dirs_exist_ok=True)
    monkeypatch.setattr("maskwright._bulk.models.DEFAULT_MODEL", "a-later-default")
    scripted.answer, output = lambda _: answer, Path(f"{name}.out")
    before = output.read_bytes().rpartition(b"\n")[0]
    command = f"generate 'Extract the order.' {flags} --input in.jsonl --output {output}"
    for _ in range(2):
        status, _, progress = run(command)
        assert (status, progress.splitlines()[-1]) == (1, "6 rows, 1 with an error")
    assert [row["row"] for row in stored(output)] == [1, 2, 3, 4, 5, 6]
    assert output.read_bytes().startswith(before) == (name != "shortened")
    assert scripted.loaded == ["model" if "--model" in flags else "HuggingFaceTB/SmolLM2-135M-Instruct"]
    assert run(command.replace("Extract", "Cancel"))[0] == 2


TYPE = """
import datetime, random, typing, pydantic
class T(pydantic.BaseModel):
    at: %s = datetime.datetime.now()
    kind: typing.Literal[tuple(random.sample("abcdefgh", 8))] = random.choice("abcdefgh")
    default: typing.Literal[%s] = 1
"""
REQUEST = '{"tools": [{"name": "a"}], "response_format": {"type": "json_schema", "schema": {"type": "%s"}}}'
PAIR = '{"properties": {"%s": {}, "%s": {}}}'


@pytest.mark.parametrize(
    ("flags", "first", "second"),
    [
        ("--schema main.json --document part.json", '{"type": "integer"}', '{"type": "boolean"}'),
        ("--schema part.json#/lib", '{"lib": {"type": "integer"}}', '{"lib": {"type": "boolean"}}'),
        ("--schema part.json", PAIR % ("a", "b"), PAIR % ("b", "a")),
        ("--tools part.json", REQUEST % "integer", REQUEST % "boolean"),
        ("--regex [12] --examples part.json", '["a", "1"]', '["a", "2"]'),
        ("--schema part.py:T", TYPE % ("datetime.datetime", 1), TYPE % ("datetime.datetime", "1, 2")),
        ("--schema part.py:T", TYPE % ("pydantic.NaiveDatetime", 1), TYPE % ("pydantic.AwareDatetime", 1)),
    ],
    ids=["document", "pointer", "order", "response_format", "examples", "type", "unwritten"],
)
def test_a_resume_takes_its_own_task_and_no_other(run, scripted, flags, first, second):
    scripted.answer = lambda _: "1"
    Path("main.json").write_text('{"$ref": "part.json"}')
    write_rows("a")
    for content, is_refused in [(first, False), (first, False), (second, True)]:
        Path("part.py" if ".py" in flags else "part.json").write_text(content)
        status, _, error = run(f"generate {flags} --input in.jsonl --output out --max-tokens 99")
        assert (status == 2, "another constraint" in error) == (is_refused, is_refused), error


def test_an_output_of_something_else_is_left_alone(run, echo):
    def refusal(*more):
        before = Path("out").read_bytes()
        status, _, error = run(command, *more)
        assert (status, Path("out").read_bytes()) == (2, before)
        return error

    Path("schema.json").write_text('{"type": "boolean"}')
    command = "generate --schema schema.json --input in.jsonl --output out"
    write_rows("true", "false")
    assert run(command)[0] == 0
    for flag in ("--system=Hi", "--model=other", "--lenient", "--no-closed-objects", "--no-all-fields"):
        assert "another constraint" in refusal(flag)
    with FileLock(Path("out.lock").resolve()):
        assert "another run is writing out" in refusal()
    write_rows("false")
    assert "line 1 answers a row 1" in refusal()
    for content in ("My notes", '{"row": 1, "prompt": "My own data"}'):
        Path("out").write_text(content)
        assert "line 1 is not a row" in refusal()
    Path("out").write_text('{"run": {"version": 2}}\n')
    assert "format version 2" in refusal()
    Path("in.jsonl").write_text(json.dumps(["a", "b"], indent=2))
    assert "not JSON Lines" in refusal()


def test_a_killed_run_gives_each_row_once(run, byte_model):
    write_rows(*({"id": n, "prompt": f"Row {n}"} for n in range(200)))
    command = ["generate", "--regex", "[ab]", "--input", "in.jsonl", "--output", "out", "--model", byte_model]
    # The process kills itself, with no chance to clean up, as it comes to row 101.
    code = (
        "import os, sys; from maskwright.cli import main, _results; write = _results.Results.write;"
        "_results.Results.write = lambda *it: os.kill(os.getpid(), 9) if it[1]['row'] > 100 else write(*it);"
        "main(sys.argv[1:])"
    )
    assert subprocess.run([sys.executable, "-c", code, *command], capture_output=True).returncode != 0
    assert len(stored()) == 100
    assert run("", *command, "--batch-size", 50)[0] == 0
    assert [row["id"] for row in stored()] == list(range(200))
    assert sorted(os.listdir()) == ["in.jsonl", "out"]
