"""How many functions of the Berkeley Function Calling Leaderboard compile as they are written, and how
many of its reference calls their grammars accept. No model runs; both come from the bfcl-eval wheel.
"""

import argparse
import json
from collections.abc import Iterator
from typing import Any
from zipfile import ZipFile

import maskwright as mw
from support.wheels import open_wheel

DATA = "bfcl_eval/data/"


def records(wheel: ZipFile, name: str) -> Iterator[dict[str, Any]]:
    """The files are JSON Lines, but for one that lists only ids."""
    lines = wheel.read(name).splitlines()
    return (json.loads(line) for line in lines if line.startswith(b'{"'))


def first_answer(accepted: Any) -> Any:
    """A reference object lists the accepted values of each key, with "" if it may be left out."""
    if isinstance(accepted, list):
        return [first_answer(item) for item in accepted]
    if not isinstance(accepted, dict):
        return accepted
    options = {key: values if isinstance(values, list) else [values] for key, values in accepted.items()}
    return {key: first_answer(values[0]) for key, values in options.items() if values and values[0] != ""}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--show", action="store_true", help="print every failure")
    show = print if parser.parse_args().show else lambda *_: None
    wheel = open_wheel("bfcl-eval", "2026.3.23")
    names = [name for name in wheel.namelist() if name.startswith(DATA) and name.endswith(".json")]
    answers = {
        record["id"]: record["ground_truth"]
        for name in names
        if name.startswith(f"{DATA}possible_answer/")
        for record in records(wheel, name)
    }
    grammars: dict[str, mw.Grammar | None] = {}
    verdicts = []
    for name in (name for name in names if name.startswith((f"{DATA}BFCL", f"{DATA}multi_turn_func_doc/"))):
        for record in records(wheel, name):
            offered = {}
            for function in [record] if "parameters" in record else record.get("function", []):
                text = json.dumps(function)
                try:
                    if text not in grammars:
                        grammars[text] = mw.Grammar.tools([function], format="hermes", tool_choice="required")
                except mw.GrammarError as error:
                    grammars[text] = None
                    show(error)
                offered[function["name"]] = grammars[text]
            for call in answers.get(record.get("id"), []) if offered else []:
                [(called, arguments)] = call.items()
                text = json.dumps({"name": called, "arguments": first_answer(arguments)}, ensure_ascii=False)
                grammar = offered.get(called)
                verdicts.append(grammar is not None and grammar.accepts(f"<tool_call>\n{text}\n</tool_call>"))
                if not verdicts[-1]:
                    show(record["id"], text)
    compiled = sum(grammar is not None for grammar in grammars.values())
    print(f"{compiled} of {len(grammars)} distinct functions compile ({compiled / len(grammars):.2%})")
    print(f"{sum(verdicts)} of {len(verdicts)} reference calls pass ({sum(verdicts) / len(verdicts):.2%})")


if __name__ == "__main__":
    main()
