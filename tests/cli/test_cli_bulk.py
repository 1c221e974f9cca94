"""`maskwright generate --input`: what the model reads of each row, and what is written for it."""

import json
from pathlib import Path

import jsonschema
import pytest

SCHEMA = {
    "type": "object",
    "properties": {"n": {"type": "integer", "minimum": 0, "maximum": 999}},
    "required": ["n"],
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
    r'{"text": "Loved the soup \ud83d"}',
]


def write_rows(*rows, name="in.jsonl"):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))


def rows_of(output):
    return [json.loads(line) for line in output.splitlines()]


def test_each_row_gets_an_answer_or_its_error(run, byte_model):
    Path("schema.json").write_text(json.dumps(SCHEMA))
    Path("in.jsonl").write_text("\n".join(LINES), encoding="utf-8-sig", newline="\r\n")
    command = f"generate --schema schema.json --input in.jsonl --model {byte_model}"
    status, output, _ = run(command)
    rows = rows_of(output)
    assert [(row["row"], row.get("id")) for row in rows] == list(
        enumerate(["é\u2028", None, None, None, 5, None, None, None], 1)
    )
    errors = {row["row"]: row["error"]["message"] for row in rows if "error" in row}
    assert (status, list(errors)) == (1, [3, 5, 6, 8])
    assert errors[3].startswith("line 4: column 21") and '"prompt"' in errors[5]
    assert "context" in errors[6] and "surrogate" in errors[8]
    for row in rows:
        if row["row"] not in errors:
            jsonschema.validate(row["output"], SCHEMA)
            assert 0 < row["fields"]["/n"]["probability"] <= 1
    assert rows[1]["output"] == rows[6]["output"]
    assert "reasoning" in rows_of(run(command, "Count the words.", "--think", "3")[1])[4]


def test_ids_and_answers_keep_their_spelling(run, scripted):
    ids = ["12345678901234567.89", "1e400", "1.50", "null", '"007"', '{"a": [1.0, 2E3]}', "9" * 40]
    Path("in.jsonl").write_text("".join(f'{{"id": {it}, "text": "a"}}\n' for it in ids))
    Path("number.json").write_text('{"type": "number"}')
    scripted.answer = lambda _: "0.123456789012345678900"
    lines = run("generate --schema number.json --input in.jsonl")[1].splitlines()
    for number, (line, given) in enumerate(zip(lines, ids, strict=True), start=1):
        assert line.startswith(f'{{"row": {number}, "id": {given}, "output": 0.123456789012345678900, ')


def test_no_column_is_hidden_in_silence(run, scripted):
    chat = {"messages": [{"role": "user", "content": "Hi"}], "topic": "greeting"}
    write_rows({"id": 1, "subject": "Kettle", "text": 'It "leaks".', "price": 1.5, "note": None}, chat)
    scripted.answer = lambda _: "a"
    status, _, progress = run("generate --regex a --input in.jsonl")
    assert scripted.prompts == ['[user]subject: Kettle\ntext: It "leaks".\nprice: 1.5\n', "[user]Hi\n"]
    assert (status, "does not read: topic" in progress) == (0, True)


def test_the_prompt_and_system_are_kept_beside_a_conversations_own(run, scripted):
    chat = [{"role": "system", "content": "Theirs."}, {"role": "user", "content": "Hi"}]
    write_rows(chat)
    scripted.answer = lambda _: "a"
    assert run("generate Sort. --system Ours. --regex a --input in.jsonl")[0] == 0
    assert run("generate --system Ours. --regex a --messages in.jsonl")[0] == 0
    assert scripted.prompts == [
        "[system]Theirs.\n\nOurs.\n\nSort.\n[user]Hi\n",
        "[system]Theirs.\n\nOurs.\n[user]Hi\n",
    ]


def test_quotes_come_from_the_row_and_say_where(run, scripted):
    Path("quote.json").write_text('{"type": "string", "x-quote": true, "minLength": 3}')
    texts = ["Ünë lid leaks badly", {"subject": "Kettle", "text": "The lid leaks"}, "All is well"]
    write_rows(*texts)
    write_rows({"text": "My lid leaks", "output": "lid leaks"}, name="examples.jsonl")
    scripted.answer = lambda _: '"lid leaks"'
    output = run(
        "generate 'As in: lid leaks' --schema quote.json --input in.jsonl --examples examples.jsonl"
    )[1]
    first, second, third = rows_of(output)
    assert (first["output"], first["quotes"]) == ("lid leaks", {"": {"start": 4, "end": 13, "in": 0}})
    assert second["quotes"] == {"": {"start": 4, "end": 13, "in": "text"}}
    assert third["output"] in texts[2]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("e.jsonl", '{"text": "one", "output": {"n": 1}}\n{"prompt": "two", "value": {"n": 2}}\n'),
        ("e.jsonl", '["one", {"n": 1}]\n["two", {"n": 2}]\n'),
        ("e.json", '[["one", {"n": 1}],\n ["two", {"n": 2}]]'),
        ("e.yaml", "- text: one\n  output: {n: 1}\n- text: two\n  output:\n    n: 2\n"),
    ],
)
def test_examples_are_earlier_turns(run, scripted, name, content):
    Path("schema.json").write_text(json.dumps(SCHEMA))
    Path(name).write_text(content)
    scripted.answer = lambda _: '{"n": 3}'
    assert run("generate three --schema schema.json --examples", name)[:2] == (0, '{"n": 3}\n')
    turns = '[user]one\n[assistant]{"n": 1}\n[user]two\n[assistant]{"n": 2}\n[user]three\n'
    assert scripted.prompts[0].endswith(turns)

    Path(name).write_text(content.replace("2", "2000"))
    status, _, error = run("generate three --schema schema.json --examples", name)
    assert (status, "example" in error) == (2, True)
