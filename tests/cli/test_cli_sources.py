"""Schemas and tools in YAML, inside larger files, and in Python modules."""

import json
import re
import sys
from pathlib import Path
from typing import Any

import pytest

from maskwright.cli import main

API = """\
# A shop.
openapi: 3.0.3
paths:
  /pets:
    get:
      responses:
        200:
          content:
            application/json:
              schema: {type: array, items: {$ref: '#/components/schemas/Pet'}}
components:
  schemas:
    Owner: &closed
      type: object
      additionalProperties: false
    Pet:
      <<: *closed
      required: [fed]
      properties:
        fed: {enum: [yes, no, on, 2024-01-01, 12:30, 010, =, 2024_01]}
        weight: {type: number, maximum: 1e2, multipleOf: 0.10, nullable: true}
        owner: {$ref: '#/components/schemas/Owner'}
"""
MODELS = """\
from __future__ import annotations
from decimal import Decimal
from pydantic import BaseModel

print("imported")

class Order(BaseModel):
    line: Line

class Line(BaseModel):
    price: Decimal

count = 3
"""
FILES = {
    "api.yaml": API,
    "tree.json": json.dumps(
        {"type": "object", "properties": {"kids": {"type": "array", "items": {"$ref": "#"}}}}
    ),
    "outer.yaml": "---\n$ref: api.yaml#/components/schemas/Pet\n",
    "tools.yml": "- name: feed\n  parameters:\n    properties: {grams: {type: number, minimum: 0.5}}\n",
    "models.py": MODELS,
    "shop/__init__.py": "",
    "shop/base.py": MODELS,
    "shop/orders.py": "from .base import Order",
    "broken.py": "raise SystemExit('no settings')",
    "tabs.yaml": "type: object\nproperties:\n\ta: {}\n",
    "two.yaml": "type: object\n---\ntype: array\n",
    "loop.yaml": "&self {items: *self}",
}
ORDER = ('{"line": {"price": "1.50"}}', '{"line": {"price": "much"}}')
CALL = '<tool_call>\n{"name": "feed", "arguments": {"grams": %s}}\n</tool_call>'


@pytest.fixture
def check(capsys: pytest.CaptureFixture[str], tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Any:
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("shop").mkdir()
    for name, content in FILES.items():
        Path(name).write_text(content, encoding="utf-8-sig", newline="\r\n")
    yield lambda line, *more: (main(["check", *line.split(), *more]), *capsys.readouterr())
    for name in ("models", "shop", "shop.base", "shop.orders"):
        sys.modules.pop(name, None)


@pytest.mark.parametrize(
    ("line", "good", "bad"),
    [
        ("--schema api.yaml#/components/schemas/Pet", '{"fed": "yes", "owner": {}}', '{"fed": true}'),
        ("--schema api.yaml#components/schemas/Pet", '{"fed": "2024-01-01"}', '{"fed": "no", "age": 1}'),
        (
            "--schema api.yaml#/components/schemas/Pet",
            '{"fed": 10, "weight": 99.9}',
            '{"fed": 10, "weight": 101}',
        ),
        (
            "--schema api.yaml#/paths/~1pets/get/responses/200/content/application~1json/schema",
            '[{"fed": "12:30", "weight": null}]',
            "[{}]",
        ),
        ("--schema api.yaml#/components/schemas/Pet", '{"fed": "2024_01"}', '{"fed": 202401}'),
        ("--schema tree.json#/properties/kids", '[{"kids": []}]', "[[]]"),
        ("--schema outer.yaml --document api.yaml", '{"fed": "on"}', "{}"),
        ("--tools tools.yml", CALL % 0.5, CALL % 0.4),
        ("--schema models.py:Order", *ORDER),
        ("--schema models:Order", *ORDER),
        ("--schema shop.orders:Order", *ORDER),
        ("--schema shop/orders.py:Order", *ORDER),
    ],
)
def test_sources(check: Any, line: str, good: str, bad: str) -> None:
    status, output, warnings = check(line, "--text", good)
    assert (status, output, warnings.removeprefix("imported\n")) == (0, "accepted\n", "")
    assert check(line, "--text", bad)[0] == 1


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("api.yaml#/components/schemas/Cat", "api.yaml#/components/schemas/Cat names nothing"),
        ("absent.yaml#/a", "cannot read absent.yaml"),
        ("tabs.yaml", "tabs.yaml: line 3, column 1: not valid YAML"),
        ("two.yaml", "holds 2 documents"),
        ("loop.yaml", "contains itself"),
        ("models.py", "name the type too"),
        ("models.py:Orders", "has no Orders; it defines Order, Line"),
        ("models.py:count", "is a int, not a type"),
        ("broken.py:Order", "cannot import broken.py: SystemExit: no settings"),
        ("absent.module:Order", "cannot import absent.module"),
    ],
)
def test_bad_sources_get_one_line(check: Any, source: str, message: str) -> None:
    status, output, error = check("--schema", source)
    assert (status, output) == (2, "")
    assert re.fullmatch(f"(imported\n)?maskwright: .*{re.escape(message)}.*\n", error)
