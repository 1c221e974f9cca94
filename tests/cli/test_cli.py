"""The `maskwright` command: what it prints, where, and with which exit status."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

import jsonschema
import pytest

from support.tiny_models import tiny_llama
from support.wheels import open_wheel

SCHEMA = {
    "type": "object",
    "properties": {"café": {"type": "boolean"}, "age": {"type": "integer"}},
    "required": ["café", "age"],
    "additionalProperties": False,
}
VALID = '{"café": true, "age": 3}'
TOOL = {"type": "function", "function": {"name": "order", "parameters": SCHEMA}}
CALL = f'<tool_call>\n{{"name": "order", "arguments": {VALID}}}\n</tool_call>'
FILES = {
    "schema": (json.dumps(SCHEMA, indent=1, ensure_ascii=False), VALID),
    "tools": (json.dumps([TOOL], indent=1, ensure_ascii=False), CALL),
    "gbnf": ('# A comment\nroot ::= "café" digit\ndigit ::= [0-9]\n', "café1"),
    "lark": ('// A comment\nstart: "café" DIGIT\nDIGIT: /[0-9]/\n', "café1"),
}


@pytest.fixture(autouse=True)
def files(run: Any) -> None:
    for name, (content, _) in FILES.items():
        Path(name).write_text(content, encoding="utf-8")


@pytest.fixture(scope="module")
def model(tmp_path_factory: pytest.TempPathFactory, smollm2_tokenizer: Any) -> Path:
    folder = tmp_path_factory.mktemp("model")
    tiny_llama().save_pretrained(folder)
    smollm2_tokenizer.save_pretrained(folder)
    return folder


@pytest.mark.parametrize("kind", FILES)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_files_as_people_save_them(run: Any, kind: str, encoding: str) -> None:
    content, text = FILES[kind]
    Path("file").write_text(content, encoding=encoding, newline="\r\n")
    Path("text").write_text(text + "\n", encoding=encoding, newline="\r\n")
    assert run(f"check --{kind} file --text-file text") == (0, "accepted\n", "")
    assert run(f"check --{kind} file --text", text.replace("café", "cafe"))[0] == 1


@pytest.mark.parametrize(
    ("kind", "content"),
    [
        ("schema", json.dumps({"type": "json_schema", "json_schema": {"name": "x", "schema": SCHEMA}})),
        ("tools", json.dumps({"model": "any", "messages": [], "tools": [TOOL]})),
        ("tools", json.dumps({"result": {"tools": [{"name": "order", "inputSchema": SCHEMA}]}})),
        ("schema", f"```json\n{json.dumps(SCHEMA)}\n```\n"),
        ("tools", json.dumps(TOOL)),
        ("tools", json.dumps({"name": "other"}) + "\n" + json.dumps(TOOL) + "\n"),
    ],
)
def test_wrappers(run: Any, kind: str, content: str) -> None:
    Path("file").write_text(content)
    assert run(f"check --{kind} file --text", FILES[kind][1])[0] == 0
    assert run(f"check --{kind} file --text", FILES[kind][1].replace("true", "1"))[0] == 1


@pytest.mark.parametrize(
    ("line", "report"),
    [
        (
            """--schema schema --text '{\n "café": maybe}'""",
            "rejected at line 2, column 10: found 'm', expected 'false,' or 'true,'\n"
            '   "café": maybe}\n'
            "           ^\n",
        ),
        (
            "--choice 日本é 日本 --text 日本è",
            "rejected at line 1, column 3: found 'è', expected 'é' or the end of the text\n"
            "  日本è\n"
            "      ^\n",
        ),
        (
            "--regex '[0-9]{3}' --text 12",
            "rejected at line 1, column 3: found the end of the text, expected '0' to '9'\n  12\n    ^\n",
        ),
    ],
)
def test_rejection_points_at_the_first_bad_character(run: Any, line: str, report: str) -> None:
    assert run(f"check {line}") == (1, report, "")


def test_json_options(run: Any) -> None:
    swapped = '{"age": 3, "café": true}'
    status, report, _ = run("check --schema schema --text", swapped)
    assert (status, "--key-order any" in report) == (1, True)
    assert run("check --schema schema --key-order any --text", swapped)[0] == 0
    assert run("check --schema schema --whitespace compact --text", VALID)[0] == 1
    Path("outer").write_text('{"$ref": "schema"}')
    assert run("check --schema outer --document schema --text", VALID)[0] == 0
    Path("loose").write_text(json.dumps({"type": "string", "pattern": r"(a+)\1"}))
    status, _, error = run("check --schema loose")
    assert (status, "loose: #/pattern" in error) == (2, True)
    status, _, error = run("check --schema loose --lenient")
    assert (status, error.startswith("warning: #/pattern")) == (0, True)


@pytest.mark.parametrize(
    ("line", "content", "message"),
    [
        ("check", b"", "one of the arguments --schema"),
        ("check --regex a --choice b", b"", "not allowed with"),
        ("check --regex 'a('", b"", "--regex: .*column"),
        ("check --regex a --whitespace compact", b"", "--whitespace applies only"),
        ("check --schema absent.json", b"", "cannot read absent.json"),
        ("check --schema file", b"", "file: "),
        ("check --schema file", b'{\n"type": "string",\n}', "file: line [23]"),
        ("check --gbnf file", b'root ::= a\na ::= "caf\xe9"', "file: .*line 2"),
        ("check --tools file", b'[\n{"name": }]', "file: line 2, column 10"),
        ("check --tools file", b"```\n[{},]\n```", "file: line 2, .*trailing comma"),
        ("check --tools file", b"// Tools\n[]", "file: line 1, .*no comments"),
        ("check --schema file", "{}".encode("utf-16"), "file: line 1: .*save the file as UTF-8"),
        ("check --tools file", b"- name: order", "file: line 1, .*must end in .yaml"),
        ("check --tools file", b"[1]", r"file: tools\[0\]"),
        ("check --tools file", b"[]", "file: expected a list of tools"),
        ("check --tools tools --tool-choice absent", b"", "absent"),
        ("generate Hi --regex a --max-tokens 0", b"", "--max-tokens"),
        ("generate Hi --regex a --model ./absent", b"", "cannot load the model ./absent"),
        ("generate Hi --regex a --device abacus", b"", "--device abacus"),
        ("explain --regex a --model any", b"", "needs a PROMPT"),
    ],
)
def test_bad_input_gets_one_line(run: Any, line: str, content: bytes, message: str) -> None:
    Path("file").write_bytes(content)
    status, output, error = run(line)
    assert (status, output) == (2, "")
    assert re.fullmatch(f"maskwright: .*{message}.*\n", error)


def test_generate(run: Any, model: Path) -> None:
    status, output, progress = run("generate Hi --schema schema --max-tokens 20 --confidence --model", model)
    assert re.search(r'\d%  +\d+\.\d%  "/café"', progress)
    jsonschema.validate(json.loads(output), SCHEMA)
    assert (status, "Loading" in progress) == ("shortened" in progress, True)
    status, output, error = run("generate Hi --schema schema --max-tokens 2 --model", model)
    assert (status, output, error.count("\n")) == (2, "", 1)


def test_a_shortened_answer_is_an_error(run: Any, scripted: Any) -> None:
    scripted.answer = lambda _: "a" * 300
    assert run("generate Hi --regex a+")[:2] == (0, "a" * 300 + "\n")
    status, output, error = run("generate Hi --regex a+ --max-tokens 4")
    assert (status, output, "--max-tokens" in error) == (1, "aaa\n", True)
    scripted.answer = lambda _: CALL
    assert run("generate Hi --tools tools --max-tokens", len(CALL.encode()) - 1)[:2] == (1, "")


@pytest.mark.parametrize("count", [0, 1, 2])
def test_the_model_chooses_how_many_tools_to_call(run: Any, scripted: Any, count: int) -> None:
    scripted.answer = lambda _: "\n".join([CALL] * count) or "No tool fits."
    status, output, _ = run("generate Hi --tools tools")
    calls = [call["function"] for call in json.loads(output)["tool_calls"] or ()]
    assert (status, calls) == (0, [{"name": "order", "arguments": VALID}] * count)


def test_a_gguf_file_runs_without_torch(tmp_path: Path) -> None:
    pytest.importorskip("llama_cpp")
    from support.gguf_models import write_random_model

    write_random_model(tmp_path / "model.gguf")
    code = (
        "import sys; from maskwright.cli import main; assert main(sys.argv[1:]) == ('torch' in sys.modules)"
    )
    flags = ["generate", "Hi", "--regex", "[0-9]{3}", "--model", "model.gguf"]
    assert re.fullmatch(rb"\d{3}\n", subprocess.check_output([sys.executable, "-c", code, *flags]))


def test_explain_a_text(run: Any) -> None:
    # This tokenizer has a token for each digit, and none for several.
    tokenizer = "--tokenizer HuggingFaceTB/SmolLM2-135M-Instruct"
    status, output, _ = run(f"explain --regex 'Count: [0-9]{{2}}' --text 'Count: 4x' {tokenizer}")
    assert status == 1
    assert re.search(r"'Count' +text +\d+ +forced\n", output)
    assert re.search(r"'4' +text +10\n.*'x' +text +10 +rejected\nrejected at line 1, column 9", output)
    status, output, _ = run("explain --tools tools --color always --text", CALL)
    assert (status, "\x1b[36m" in output) == (0, True)
    assert re.search("(?s) text .* tool_name .* tool_args ", output)


def test_explain_with_a_model(run: Any, model: Path) -> None:
    for source in ("Hi", "--text 7"):
        status, output, _ = run(f"explain {source} --regex [0-9] --model", model)
        assert (status, "\x1b" in output) == (0, False)
        assert re.search(r"'\d' +text +10 +(99\.\d|100\.0)%  '.+' \(\d+%\)\n", output)


def test_explain_prints_rules(run: Any) -> None:
    status, output, _ = run("explain --gbnf gbnf")
    assert (status, "caf" in output) == (0, True)


def test_without_the_transformers_extra() -> None:
    code = (
        "import runpy, sys; sys.modules['torch'] = None; runpy.run_module('maskwright', run_name='__main__')"
    )

    def run_module(*arguments: str) -> Any:
        return subprocess.run([sys.executable, "-c", code, *arguments], input=b"a\n", capture_output=True)

    assert run_module("check", "--regex", "a", "--text-file", "-").returncode == 0
    result = run_module("generate", "Hi", "--regex", "a")
    assert result.returncode == 2
    assert re.fullmatch(rb'maskwright: .*pip install "maskwright\[transformers\]"\s+', result.stderr)


def test_generate_writes_calls_in_the_models_own_format(run: Any, model: Path) -> None:
    shutil.copytree(model, "coder")
    template = open_wheel("trl", "1.20.0").read("trl/chat_templates/qwen3_coder.jinja")
    Path("coder/chat_template.jinja").write_bytes(template)
    command = "generate Hi --tools tools --tool-choice order --max-tokens 80 --model coder"
    assert "<function=order>" in run(command)[2]
    assert '"order"' in run(command, "--format", "hermes")[2]


def test_generate_goes_on_after_a_tools_result(run: Any, scripted: Any) -> None:
    scripted.answer = lambda prompt: "Warm." if "Sunny, 23 degrees" in prompt else CALL
    tools, chat = "tools", Path("chat.json")
    chat.write_text('{"role": "user", "content": "What is the weather in Paris?"}\n')
    status, output, _ = run("generate --messages chat.json --tools", tools)
    [call] = json.loads(output)["tool_calls"]
    assert (status, call["function"]["name"]) == (0, "order")

    result = {"role": "tool", "tool_call_id": call["id"], "content": "Sunny, 23 degrees"}
    chat.write_text(chat.read_text() + output + json.dumps(result))
    status, output, _ = run("generate --messages chat.json --tools", tools)
    assert status == 0 and json.loads(output)["content"] and not json.loads(output)["tool_calls"]

    chat.write_text('[{"role": "user", "content": "Hi"}, "there"]')
    assert (
        'chat.json: message 2 is not an object with a "role"'
        in run("generate --messages chat.json --regex a")[2]
    )
