"""What a bulk run costs apart from its model: `python benches/tables.py [--rows N] [--formats parquet csv]`.

A stand-in gives each row a finished answer of 20 tokens at once. All else is the real command, in a process
of its own: reading the table, digests, confidence, the stored rows, and writing the table.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SCHEMA = """{"properties": {"kind": {"enum": ["bug", "wish"]}, "stars": {"type": "integer"},
    "product": {"type": "string"}}, "required": ["kind", "stars", "product"]}"""
ANSWER = '{"|kind|":| "|bug|",| "|stars|":| |4|,| "|product|":| "|blue| kettle|"}|'


def write_input(path: str, rows: str) -> None:
    import pyarrow as pa
    import pyarrow.csv
    import pyarrow.parquet

    numbers = range(int(rows))
    texts = [
        f"Order {n}: the blue kettle leaks from its lid, and has since day {n % 97}. Please send another."
        for n in numbers
    ]
    table = pa.table({"id": numbers, "text": texts, "zip": [f"{n % 99_999:05}" for n in numbers]})
    (pyarrow.parquet.write_table if path.endswith(".parquet") else pyarrow.csv.write_csv)(table, path)


def command(*arguments: str) -> None:
    from maskwright._bulk.models import Loaded, Model
    from maskwright.cli import main
    from maskwright.generation import Generation
    from maskwright.generation._answer import Answer, Step

    steps = [Step(token, text, -0.01 * token, -0.001) for token, text in enumerate(ANSWER.split("|"))]

    def generate_many(prompts, grammar, **_):
        return (Generation(Answer(grammar, 99, steps=steps, finish_reason="stop"), False) for _ in prompts)

    Model.load = lambda *_: Loaded(None, generate_many)
    sys.exit(main(arguments))


def measure(*arguments: str) -> tuple[float, float, float]:
    """The seconds, CPU seconds and peak megabytes of this script with `arguments`."""
    started = time.perf_counter()
    child = subprocess.Popen(
        [sys.executable, __file__, *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0, arguments
    return time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--formats", nargs="+", choices=("parquet", "csv"), default=["parquet"])
    arguments = parser.parse_args()
    print(f"{arguments.rows:,} rows     seconds  CPU ms a row  peak MB")
    for suffix in arguments.formats:
        with tempfile.TemporaryDirectory() as folder:
            schema, source, target = (
                f"{folder}/{name}" for name in ("s.json", f"in.{suffix}", f"out.{suffix}")
            )
            Path(schema).write_text(SCHEMA)
            measure("write_input", source, str(arguments.rows))
            run = [
                "command",
                "generate",
                "--schema",
                schema,
                "--column=text",
                "--input",
                source,
                "--output",
                target,
            ]
            for name in ("run", "resume"):
                seconds, cpu, megabytes = measure(*run)
                each = 1000 / arguments.rows
                print(f"{suffix:8}{name:8}{seconds:8.1f}{cpu * each:14.3f}{megabytes:9.0f}")


if __name__ == "__main__":
    steps = {"write_input": write_input, "command": command}
    steps[sys.argv[1]](*sys.argv[2:]) if sys.argv[1:2] and sys.argv[1] in steps else main()
