"""`integrations.ray` on two real workers, one of which is killed."""

import os
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from maskwright.cli import main
from maskwright.integrations.ray import generate_table
from support import local_ray
from support.tiny_models import byte_tokenizer, tiny_llama

MODELS = """
import os, typing, pydantic

class Ticket(pydantic.BaseModel):
    kind: typing.Literal["bug", "wish"]
    stars: int = pydantic.Field(ge=1, le=5)

class Deadly(Ticket):
    @pydantic.model_validator(mode="after")
    def kill_one_worker(self):
        with open(f"{os.getpid()}.worker", "a") as answered:
            answered.write(".")
            if answered.tell() == 12 and not os.path.exists("killed"):
                os.mkdir("killed")
                os.kill(os.getpid(), 9)
        return self
"""
SCRIPT = """
import ray
from maskwright.integrations.ray import generate_table
from tickets import Deadly

rows = ray.data.read_parquet("in.parquet").repartition(8)
generate_table(
    rows, Deadly, model="model", column="text", workers=2, map_options={"batch_size": 8}, instruction="Sort."
).write_parquet("out")
"""


def test_it_never_starts_ray():
    with pytest.raises(RuntimeError, match=r"call ray\.init\(\)"):
        generate_table(None, int)


def test_a_killed_worker_costs_no_row_and_the_table_is_the_commands(tmp_path, monkeypatch):
    if reason := local_ray.why_not():
        pytest.skip(reason)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")]))
    tiny_llama(259).save_pretrained("model")
    byte_tokenizer().save_pretrained("model")
    texts = [f"Ticket {number}" if number != 5 else None for number in range(64)]
    pq.write_table(pa.table({"id": range(64), "text": texts, "kind": ["007"] * 64}), "in.parquet")
    Path("tickets.py").write_text(MODELS)
    Path("script.py").write_text(SCRIPT)

    local_ray.run_with_ray(Path("script.py"))
    assert Path("killed").exists() and len(list(Path().glob("*.worker"))) >= 2
    flags = "--schema tickets:Ticket --model model --column text --input in.parquet --output one.parquet"
    assert main(["generate", "Sort.", *flags.split()]) == 1
    ours, expected = pq.read_table("out").sort_by("id"), pq.read_table("one.parquet")
    assert ours.schema.equals(expected.schema)
    assert ours.drop_columns(["confidence", "error"]).equals(expected.drop_columns(["confidence", "error"]))
    assert ours["confidence"].to_pylist() == pytest.approx(expected["confidence"].to_pylist(), abs=1e-3)
    assert ours["error"].drop_null().to_pylist() == ["the text is empty"]
