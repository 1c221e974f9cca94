"""Tables in and out. DuckDB and calamine, which the command does not use, read what it writes."""

import csv
import datetime
import json
import os
import re
from decimal import Decimal
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from python_calamine import CalamineWorkbook

HEADER = ["id", "text", "zip"]
ROWS = [["007", 'Two lamps, "blue";\nand a café', "00501"], ["008", "=1+1", "1e5"], ["009", "NA", ""]]
CLEAN = 'id,text,zip\n007,"Two lamps, ""blue"";\nand a café",00501\n008,=1+1,1e5\n009,NA,\n'
SEMICOLONS = 'id;text;zip\n007;"Two lamps, ""blue"";\nand a café";00501\n008;=1+1;1e5\n009;NA;\n'
ECHO = "generate --regex (?s).+ --column text"


@pytest.fixture
def echo(scripted):
    scripted.answer = lambda prompt: prompt.rpartition("[user]")[2][:-1]
    return scripted


def save(name, rows):
    if name.endswith(".xlsx"):
        with xlsxwriter.Workbook(name, {"strings_to_formulas": False}) as book:
            sheet = book.add_worksheet()
            for index, row in enumerate(rows):
                sheet.write_row(index, 0, row)
    elif name.endswith(".parquet"):
        pq.write_table(pa.Table.from_pylist([dict(zip(rows[0], it, strict=True)) for it in rows[1:]]), name)
    elif name.endswith(".jsonl"):
        Path(name).write_text(
            "".join(json.dumps(dict(zip(rows[0], it, strict=True))) + "\n" for it in rows[1:])
        )
    else:
        with open(name, "w", newline="", encoding="utf-8") as file:
            csv.writer(file, delimiter="\t" if name.endswith(".tsv") else ",").writerows(rows)


def load(name):
    """The rows as dicts, with None for an empty cell."""
    if name.endswith(".xlsx"):
        names, *rows = CalamineWorkbook.from_path(name).get_sheet_by_index(0).to_python()
    else:
        database = duckdb.connect(config={"autoinstall_known_extensions": False})
        table = (
            database.read_parquet(name)
            if name.endswith(".parquet")
            else database.read_csv(name, all_varchar=True)
        )
        names, rows = table.columns, table.fetchall()
    return [{key: None if it == "" else it for key, it in zip(names, row, strict=True)} for row in rows]


@pytest.mark.parametrize("source", ["csv", "tsv", "xlsx", "parquet", "jsonl"])
@pytest.mark.parametrize("target", ["csv", "tsv", "xlsx", "parquet"])
def test_the_inputs_columns_come_through(run, echo, source, target):
    save(f"in.{source}", [HEADER, *ROWS])
    assert run(f"{ECHO} --input in.{source} --output out.{target}")[0] == 0
    # Only text that was not in such a file before needs an apostrophe to stay text.
    added = "'=1+1" if target.endswith("sv") else "=1+1"
    texts = [ROWS[0][1], "=1+1" if source.endswith("sv") else added, "NA"]
    assert [list(row.values())[:5] for row in load(f"out.{target}")] == [
        ["007", texts[0], "00501", ROWS[0][1], "ok"],
        ["008", texts[1], "1e5", added, "ok"],
        ["009", texts[2], None, "NA", "ok"],
    ]
    assert sorted(os.listdir()) == [f"in.{source}", f"out.{target}", f"out.{target}.jsonl"]


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + CLEAN,
        SEMICOLONS,
        "sep=;\n" + SEMICOLONS,
        "Orders, March\n\n" + CLEAN,
        "Orders,,\nExported,2024-03-01,\n,,\n" + CLEAN.replace("\n008", "\n\n,,\n008") + "\n\n",
        CLEAN.replace("id,text,zip", " ID,Text ,zip,,").replace("NA,", "NA"),
        CLEAN.replace("1e5", "caf\udce9"),
        f"```csv\n{CLEAN}```\n",
        CLEAN.replace("id,text,zip", "id, text, zip").replace("007,", "007, ").replace("009,", "009, "),
    ],
    ids=["bom", "semicolons", "sep", "title", "padded", "typed", "unused-latin-1", "fenced", "spaced"],
)
def test_a_file_as_people_save_it_gives_the_clean_files_rows(run, echo, content):
    Path("in.csv").write_bytes(content.encode(errors="surrogateescape"))
    status, output, _ = run(f"{ECHO} --input in.csv")
    rows = [json.loads(line) for line in output.splitlines()]
    assert (status, [[row["id"], row["output"]] for row in rows]) == (0, [row[:2] for row in ROWS])


@pytest.mark.parametrize(
    ("name", "content", "flags", "message"),
    [
        ("in.csv", CLEAN.encode("cp1252"), "", "line 2: byte 0xE9 .* UTF-8"),
        ("in.csv", CLEAN.encode("utf-16"), "", "UTF-8"),
        ("in.csv", b"id,text\n1,a\n2,one, two\n3,b", "", r"line 3 has 3 cells, but the header \(id, text\)"),
        ("in.csv", b'id,text\n1,"open\n2,b\n', "", "line 2: unexpected end"),
        ("in.csv", b"Orders\nkey,body\n1,a\n", "Sort.", "line 2 has 2 cells.* title"),
        ("in.csv", b"key,body\n1,a\n", "", "key, body.* --column"),
        ("in.csv", b"key,body\n1,a\n", "--column bdy", "no column 'bdy'; the columns are key, body"),
        ("in.csv", b"\n", "", "empty"),
        ("in.parquet", CLEAN.encode(), "", "as .parquet"),
        ("in.xlsx", CLEAN.encode(), "", "as .xlsx"),
        ("in.xls", b"", "", "use .xlsx"),
    ],
)
def test_a_bad_table_stops_the_run_before_the_model_loads(run, echo, name, content, flags, message):
    Path(name).write_bytes(content)
    status, _, error = run(f"generate {flags} --regex a --input {name} --output out.csv")
    assert (status, echo.loaded, os.listdir()) == (2, [], [name])
    assert re.fullmatch(f"maskwright: .*{name}.*{message}.*\n", error)


def test_one_column_is_not_split_at_what_its_texts_contain(run, echo):
    Path("in.csv").write_text("text\n late; broken\nfine; quick\n")
    output = run(f"{ECHO} --input in.csv")[1]
    assert [json.loads(line)["output"] for line in output.splitlines()] == [" late; broken", "fine; quick"]


def test_the_default_columns_are_those_of_json_lines(run, scripted):
    scripted.answer = lambda _: "a"
    for name in ("in.jsonl", "in.csv", "in.xlsx", "in.parquet"):
        save(name, [["id", "kind", "text"], ["1", "text", "Hi"], ["2", "photo", ""]])
        scripted.prompts.clear()
        status, output, progress = run("generate --regex a --input", name)
        assert (status, scripted.prompts) == (1, ["[user]kind: text\ntext: Hi\n"])
        assert "reads these columns: kind, text" in progress and "the text is empty" in output


def test_excel_cells_are_read_as_the_sheet_shows_them(run, echo):
    with xlsxwriter.Workbook("in.xlsx") as book:
        book.add_worksheet("Notes").write(0, 0, "Nothing here")
        sheet = book.add_worksheet("Orders")
        sheet.write(0, 0, "Orders of March")
        sheet.write_row(2, 0, ["id", "text", "day", "sum"])
        sheet.write(3, 0, 7, book.add_format({"num_format": "000"}))
        sheet.write(3, 1, "a\r\nb\x07")
        sheet.write_datetime(3, 2, datetime.date(2024, 3, 1), book.add_format({"num_format": "d.m.yy"}))
        sheet.write_formula(3, 3, "=1+1", value=2)
    for name in ("out.parquet", "out.xlsx"):
        assert run(f"{ECHO} --input in.xlsx#Orders --output {name}")[0] == 0
        [row] = load(name)
        assert list(row.values())[:5] == ["007", "a\r\nb\x07", datetime.date(2024, 3, 1), 2, "a\r\nb\x07"]


def test_parquet_keeps_its_types_and_a_bad_unused_value_fails_no_row(run, echo):
    table = pa.table(
        {
            "id": [float("nan"), 2.5],
            "text": pa.array(["a", "b"]).dictionary_encode(),
            "far": pa.array([10**12, 0], pa.timestamp("s")).cast(pa.timestamp("ms")),
            "picture": [b"\xff\xd8", None],
            "tags": [["x"], []],
        }
    )
    pq.write_table(table, "in.parquet")
    for name in ("out.parquet", "out.csv", "out.xlsx"):
        assert run(f"{ECHO} --input in.parquet --output {name}")[0] == 0
    assert pq.read_table("out.parquet").select(range(1, 5)).equals(table.drop_columns("id"))
    assert run("generate --regex (?s).+ --input in.parquet")[0] == 0


MODELS = """
import datetime, decimal, typing, pydantic
class Line(pydantic.BaseModel):
    count: int
class Order(pydantic.BaseModel):
    status: typing.Literal["new", "paid"]
    count: int | None
    weight: float
    price: decimal.Decimal
    rush: bool
    day: datetime.date
    lines: list[Line]
    notes: dict[str, int]
"""
ORDER = (
    '{"status": "paid", "count": %s, "weight": 0.5, "price": 1.123456789012345678, "rush": true, '
    '"day": "2024-03-01", "lines": [{"count": 2}], "notes": {"a": 1}}'
)


def test_each_field_gets_a_typed_column_and_a_clash_loses_none(run, scripted):
    Path("models.py").write_text(MODELS)
    save("in.csv", [["text", "Count"], ["12", "x"], ["null", "x"], ["9" * 20, "x"], ["1" * 70, "x"]])
    scripted.answer = lambda prompt: ORDER % prompt.rpartition("[user]")[2].strip()
    command = "generate --schema models.py:Order --column text --input in.csv --max-tokens 200 --output"
    assert run(command, "out.parquet")[0] == 1
    first, second, large, shortened = load("out.parquet")
    stored = json.loads(Path("out.parquet.jsonl").read_text().splitlines()[0])
    expected = {
        "text": "12",
        "Count": "x",
        "status": "paid",
        "count_2": 12,
        "weight": 0.5,
        "price": Decimal("1.123456789012345678"),
        "rush": True,
        "day": datetime.date(2024, 3, 1),
        "lines": [{"count": 2}],
        "notes": '{"a": 1}',
        "status_2": "ok",
        "confidence": min(field["probability"] for field in stored["fields"].values()),
        "error": None,
    }
    assert first == expected and second["count_2"] is None
    assert (large["status_2"], "9" * 20 in large["error"], large["rush"]) == ("error", True, True)
    assert (shortened["status_2"], shortened["status"], shortened["confidence"]) == ("shortened", None, None)

    run(command, "out.xlsx")
    first, _, large, _ = load("out.xlsx")
    assert first == expected | {"price": "1.123456789012345678", "lines": '[{"count": 2}]'}
    assert (large["count_2"], large["status_2"]) == ("9" * 20, "ok")


def test_a_union_and_an_open_object_lose_no_key(run, scripted):
    cat = {"properties": {"lives": {"type": "integer"}}, "required": ["lives"]}
    dog = {"properties": {"at": {"type": "string", "format": "date-time"}}, "additionalProperties": True}
    Path("pet.json").write_text(json.dumps({"anyOf": [cat, dog]}))
    save("in.csv", [["text"], ['{"lives": 9}'], ['{"at": "2024-03-01T10:00:00+02:00", "x": 1}']])
    scripted.answer = lambda prompt: prompt.rpartition("[user]")[2].strip()
    assert run("generate --schema pet.json --input in.csv --output out.parquet")[0] == 0
    assert pq.read_table("out.parquet").select(["lives", "at", "output"]).to_pydict() == {
        "lives": [9, None],
        "at": [None, datetime.datetime(2024, 3, 1, 8, tzinfo=datetime.timezone.utc)],
        "output": [None, '{"x": 1}'],
    }


def test_a_table_appears_whole_or_not_at_all(run, echo, monkeypatch):
    save("in.csv", [HEADER, *ROWS])
    command, answer = f"{ECHO} --input in.csv --output out.xlsx", echo.answer

    def interrupt(*_):
        raise KeyboardInterrupt

    echo.answer = lambda prompt: interrupt() if "NA" in prompt else answer(prompt)
    assert (run(command)[0], sorted(os.listdir())) == (130, ["in.csv", "out.xlsx.jsonl"])
    echo.answer = answer
    with monkeypatch.context() as patch:
        patch.setattr("maskwright._bulk.columns.confidence_of", interrupt)
        assert (run(command)[0], sorted(os.listdir())) == (130, ["in.csv", "out.xlsx.jsonl"])
    echo.prompts.clear()
    assert (run(command)[0], echo.prompts) == (0, [])
    assert [row["id"] for row in load("out.xlsx")] == ["007", "008", "009"]

    Path("out.xlsx").write_text("With my corrections")
    assert (run(command)[0], Path("out.xlsx").read_text()) == (0, "With my corrections")
    before = Path("in.csv").read_bytes()
    assert (run(f"{ECHO} --input in.csv --output in.csv")[0], Path("in.csv").read_bytes()) == (2, before)
