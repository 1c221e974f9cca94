"""The commands at the top of docs/tables.md, with a real model."""

import csv
import re
import shutil
from pathlib import Path

from python_calamine import CalamineWorkbook

ROOT = Path(__file__).parents[2]


def test_three_commands_give_a_reviewed_table(run, smollm2_model, smollm2_tokenizer, monkeypatch):
    # The smallest real model stands in for the default one.
    for name, loaded in {
        "Config": smollm2_model.config,
        "Tokenizer": smollm2_tokenizer,
        "ModelForCausalLM": smollm2_model,
    }.items():
        monkeypatch.setattr(f"transformers.Auto{name}.from_pretrained", lambda *_, it=loaded, **__: it)
    shutil.copytree(ROOT / "examples", "examples")
    install, *commands = re.search(r"(?s)```sh\n(.*?)```", (ROOT / "docs/tables.md").read_text())[
        1
    ].splitlines()
    for extra in re.search(r"\[(.*)\]", install)[1].split(","):
        assert f"\n{extra} = [" in (ROOT / "pyproject.toml").read_text()
    assert [run(command.removeprefix("maskwright "))[0] for command in commands] == [0, 0]

    names, *rows = CalamineWorkbook.from_path("sorted.xlsx").get_sheet_by_index(0).to_python()
    assert names == ["id", "received", "text", "product", "topic", "status", "confidence", "error"]
    assert [row[:3] for row in rows] == list(
        csv.reader(Path("examples/tickets.csv").read_text().splitlines())
    )[1:]
    page = Path("sorted.review.html").read_text()
    for _, _, text, product, _, status, confidence, _ in rows:
        assert product in text and text in page and status == "ok" and 0 < confidence <= 1
