"""How right a small model's answers are, on tasks from public sets that people labelled.

python benches/answers.py [--models NAME ...] [--ways WAY ...] [--tasks NAME ...]

The tasks are in labelled_tasks.jsonl in MASKWRIGHT_CORPORA. Each line has a `name`, an `instruction`, a
`schema`, and `examples` and `rows`, which are pairs of a text and its value. docs/performance.md names the
sources. *Doubt* is the share of pairs of a wrong and a right field in which the wrong one is less probable.
"""

import argparse
import itertools
import json
from statistics import mean
from typing import Any

from back_ends import MAX_TOKENS, f1, normal
from transformers import AutoModelForCausalLM, AutoTokenizer

from maskwright.generation import Generation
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
    options |= OTHER_WAYS.get(way, {})
    return list(generate_many(*loaded, texts, schema, max_tokens=MAX_TOKENS, stream=True, **options))


def report(loaded: tuple[Any, Any], tasks: list[dict[str, Any]], way: str) -> str:
    scores: dict[str, float] = {}
    probabilities: dict[bool, list[float]] = {True: [], False: []}
    for task in tasks:
        answers, labels = [], [label for _, label in task["rows"]]
        for generation, label in zip(ask(loaded, task, way), labels, strict=True):
            is_whole = isinstance(generation, Generation) and generation.finish_reason == "stop"
            answers.append(generation.result() if is_whole else {})
            for key in label.keys() & answers[-1].keys():
                is_right = normal(answers[-1][key]) == normal(label[key])
                probabilities[is_right].append(generation.fields[f"/{key}"].probability)
        scores[task["name"]] = f1(answers, labels)
    scores["mean"] = mean(scores.values())
    pairs = itertools.product(probabilities[False], probabilities[True])
    if verdicts := [0.5 if wrong == right else wrong < right for wrong, right in pairs]:
        scores["doubt"] = 100 * mean(verdicts)
    return "  ".join(f"{name} {score:.0f}" for name, score in scores.items())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--models", nargs="+", default=["HuggingFaceTB/SmolLM2-360M-Instruct"])
    parser.add_argument("--ways", nargs="+", choices=[*WAYS, *OTHER_WAYS], default=WAYS)
    parser.add_argument("--tasks", nargs="+")
    arguments = parser.parse_args()
    tasks = list(map(json.loads, (CORPORA / "labelled_tasks.jsonl").read_text("utf-8").splitlines()))
    tasks = [task for task in tasks if not arguments.tasks or task["name"] in arguments.tasks]
    for name in arguments.models:
        loaded = (
            AutoModelForCausalLM.from_pretrained(name, dtype="float32"),
            AutoTokenizer.from_pretrained(name),
        )
        for way in arguments.ways:
            print(f"{name}  {way}  {report(loaded, tasks, way)}", flush=True)


if __name__ == "__main__":
    main()
