"""String formats against the official test suite and `jsonschema`'s format checker."""

import json
import re
import tarfile
from importlib.util import find_spec
from pathlib import Path
from random import Random

import jsonschema
import pytest

import maskwright as mw

_CASES = [
    json.loads(line)
    for line in (Path(__file__).parents[1] / "data" / "format_cases.jsonl").read_text("utf-8").splitlines()
]

# The valid strings that docs/formats-and-numbers.md says are never generated.
_LEFT_OUT = {
    "date-time": ":60",
    "time": ":60",
    "hostname": "xn--",
    "idn-hostname": r"xn--|[^\x00-\x7f]",
    "iri": r"\[V",
    "uri-template": r"\{%|:\d{4}",
    "relative-json-pointer": r"^\d*0\d",
    "regex": r"\(\?<|\[\^?\]|\\c",
}


def _grammar(name: str) -> mw.Grammar:
    return mw.Grammar.json_schema({"type": "string", "format": name})


def _accepts(grammar: mw.Grammar, value: str) -> bool:
    return grammar.accepts(json.dumps(value, ensure_ascii=False))


@pytest.mark.parametrize("case", _CASES, ids=lambda case: case["format"])
def test_listed_strings(case: dict[str, str]) -> None:
    grammar = _grammar(case["format"])
    assert [value for value in case["accept"] if not _accepts(grammar, value)] == []
    assert [value for value in case["reject"] if _accepts(grammar, value)] == []


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("case", _CASES, ids=lambda case: case["format"])
def test_whatever_passes_satisfies_the_checker(case: dict[str, str]) -> None:
    name, random = case["format"], Random(0)
    if name.startswith("iri") and not find_spec("rfc3987"):
        pytest.skip("pip install rfc3987: the checker's other IRI parser refuses most IPv6 addresses")
    grammar, passed = _grammar(name), list(case["accept"])
    characters = "".join([*case["accept"], *case["reject"]])
    for _ in range(1500):
        value = random.choice(passed)
        at = random.randint(0, len(value))
        added = "".join(random.choices(characters, k=random.randint(0, 2)))
        value = value[:at] + added + value[at + random.randint(0, 2) :]
        if _accepts(grammar, value):
            assert jsonschema.Draft202012Validator.FORMAT_CHECKER.conforms(value, name), value
            passed.append(value)
    assert len(set(passed)) > len(case["accept"])


def test_official_suite(corpora: Path) -> None:
    with tarfile.open(corpora / "json-schema-test-suite.tar.xz") as archive:
        files = [archive.extractfile(file) for file in archive if "2020-12/optional/format/" in file.name]
        groups = [group for file in files if file for group in json.load(file)]
    assert {group["schema"]["format"] for group in groups} >= {case["format"] for case in _CASES}
    for group in groups:
        name = group["schema"]["format"]
        grammar = _grammar(name)
        for test in (test for test in group["tests"] if isinstance(test["data"], str)):
            if _accepts(grammar, test["data"]) != test["valid"]:
                assert test["valid"] and re.search(_LEFT_OUT[name], test["data"]), (name, test)
