"""The official JSON Schema test suite, with keys in any order.

data/json_schema_suite_baseline.json lists every case that does not pass, so a regression and an
improvement both show. Set MASKWRIGHT_UPDATE_BASELINE=1 to rewrite it.
"""

import json
import os
import tarfile
from pathlib import Path
from typing import Any

import pytest

import maskwright as mw

BASELINE = Path(__file__).parents[1] / "data" / "json_schema_suite_baseline.json"
DRAFTS = {
    "draft4": "http://json-schema.org/draft-04/schema#",
    "draft7": "http://json-schema.org/draft-07/schema#",
    "draft2020-12": "https://json-schema.org/draft/2020-12/schema",
}


@pytest.fixture(scope="module")
def suite(corpora: Path) -> dict[str, Any]:
    """Each JSON file, by its path within the suite."""
    files = {}
    with tarfile.open(corpora / "json-schema-test-suite.tar.xz") as archive:
        for member in archive:
            if member.name.endswith(".json") and (file := archive.extractfile(member)):
                files[member.name.split("/", 1)[1]] = json.load(file)
    return files


def shortfalls(group: dict[str, Any], draft: str, documents: dict[str, Any]) -> list[str]:
    """The valid instances that are rejected, or just "refused". Fails on accepting an invalid one."""
    schema = group["schema"]
    if isinstance(schema, dict):
        schema = {"$schema": DRAFTS[draft], **schema}
    try:
        grammar = mw.Grammar.json_schema(schema, key_order="any", documents=documents)
    except mw.GrammarError:
        return ["refused"] if any(test["valid"] for test in group["tests"]) else []
    rejected = []
    for test in group["tests"]:
        accepted = grammar.accepts(json.dumps(test["data"], ensure_ascii=False))
        assert test["valid"] or not accepted, f"{group['description']}: accepts {test['description']}"
        if test["valid"] and not accepted:
            rejected.append(test["description"])
    return rejected


@pytest.mark.parametrize("draft", DRAFTS)
def test_official_suite(suite: dict[str, Any], draft: str) -> None:
    remotes = {path.removeprefix("remotes/"): it for path, it in suite.items() if path.startswith("remotes/")}
    documents = {f"http://localhost:1234/{path}": schema for path, schema in remotes.items()}
    # format.json expects formats to be ignored; here they are enforced.
    names = [Path(path).name for path in suite if Path(path).parent.as_posix() == f"tests/{draft}"]
    found, satisfiable = {}, 0
    for name in sorted(set(names) - {"format.json"}):
        for group in suite[f"tests/{draft}/{name}"]:
            satisfiable += any(test["valid"] for test in group["tests"])
            if missed := shortfalls(group, draft, documents):
                found[f"{name}: {group['description']}"] = missed
    baseline = json.loads(BASELINE.read_text(encoding="utf-8"))
    if os.environ.get("MASKWRIGHT_UPDATE_BASELINE"):
        baseline[draft] = found
        BASELINE.write_text(json.dumps(baseline, indent=1) + "\n", encoding="utf-8")
    print(f"{draft}: {satisfiable - len(found)} of {satisfiable} groups pass")
    assert found == baseline[draft]
    assert len(found) <= 0.15 * satisfiable
