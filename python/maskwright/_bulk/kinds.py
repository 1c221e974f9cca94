"""The type of an answer as a table can hold it, from its schema's outline."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from maskwright import Grammar
from maskwright.generation._outline import Keywords, Outline, types_of, values_of

# Below this depth, and so also in a recursive schema, a value is kept as JSON text.
_DEEPEST = 4
# With any of these, an object may have keys that its `properties` does not name.
_MORE_KEYS = ("patternProperties", "then", "else", "dependentSchemas", "dependencies")
_TYPES = {bool: "boolean", int: "integer", float: "number", str: "string"}
_FORMATS = {
    ("string", "date"): "date",
    ("string", "date-time"): "date-time",
    ("number", "decimal"): "decimal",
}


@dataclass(frozen=True)
class Kind:
    #: A JSON type, "date", "date-time" or "decimal". A value of no single type is a "string".
    name: str = "string"
    #: All its values, if the schema lists them.
    choices: tuple[Any, ...] = ()
    item: Kind | None = None
    members: dict[str, Kind] = field(default_factory=dict)
    #: Whether an object may have other keys than `members`.
    is_open: bool = False

    def enums(self, pointer: str = "") -> Iterator[tuple[str, tuple[Any, ...]]]:
        """The choices at each JSON pointer, in which `*` is any index."""
        if len(self.choices) > 1:
            yield pointer, self.choices
        if self.item:
            yield from self.item.enums(f"{pointer}/*")
        for key, member in self.members.items():
            yield from member.enums(f"{pointer}/{escaped(key)}")


def escaped(key: object) -> str:
    """A part of a JSON pointer."""
    return str(key).replace("~", "~0").replace("/", "~1")


def kind_of(grammar: Grammar) -> Kind:
    if grammar._tools:
        return Kind("object", members=dict.fromkeys(("role", "content", "reasoning", "tool_calls"), Kind()))
    if grammar._json is None:
        return Kind()
    outline = Outline(grammar._json.outline())
    return _Reader(outline, grammar._json.options.closed_objects).kind([outline.root], 0)


@dataclass
class _Reader:
    outline: Outline
    closed_objects: bool

    def kind(self, schemas: list[Any], depth: int) -> Kind:
        """Of a value that satisfies any of `schemas`. Every column may be null, so null does not count."""
        branches = [it for schema in schemas for it in self._branches(schema, depth) if _names(it)]
        names = {name for branch in branches for name in _names(branch)}
        if names == {"object"} and depth < _DEEPEST:
            declared = [it.get("properties", {}) for it in branches]
            keys = dict.fromkeys(key for it in declared for key in it)
            members = {key: self.kind([it[key] for it in declared if key in it], depth + 1) for key in keys}
            return Kind("object", members=members, is_open=not members or any(map(self._is_open, branches)))
        if names == {"array"} and depth < _DEEPEST:
            items = [item for it in branches for item in (*it.get("prefixItems", ()), it.get("items", {}))]
            return Kind("array", item=self.kind([item for item in items if item is not False], depth + 1))
        if names == {"integer", "number"}:
            names = {"number"}
        name = names.pop() if len(names) == 1 and not names & {"object", "array", "any"} else "string"
        listed = [values_of(it) for it in branches]
        choices = [it for values in listed for it in values if it is not None] if all(listed) else []
        return Kind(name, (True, False) if name == "boolean" and not choices else tuple(choices))

    def _branches(self, schema: Any, depth: int) -> Iterator[Keywords]:
        keywords = self.outline.merged(schema)
        union = next((key for key in ("anyOf", "oneOf") if key in keywords), None)
        if union is None or depth > 2 * _DEEPEST:
            yield keywords
            return
        shared = {key: it for key, it in keywords.items() if key not in (union, "$ref", "allOf")}
        for branch in keywords[union]:
            yield from self._branches({"allOf": [branch, shared]}, depth + 1)

    def _is_open(self, keywords: Keywords) -> bool:
        others = keywords.get(
            "additionalProperties", keywords.get("unevaluatedProperties", not self.closed_objects)
        )
        is_undeclared = set(keywords.get("required", ())) - set(keywords.get("properties", ()))
        return others is not False or bool(is_undeclared) or any(key in keywords for key in _MORE_KEYS)


def _names(keywords: Keywords) -> set[str]:
    if values := values_of(keywords):
        return {_TYPES.get(type(value), "any") for value in values if value is not None}
    implied = "object" if "properties" in keywords else "array" if "items" in keywords else "any"
    names = set(types_of(keywords) or [implied]) - {"null"}
    return {_FORMATS.get((name, keywords.get("format", "")), name) for name in names}
