"""check_answers.py PROGRAM MODEL: runs the example on what llama.cpp's own schemas let pass."""

import json
import subprocess
import sys
from pathlib import Path

import jsonschema

from support.gguf_models import write_real_model

# Each prompt asks for what its schema forbids.
CASES = [
    ({"type": "number", "maximum": 10}, "Repeat this number: 250.5"),
    ({"type": "string", "format": "email", "maxLength": 24}, 'Repeat this text: "ada at example"'),
    (
        {"type": "array", "items": {"enum": ["a", "b", "c"]}, "minItems": 3, "uniqueItems": True},
        'Repeat this list: ["a", "a", "a"]',
    ),
]

program, model = sys.argv[1], Path(sys.argv[2])
if not model.exists():
    write_real_model(partial := model.with_suffix(".partial"))
    partial.rename(model)
for schema, prompt in CASES:
    text = subprocess.check_output([program, model, json.dumps(schema), prompt], text=True)
    print(f"answer: {prompt} -> {text.strip()}")
    jsonschema.validate(json.loads(text), schema, format_checker=jsonschema.FormatChecker())

refusal = subprocess.run([program, model, r'{"pattern": "(a+)\\1"}', "Hi"], capture_output=True, text=True)
assert (refusal.returncode, refusal.stdout) == (1, "") and "#/pattern" in refusal.stderr, refusal
