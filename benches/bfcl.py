"""How often a small model's tool calls parse, fit their schema and are right, with and without masks.

The questions and answers are those of the Berkeley Function Calling Leaderboard, read from the bfcl-eval
wheel. Decoding is greedy, and every setting gets the same prompt. The scoring is a short version of that
benchmark's: the right name, and each argument among its accepted values, ignoring case, spaces and
punctuation in strings. The figures are not comparable with the leaderboard's.
"""

import argparse
import json
import re
import sys
from collections import Counter
from typing import Any

import jsonschema
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import maskwright as mw
from support.wheels import open_wheel

SETTINGS = {"no masks": None, "masks, tool_choice auto": "auto", "masks, tool_choice required": "required"}
# Without a worked example, the unmasked model copies the declaration instead of calling it.
EXAMPLE = [
    {"role": "system", "content": "Answer each question with one function call."},
    {
        "role": "user",
        "content": '{"name": "get_time", "description": "The time.", "parameters": {"type": "object", '
        '"properties": {"city": {"type": "string"}}}}\nWhat time is it in Rome?',
    },
    {
        "role": "assistant",
        "content": '<tool_call>\n{"name": "get_time", "arguments": {"city": "Rome"}}\n</tool_call>',
    },
]
TYPES = {"dict": "object", "float": "number", "tuple": "array"}


def standard_schema(schema: dict[str, Any]) -> dict[str, Any]:
    """BFCL names types as Python does."""
    schema = dict(schema)
    if (kind := schema.pop("type", "any")) != "any":
        schema = {"type": TYPES.get(kind, kind), **schema}
    if "properties" in schema:
        schema["properties"] = {key: standard_schema(value) for key, value in schema["properties"].items()}
        schema["additionalProperties"] = False
    if "items" in schema:
        schema["items"] = standard_schema(schema["items"])
    return schema


def load_questions(category: str, count: int) -> list[dict[str, Any]]:
    """`count` questions, evenly spaced."""
    wheel = open_wheel("bfcl-eval", "2026.3.23")
    questions, answers = (
        [
            json.loads(line)
            for line in wheel.read(f"bfcl_eval/data/{folder}BFCL_v4_{category}.json").splitlines()
        ]
        for folder in ("", "possible_answer/")
    )
    truth = {answer["id"]: answer["ground_truth"][0] for answer in answers}
    return [
        {
            "text": question["question"][0][-1]["content"],
            "tools": [
                {**tool, "parameters": standard_schema(tool["parameters"])} for tool in question["function"]
            ],
            "truth": truth[question["id"]],
        }
        for question in questions[:: max(1, len(questions) // count)][:count]
    ]


@torch.inference_mode()
def answer(model: Any, tokenizer: Any, masker: mw.Masker, questions: list[Any], max_tokens: int) -> list[str]:
    """One text for each question and setting. The settings share the work on the prompt."""
    chats, matchers = [], []
    for question in questions:
        lines = [*map(json.dumps, question["tools"]), question["text"]]
        chats.append([*EXAMPLE, {"role": "user", "content": "\n".join(lines)}])
        for choice in SETTINGS.values():
            request = {
                "format": "hermes",
                "tool_choice": choice,
                "parallel_tool_calls": False,
                "key_order": "any",
            }
            grammar = choice and mw.Grammar.tools(question["tools"], **request)
            matchers.append(grammar and masker.compile(grammar).matcher(max_tokens=max_tokens))
    inputs = tokenizer.apply_chat_template(
        chats, add_generation_prompt=True, padding=True, return_dict=True, return_tensors="pt"
    )
    positions = (inputs["attention_mask"].cumsum(1) - 1).clamp(min=0)
    output = model(**inputs, position_ids=positions, logits_to_keep=1)
    cache, rows = output.past_key_values, torch.arange(len(chats)).repeat_interleave(len(SETTINGS))
    logits, attention = output.logits[rows, -1], inputs["attention_mask"][rows]
    cache.batch_select_indices(rows)

    tokens: list[list[int]] = [[] for _ in matchers]
    live, bitmask = list(range(len(matchers))), mw.allocate_bitmask(len(matchers), masker.vocabulary.size)
    for _ in range(max_tokens):
        masker.fill_bitmasks([matchers[row] for row in live], bitmask)
        mw.apply_bitmask(logits, bitmask[: len(live)])
        chosen, kept = logits.argmax(1), []
        for index, (row, token) in enumerate(zip(live, chosen.tolist(), strict=True)):
            assert matchers[row] is None or matchers[row].accept_token(token)
            tokens[row].append(token)
            # Only the first call is graded, so a row can end with it.
            if token not in masker.vocabulary.stop_token_ids and not parse_call(
                tokenizer.decode(tokens[row])
            ):
                kept.append(index)
        if not kept:
            break
        if len(kept) < len(live):
            cache.batch_select_indices(torch.tensor(kept))
        live, attention = (
            [live[index] for index in kept],
            torch.nn.functional.pad(attention[kept], (0, 1), value=1),
        )
        step = {"attention_mask": attention, "position_ids": attention.sum(1, keepdim=True) - 1}
        logits = model(chosen[kept, None], past_key_values=cache, **step).logits[:, -1]
    return tokenizer.batch_decode(tokens)


def parse_call(text: str) -> dict[str, Any] | None:
    """The first JSON object with a name and arguments, with or without its tags."""
    for brace in re.finditer(r"\{", text):
        try:
            call, _ = json.JSONDecoder().raw_decode(text, brace.start())
        except ValueError:
            continue
        if isinstance(call.get("name"), str) and "arguments" in call:
            return call
    return None


def agrees(value: Any, expected: Any) -> bool:
    """An expected object lists the accepted values of each key, with "" if it may be left out."""
    if isinstance(expected, dict):
        return (
            isinstance(value, dict)
            and value.keys() <= expected.keys()
            and all(any(agrees(value.get(key, ""), option) for option in expected[key]) for key in expected)
        )
    if isinstance(expected, list):
        return isinstance(value, list) and len(value) == len(expected) and all(map(agrees, value, expected))
    if isinstance(expected, str) and isinstance(value, str):
        return re.sub(r"[ ,./\-_*^]", "", value).lower() == re.sub(r"[ ,./\-_*^]", "", expected).lower()
    return value == expected and isinstance(value, bool) == isinstance(expected, bool)


def grade(text: str, question: dict[str, Any]) -> list[str]:
    """The hurdles that `text` clears."""
    if (call := parse_call(text)) is None:
        return []
    schema = {tool["name"]: tool["parameters"] for tool in question["tools"]}.get(call["name"], False)
    if not jsonschema.Draft202012Validator(schema).is_valid(call["arguments"]):
        return ["parseable"]
    is_correct = agrees(call["arguments"], question["truth"].get(call["name"]))
    return ["parseable", "schema-valid", *["correct"] * is_correct]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--category", default="simple_python", choices=["simple_python", "multiple"])
    parser.add_argument("--dtype", default="float32", choices=["float32", "bfloat16"])
    parser.add_argument("--count", type=int, default=50)
    parser.add_argument("--batch", type=int, default=10)
    parser.add_argument("--max-tokens", type=int, default=96)
    parser.add_argument("--show", action="store_true", help="print every output")
    arguments = parser.parse_args()

    tokenizer = AutoTokenizer.from_pretrained(arguments.model, padding_side="left")
    model = AutoModelForCausalLM.from_pretrained(arguments.model, dtype=arguments.dtype).eval()
    masker = mw.Masker(mw.Vocabulary.from_pretrained(arguments.model))
    questions = load_questions(arguments.category, arguments.count)
    questions.sort(key=lambda question: len(str(question["tools"])))  # Less padding.
    counts = {setting: Counter[str]() for setting in SETTINGS}
    for start in range(0, len(questions), arguments.batch):
        batch = questions[start : start + arguments.batch]
        texts = iter(answer(model, tokenizer, masker, batch, arguments.max_tokens))
        for question in batch:
            for setting, text in zip(SETTINGS, texts, strict=False):
                counts[setting].update(grade(text, question))
                if arguments.show:
                    print(f"{setting}: {text!r} {grade(text, question)}", file=sys.stderr)
        print(f"{start + len(batch)} of {len(questions)}", file=sys.stderr)

    hurdles = ["parseable", "schema-valid", "correct"]
    print(f"{arguments.model}, {len(questions)} questions of {arguments.category}\n")
    print("| setting |", " | ".join(hurdles), "|\n|---|---|---|---|")
    for setting, count in counts.items():
        print(f"| {setting} |", " | ".join(str(count[hurdle]) for hurdle in hurdles), "|")


if __name__ == "__main__":
    main()
