"""Names the keywords of a schema that a rejected text breaks.

A grammar no longer knows its keywords, and a validator would know neither our options nor half a
text. So the grammar is built again without some of them, until the fewest are found whose absence
lets the text get past the place where it fails.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from maskwright import Grammar, GrammarError
from maskwright._recipe import Step, _from_steps, to_steps

# The constructors whose first argument is a schema's text.
_TAKE_SCHEMAS = ("json_schema", "arguments", "parameters")
# Their second argument is a tuple of options. These stand first in it, and have a loosest value.
_OPTIONS = {"whitespace": (0, "flexible"), "key_order": (1, "any")}
# From the most telling to the least. In a union, a value fails the `type` of every other branch too.
_ASSERTIONS = (
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength", "maxLength"),
    *("pattern", "format", "x-quote", "minItems", "maxItems", "uniqueItems", "minContains", "maxContains"),
    *("contains", "minProperties", "maxProperties", "propertyNames", "dependentRequired", "dependencies"),
    *("required", "not", "enum", "const", "additionalProperties", "false", "type", "oneOf", "$ref"),
)
_NAMED_SCHEMAS = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions", "schemas")
# Their values are data, or are conditions that a loosened keyword could make stricter.
_NOT_SEARCHED = ("enum", "const", "default", "example", "examples", "not", "if", "contains")
_MAY_BE_FALSE = ("items", "additionalItems", "unevaluatedItems", "unevaluatedProperties")
_REST_OF_A_WORD = re.compile(rb"[\w.+-]*")
_JSON_PART = re.compile(rb'[{}]|(?P<string>"(?:[^"\\]|\\.)*")(?P<colon>\s*:)?')
_LONGEST_VALUE = 80

_Path = tuple[str | int, ...]


@dataclass(frozen=True)
class _Rule:
    """A keyword of the subschema at `path`, one `key` of its `required`, or an option."""

    step: int
    path: _Path
    keyword: str
    value: Any
    key: str | None = None


def broken_rules(grammar: Grammar, text: bytes, offset: int) -> list[str]:
    """What `text` breaks at the byte `offset`. Empty unless it is a JSON Schema's keyword or option."""
    steps = to_steps(grammar._recipe)
    schemas = {index: step[1] for index, step in enumerate(steps) if step[0] in _TAKE_SCHEMAS}
    if schemas and (key := _repeated_key(text, offset)):
        return [f"the key {key} is repeated"]
    keywords = [
        rule for index, (schema, *_) in schemas.items() for rule in _rules(index, json.loads(schema), ())
    ]
    keywords.sort(key=lambda rule: _ASSERTIONS.index(rule.keyword))
    options = [
        _Rule(index, (), name, arguments[1][place])
        for index, arguments in schemas.items()
        for name, (place, loosest) in _OPTIONS.items()
        if arguments[1][place] != loosest
    ]

    def reach(dropped: list[_Rule]) -> int:
        try:
            mismatch = _without(steps, dropped)._mismatch(text)
        except GrammarError:
            return 0
        return len(text) + 1 if mismatch is None else mismatch[0]

    # An option is to blame only for a valid text. Otherwise a missing key would pass for a late one.
    rules = options if options and reach(options) > len(text) else keywords + options
    # To take one more digit is not enough: 100 is below 99 if it may go on as 100e-1.
    word = _REST_OF_A_WORD.match(text, offset)
    goal = max(offset, word.end() if word else 0) + 1
    furthest = reach(rules) if rules else 0
    if furthest <= offset:
        return []

    def suffices(dropped: list[_Rule]) -> bool:
        return reach(dropped) >= min(goal, furthest)

    needed = _fewest(rules, [], suffices)
    # Loosened branches of a `oneOf` overlap, so the search blames it even where the text fits one.
    others = [rule for rule in needed if rule.keyword != "oneOf"]
    if others and suffices(others):
        needed = others
    places: dict[str, list[str]] = {}
    for rule in needed:
        place = "" if rule.keyword in _OPTIONS else f" (at {_pointer(rule.path)})"
        places.setdefault(place, []).append(_describe(rule, text[max(offset - 1, 0) :]))
    return [", ".join(broken) + place for place, broken in places.items()]


def _repeated_key(text: bytes, offset: int) -> str | None:
    """The key at `offset`, or after a comma there, if its object has it already."""
    objects: list[set[bytes]] = []
    for found in _JSON_PART.finditer(text):
        if found[0] == b"{":
            objects.append(set())
        elif found[0] == b"}":
            del objects[-1:]
        elif found["colon"] and objects:
            if found.end() > offset:
                is_near = not text[offset : found.start()].strip(b", \t\r\n")
                return found["string"].decode() if is_near and found["string"] in objects[-1] else None
            objects[-1].add(found["string"])
    return None


def _fewest(rules: list[_Rule], given: list[_Rule], suffices: Callable[[list[_Rule]], bool]) -> list[_Rule]:
    """Those of `rules` that `given` needs in order to suffice, early ones first (QuickXplain)."""
    if given and suffices(given):
        return []
    if len(rules) <= 1:
        return rules
    early, late = rules[: len(rules) // 2], rules[len(rules) // 2 :]
    late = _fewest(late, given + early, suffices)
    return _fewest(early, given + late, suffices) + late


def _rules(step: int, schema: Any, path: _Path) -> Iterator[_Rule]:
    """Unknown keys are searched too, since a wrapper keeps its schema under one."""
    if isinstance(schema, list):
        for index, inner in enumerate(schema):
            yield from _rules(step, inner, (*path, index))
    if not isinstance(schema, dict):
        return
    if "properties" in schema and "additionalProperties" not in schema:
        yield _Rule(step, path, "additionalProperties", None)
    for keyword, value in schema.items():
        if keyword in _NAMED_SCHEMAS and isinstance(value, dict):
            for name, inner in value.items():
                if inner is False:
                    yield _Rule(step, (*path, keyword), "false", False, name)
                yield from _rules(step, inner, (*path, keyword, name))
        elif keyword == "required" and isinstance(value, list):
            yield from (_Rule(step, path, keyword, value, key) for key in value if isinstance(key, str))
        elif keyword in _MAY_BE_FALSE and value is False:
            yield _Rule(step, path, "false", False, keyword)
        elif keyword == "$ref" and str(value).startswith("#"):
            continue
        else:
            is_searched = keyword not in _NOT_SEARCHED and isinstance(value, (dict, list))
            if keyword in _ASSERTIONS and not (keyword == "additionalProperties" and is_searched):
                yield _Rule(step, path, keyword, value)
            if is_searched:
                yield from _rules(step, value, (*path, keyword))


def _without(steps: list[Step], rules: list[_Rule]) -> Grammar:
    schemas = {index: json.loads(steps[index][1][0]) for index in {it.step for it in rules}}
    options = {index: list(steps[index][1][1]) for index in schemas}
    # The deepest go first, while the keywords above them are still there.
    for rule in sorted(rules, key=lambda rule: -len(rule.path)):
        schema = schemas[rule.step]
        for part in rule.path:
            schema = schema[part]
        if rule.keyword in _OPTIONS:
            place, loosest = _OPTIONS[rule.keyword]
            options[rule.step][place] = loosest
        elif rule.keyword in ("false", "additionalProperties"):
            schema[rule.keyword if rule.key is None else rule.key] = True
        elif rule.key is not None:
            schema["required"].remove(rule.key)
        elif rule.keyword == "oneOf":
            schema.setdefault("allOf", []).append({"anyOf": schema.pop("oneOf")})
        else:
            del schema[rule.keyword]
    changed = list(steps)
    for index, schema in schemas.items():
        constructor, arguments, operands = steps[index]
        changed[index] = (constructor, (json.dumps(schema), tuple(options[index]), *arguments[2:]), operands)
    return Grammar._from_recipe(_from_steps(changed))


def _pointer(path: _Path) -> str:
    return "/".join(["#", *(str(part).replace("~", "~0").replace("/", "~1") for part in path)])


def _describe(rule: _Rule, rest: bytes) -> str:
    value = json.dumps(rule.value if rule.key is None else rule.key, ensure_ascii=False)
    if rule.keyword == "required" and rule.key is not None:
        return f"the required key {value} {'must come first' if value.encode() in rest else 'is missing'}"
    if rule.keyword == "additionalProperties" and rule.value is None:
        return "closed objects: the key is not among the properties"
    if rule.keyword == "key_order":
        return "the keys are not in the schema's order; --key-order any allows that"
    if rule.keyword == "whitespace":
        return f"--whitespace {rule.value} allows no such spacing"
    if rule.keyword == "false":
        return f"{rule.key}: false"
    if rule.keyword == "oneOf":
        return "oneOf: more than one branch matches"
    return f"{rule.keyword}: {value[:_LONGEST_VALUE]}{'...' * (len(value) > _LONGEST_VALUE)}"
