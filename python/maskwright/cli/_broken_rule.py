"""Names the keyword or the option that a rejected text breaks. A grammar no longer knows its keywords."""

from __future__ import annotations

import contextlib
import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from maskwright import ChatStream, Grammar, Masker, Vocabulary
from maskwright._grammar import bare_schema
from maskwright.tools._adapters import Description

from ._constraint import Constraint

# The options that reject valid JSON: the value that lifts each, and what it asks for otherwise.
_OPTIONS = {
    "whitespace": ("flexible", "the spacing is unusual; --whitespace flexible allows it"),
    "key_order": ("any", "the keys are not in the schema's order; --key-order any allows that"),
    "closed_objects": (False, "the key is not among the properties; --no-closed-objects allows it"),
    "assert_formats": (False, "the string does not have its format; --no-assert-formats allows that"),
}
_LOOSEST = {option: value for option, (value, _) in _OPTIONS.items()}


def broken_rule(constraint: Constraint, grammar: Grammar, text: str, offset: int) -> str | None:
    """`offset` is that of the first byte which `grammar` does not allow."""
    if constraint.kind not in ("schema", "tools"):
        return None
    # Only whole JSON can be validated, and Python's `re` does not read every pattern.
    with contextlib.suppress(Exception):
        for schema, value in _calls(constraint, grammar, text) if grammar._tools else [(grammar, text)]:
            if rule := _invalid(schema, value):
                return rule

    def reach(**changes: Any) -> int:
        mismatch = constraint.without_model(**changes)._mismatch(text)
        return len(text.encode()) + 1 if mismatch is None else mismatch[0]

    # An option is to blame only if nothing else is wrong. A looser grammar may be past a limit.
    with contextlib.suppress(ValueError):
        if reach(**_LOOSEST) >= len(text.encode()):
            return next((rule for name, (it, rule) in _OPTIONS.items() if reach(**{name: it}) > offset), None)
    return None


def _calls(constraint: Constraint, grammar: Grammar, text: str) -> Iterator[tuple[Grammar, str]]:
    """Each call's schema and its arguments, as read by the same tools with nothing asserted."""
    assert isinstance(grammar._tools, Description)
    tools = {tool.name: tool.parameters for tool in grammar._tools.request.tools if tool.parameters}
    loose = []
    for name, parameters in tools.items():
        # In formats without quotes, only its type says that a parameter is a string.
        strings = [key for key, it in parameters.get("properties", {}).items() if it.get("type") == "string"]
        loose.append({"name": name, "parameters": {"properties": dict.fromkeys(strings, {"type": "string"})}})
    reader = replace(constraint, source=loose).build(format=grammar._tools.format, **_LOOSEST)
    vocabulary = Vocabulary([*(bytes([byte]) for byte in range(256)), b"<stop>"], stop_token_ids=[256])
    stream = ChatStream(Masker(vocabulary).compile(reader))
    stream.matcher.accept_bytes(text.encode())
    for call in stream.message()["tool_calls"] or ():
        schema = bare_schema(tools[call["function"]["name"]], documents=constraint.options.get("documents"))
        yield schema, call["function"]["arguments"]


def _invalid(schema: Grammar, text: str) -> str | None:
    from jsonschema import Draft202012Validator as Validator

    repeated: list[str] = []

    def members(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        repeated.extend(key for key, count in Counter(key for key, _ in pairs).items() if count > 1)
        return dict(pairs)

    value = json.loads(text, object_pairs_hook=members)
    if repeated:
        return f"the key {_json(repeated[0])} is repeated"
    assert schema._json
    formats = Validator.FORMAT_CHECKER if schema._json.options.assert_formats else None
    errors = list(Validator(schema._json.outline(), format_checker=formats).iter_errors(value))
    while errors and errors[0].context:
        # The branch of a union that was meant is the one whose type and tag the value has.
        branches: dict[Any, list[Any]] = {}
        for error in errors[0].context:
            branches.setdefault(error.relative_schema_path[0], []).append(error)
        errors = min(
            branches.values(), key=lambda it: sum(e.validator in ("type", "const", "enum") for e in it)
        )
    return _describe(errors[0]) if errors else None


def _describe(error: Any) -> str:
    parts = (str(part).replace("~", "~0").replace("/", "~1") for part in error.absolute_schema_path)
    place = "/".join(["#", *parts]).removesuffix(f"/{error.validator}")
    if error.validator == "required":
        missing = next(key for key in error.validator_value if key not in error.instance)
        return f"the required key {_json(missing)} is missing (at {place})"
    if error.validator == "oneOf":
        return f"oneOf: more than one branch matches (at {place})"
    if error.validator is None:
        return f"no value is allowed (at {place})"
    return f"{error.validator}: {_json(error.validator_value):.80} (at {place})"


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
