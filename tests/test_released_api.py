"""A program written against the last release keeps working: no public name goes, and no call narrows."""

import json
from pathlib import Path

import pytest

from support.public_api import describe, describe_call

RELEASED = json.loads((Path(__file__).parent / "data" / "released_api.json").read_text())


def breaks(old, new):
    if new is None:
        yield "is gone"
        return
    positional = old.get("positional", [])
    if new.get("positional", [])[: len(positional)] != positional:
        yield f"no longer takes {positional} by position"
    for kind in ("keywords", "bases"):
        if lost := set(old.get(kind, [])) - set(new.get(kind, [])):
            yield f"has lost the {kind} {sorted(lost)}"
    if added := set(new.get("required", [])) - set(old.get("required", [])):
        yield f"now requires {sorted(added)}"
    if "choices" in new and not set(old.get("choices", [None])) <= set(new["choices"]):
        yield f"now takes only {new['choices']}"


def test_nothing_that_was_released_goes_or_narrows():
    now = describe()
    assert [f"{path} {fault}" for path, old in RELEASED.items() for fault in breaks(old, now.get(path))] == []


@pytest.mark.parametrize(
    ("changed", "is_break"),
    [
        (lambda a, b=1, *, c=2, d=3: None, False),
        (lambda a=0, b=1, c=2: None, False),
        (lambda b, a=1, *, c=2: None, True),
        (lambda a, b, *, c=2: None, True),
        (lambda a, *, b=1, c=2: None, True),
        (lambda a, /, b=1, *, c=2: None, True),
        (lambda a, b=1: None, True),
        (lambda a, b=1, *, c=2, d: None, True),
    ],
)
def test_a_narrower_signature_is_noticed(changed, is_break):
    assert any(breaks(describe_call(lambda a, b=1, *, c=2: None), describe_call(changed))) == is_break
