"""How often a real model extracts the right fields, under four ways of asking.

python benches/extraction.py FOLDER [--model NAME] [--count N] [--seed N] [--only WAY ...]

The answers are kept in FOLDER, so a run that was interrupted goes on where it stopped.
"""

import argparse
import contextlib
import json
from decimal import Decimal
from pathlib import Path
from typing import Any

import orders
from orders import Order
from pydantic import ValidationError

import maskwright as mw

#: Each field, with the value that leaving it out stands for.
FIELDS = {
    "/buyer/name": ...,
    "/buyer/city": None,
    "/total": ...,
    "/day": ...,
    "/payment": ...,
    "/priority": "normal",
}
MAX_TOKENS = 128
PYDANTICS_SCHEMA = mw.Grammar.json_schema(
    Order.model_json_schema(), whitespace="standard", closed_objects=True
)
#: A constraint and options. The last three are not run unless they are named.
WAYS: dict[str, tuple[Any, dict[str, Any]]] = {
    "new defaults": (Order, {}),
    "old defaults": (PYDANTICS_SCHEMA, {"show_schema": False, "force_tokens": True}),
    "no masks": (mw.Grammar.text(), {}),
    "think first": (Order, {"think": 40}),
    "schema hidden": (Order, {"show_schema": False}),
    "optional fields": (Order, {"all_fields": False}),
    "natural whitespace": (mw.Grammar.json_schema(Order, whitespace="natural"), {"all_fields": True}),
}


def answer(arguments: argparse.Namespace, way: str, messages: list[str], file: Any) -> None:
    from transformers import AutoModelForCausalLM, AutoTokenizer

    from maskwright.integrations.transformers import generate_many

    tokenizer = AutoTokenizer.from_pretrained(arguments.model)
    model = AutoModelForCausalLM.from_pretrained(arguments.model, dtype="float32")
    prompts: list[Any] = [orders.INSTRUCTION + message for message in messages]
    if way == "no masks":
        schema = json.dumps(Order.model_json_schema())
        prompts = [
            f"Answer with a JSON object that is valid for this JSON Schema:\n{schema}\n\n{it}"
            for it in prompts
        ]
    constraint, options = WAYS[way]
    options = {"max_tokens": MAX_TOKENS, "batch_size": arguments.batch, "stream": True, **options}
    for generation in generate_many(model, tokenizer, prompts, constraint, **options):
        chances = {pointer: [it.probability, it.removed] for pointer, it in generation.fields.items()}
        row = {"text": generation.text, "reasoning": generation.reasoning, "fields": chances}
        print(json.dumps(row), file=file, flush=True)


def first_object(text: str) -> Any:
    """Without masks, a model may put prose or a fence around its JSON."""
    with contextlib.suppress(ValueError):
        return json.JSONDecoder().raw_decode(text, text.index("{"))[0]


def is_valid(value: Any) -> bool:
    with contextlib.suppress(ValidationError):
        return bool(Order.model_validate_json(json.dumps(value)))
    return False


def is_right(value: Any, truth: Order, pointer: str) -> bool:
    """A field counts even if its object is invalid, and in any spelling that means the same."""
    expected = truth.model_dump(mode="json")
    for key in pointer.split("/")[1:]:
        if not isinstance(value, dict):
            return False
        value, expected = value.get(key, FIELDS[pointer]), expected[key]
    return plain(value) == plain(expected)


def plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: plain(member) for key, member in value.items() if member is not None}
    with contextlib.suppress(ArithmeticError):
        return Decimal(str(value))
    return value.casefold() if isinstance(value, str) else value


def report(way: str, rows: list[Any], truths: list[Order]) -> None:
    values = [first_object(row["text"]) for row in rows]
    verdicts = [
        {it: is_right(value, truth, it) for it in FIELDS}
        for value, truth in zip(values, truths, strict=False)
    ]
    right = sum(sum(verdict.values()) for verdict in verdicts)
    valid, share = sum(map(is_valid, values)), right / len(FIELDS) / len(rows)
    print(f"{way}: {valid} of {len(rows)} valid, {share:.1%} of fields right")
    print("  " + ", ".join(f"{it} {sum(verdict[it] for verdict in verdicts)}" for it in FIELDS))
    scored = [
        (row["fields"][it][0], verdict[it])
        for row, verdict in zip(rows, verdicts, strict=True)
        for it in FIELDS
        if it in row["fields"]
    ]
    wrong, good = ([chance for chance, is_good in scored if is_good == side] for side in (False, True))
    if wrong and good:
        ranked = sum(low < high for low in wrong for high in good) / len(wrong) / len(good)
        print(f"  {len(wrong)} of {len(scored)} written fields are wrong; AUROC {ranked:.2f}")
        for limit in (0.3, 0.5, 0.7):
            caught, spoiled = (sum(chance < limit for chance in side) / len(side) for side in (wrong, good))
            print(f"  below {limit}: {caught:.0%} of the wrong fields, {spoiled:.0%} of the right ones")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0, help="defaults were chosen with seed 1")
    parser.add_argument("--batch", type=int, default=20)
    parser.add_argument("--only", nargs="+", choices=WAYS, default=list(WAYS)[:4])
    arguments = parser.parse_args()
    messages, truths = zip(*orders.make(arguments.count, arguments.seed), strict=True)
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for way in arguments.only:
        with open(
            arguments.folder / f"{Path(arguments.model).name} {arguments.seed} {way}.jsonl", "a+"
        ) as file:
            file.seek(0)
            if left := list(messages[len(file.readlines()) :]):
                answer(arguments, way, left, file)
            file.seek(0)
            report(way, [json.loads(line) for line in file][: arguments.count], list(truths))


if __name__ == "__main__":
    main()
