"""`maskwright generate --input`: every row exactly once, whatever happens to a run."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import jsonschema
import pytest
from filelock import FileLock

from maskwright.cli import main
from support.tiny_models import byte_tokenizer, tiny_llama

SCHEMA = {
    "type": "object",
    "properties": {"n": {"type": "integer", "minimum": 0, "maximum": 999}},
    "required": ["n"],
    "additionalProperties": False,
}
LINES = [
    '{"id": "é\u2028", "prompt": "first\u2028line"}',
    '"second"',
    "",
    '{"id": 3, "prompt": oops}',
    '{"messages": [{"role": "user", "content": "fourth"}]}',
    '{"id": 5, "body": "fifth"}',
    json.dumps({"text": "long " * 500}),
    '"second"',
]


@pytest.fixture(scope="module")
def model(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("model")
    tiny_llama(259).save_pretrained(folder)
    byte_tokenizer().save_pretrained(folder)
    (folder / "chat_template.jinja").write_text("{% for m in messages %}{{ m.content }}\n{% endfor %}")
    return folder


@pytest.fixture
def command(model: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> list[str]:
    monkeypatch.chdir(tmp_path)
    Path("schema.json").write_text(json.dumps(SCHEMA))
    Path("in.jsonl").write_text("\n".join(LINES), encoding="utf-8-sig", newline="\r\n")
    return [
        "generate",
        "--schema",
        "schema.json",
        "--model",
        str(model),
        "--input",
        "in.jsonl",
        "--output",
        "out",
    ]


def rows() -> list[Any]:
    return [json.loads(line) for line in Path("out").read_text(encoding="utf-8").splitlines()]


def test_each_row_gets_an_answer_or_its_error(command: list[str]) -> None:
    assert main(command) == 1
    written = rows()
    assert [(row["row"], row.get("id")) for row in written] == list(
        enumerate(["é\u2028", None, None, None, 5, None, None], 1)
    )
    errors = {row["row"]: row["error"]["message"] for row in written if "error" in row}
    assert list(errors) == [3, 5, 6]
    assert errors[3].startswith("line 4: column 21") and '"prompt"' in errors[5] and "context" in errors[6]
    for row in written:
        if row["row"] not in errors:
            jsonschema.validate(row["output"], SCHEMA)
            assert 0 < row["fields"]["/n"]["probability"] <= 1
    assert written[1]["output"] == written[6]["output"]

    Path("out").unlink()
    main([*command, "Count the words.", "--think", "3"])
    assert "reasoning" in rows()[4]


def test_a_run_resumes_wherever_the_file_was_cut(command: list[str]) -> None:
    main(command)
    whole, expected = Path("out").read_bytes(), [(row["row"], row.get("output")) for row in rows()]
    first = whole.index(b"\n")
    cuts = [whole[:length] for length in (3, whole.index("é".encode()) + 1, first, first + 1, len(whole) - 9)]
    for left in [*cuts, whole[: first + 1] + b"\0" * 9, whole[first + 1 :], whole]:
        Path("out").write_bytes(left)
        assert main(command) == 1
        assert sorted((row["row"], row.get("output")) for row in rows()) == expected


def test_a_stored_row_of_version_1_is_resumed(command: list[str], model: Path) -> None:
    Path("model").symlink_to(model)
    Path("in.jsonl").write_text('{"prompt": "a", "id": 1}\n"b"\n')
    stored = {
        "row": 1,
        "output": {"n": 1},
        "run": {"version": 1, "task": "b7447b7be9ab0a9c", "input": "fee2f3d899ca81c6"},
    }
    Path("out").write_text(json.dumps(stored) + "\n")
    assert main([*command, "--model", "model"]) == 0
    assert [rows()[0], rows()[1]["row"]] == [stored, 2]


def test_an_output_of_something_else_is_left_alone(command: list[str], capsys: Any) -> None:
    def refusal(*more: str) -> str:
        before = Path("out").read_bytes()
        assert (main([*command, *more]), Path("out").read_bytes()) == (2, before)
        return capsys.readouterr().err.splitlines()[-1]

    main(command)
    assert "another constraint" in refusal("--system", "Be brief.")
    with FileLock(Path("out.lock").resolve()):
        assert "another run is writing out" in refusal()
    Path("in.jsonl").write_text("\n".join(LINES[1:]))
    assert "line 1 answers a row 1" in refusal()
    Path("out").write_text("My notes")
    assert "line 1 is not a row" in refusal()
    Path("out").write_text('{"row": 1, "prompt": "My own data"}')
    assert "line 1 is not a row" in refusal()
    Path("out").write_text('{"run": {"version": 2}}\n')
    assert "format version 2" in refusal()
    Path("in.jsonl").write_text(json.dumps(["a", "b"], indent=2))
    assert "not JSON Lines" in refusal()


def test_a_killed_run_of_200_rows_gives_each_row_once(command: list[str]) -> None:
    Path("in.jsonl").write_text(
        "".join(json.dumps({"id": n, "prompt": f"Row {n}"}) + "\n" for n in range(200))
    )
    # The process kills itself, with no chance to clean up, once half of the rows are on disk.
    code = (
        "import os, signal, sys; from maskwright.cli import main; synced = iter(range(1, 999));"
        "os.fsync = lambda _: next(synced) == 100 and os.kill(os.getpid(), getattr(signal, 'SIGKILL', 9));"
        "main(sys.argv[1:])"
    )
    assert subprocess.run([sys.executable, "-c", code, *command], capture_output=True).returncode != 0
    assert len(rows()) == 100
    assert main([*command, "--batch-size", "50"]) == 0
    assert [row["id"] for row in rows()] == list(range(200))
