"""How right a small model's answers are, on tasks from public sets that people labelled.

python benches/answers.py [--models NAME ...] [--ways WAY ...] [--tasks NAME ...]

The tasks are in labelled_tasks.jsonl in MASKWRIGHT_CORPORA. Each line has a `name`, an `instruction`, a
`schema`, and `examples` and `rows`, which are pairs of a text and its value. docs/performance.md names the
sources.
"""

import argparse
import json
from typing import Any

from back_ends import MAX_TOKENS, f1
from transformers import AutoModelForCausalLM, AutoTokenizer

from maskwright.integrations.transformers import generate_many
from support.workloads import CORPORA

WAYS = ("unshown", "defaults", "quotes", "examples")
#: Each changes one default.
OTHER_WAYS = {"some-fields": {"all_fields": False}, "think": {"think": 48}}


def with_quotes(schema: dict[str, Any]) -> dict[str, Any]:
    """The schema, in which each field that is a free string is a quote."""
    copy = json.loads(json.dumps(schema))
    for field in copy["properties"].values():
        for option in field.get("anyOf", [field]):
            if option.get("type") == "string" and "enum" not in option:
                option["x-quote"] = True
    return copy


def ask(loaded: tuple[Any, Any], task: dict[str, Any], way: str) -> list[Any]:
    texts, options = [text for text, _ in task["rows"]], {"instruction": task["instruction"]}
    if way == "unshown":
        texts, options = [f"{task['instruction']}\n\n{text}" for text in texts], {"show_schema": False}
    if way == "examples":
        options["examples"] = task["examples"]
    schema = with_quotes(task["schema"]) if way == "quotes" else task["schema"]
    return list(
        generate_many(*loaded, texts, schema, max_tokens=MAX_TOKENS, **options, **OTHER_WAYS.get(way, {}))
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--models", nargs="+", default=["HuggingFaceTB/SmolLM2-360M-Instruct"])
    parser.add_argument("--ways", nargs="+", choices=[*WAYS, *OTHER_WAYS], default=WAYS)
    parser.add_argument("--tasks", nargs="+")
    arguments = parser.parse_args()
    tasks = list(map(json.loads, (CORPORA / "labelled_tasks.jsonl").read_text("utf-8").splitlines()))
    for name in arguments.models:
        loaded = (
            AutoModelForCausalLM.from_pretrained(name, dtype="float32"),
            AutoTokenizer.from_pretrained(name),
        )
        for way in arguments.ways:
            for task in tasks:
                if task["name"] in (arguments.tasks or [task["name"]]):
                    score = f1(ask(loaded, task, way), [value for _, value in task["rows"]])
                    print(f"{name}  {way}  {task['name']}  F1 {score:.0f}", flush=True)


if __name__ == "__main__":
    main()
