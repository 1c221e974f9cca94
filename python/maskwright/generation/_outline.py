"""Looks things up in a schema's outline, in which the Rust reader has resolved wrappers and references."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Any

Keywords = dict[str, Any]

# Unions of unions can double their cases at each level. The masks know the rest.
_MOST_CASES = 1000


class Outline:
    def __init__(self, root: Keywords) -> None:
        self._definitions = root.get("$defs", {})
        self._cases: dict[int, list[Keywords]] = {}
        own = {key: value for key, value in root.items() if key != "$defs"}
        #: A schema that refers to itself stands among its definitions too.
        self.root = next((it for it in self._definitions.values() if it == own), root)

    def parts(self, schema: Any) -> list[Keywords]:
        """The schema, and all that its `$ref` and `allOf` add."""
        parts = [schema] if isinstance(schema, dict) else []
        for part in parts:
            others = part.get("allOf", [])
            if "$ref" in part:
                others = [self._definitions.get(part["$ref"].removeprefix("#/$defs/")), *others]
            parts += [it for it in others if isinstance(it, dict) and not any(it is old for old in parts)]
        return parts

    def merged(self, schema: Any) -> Keywords:
        merged: Keywords = {}
        for part in self.parts(schema):
            both = {
                "properties": merged.get("properties", {}) | part.get("properties", {}),
                "required": merged.get("required", []) + part.get("required", []),
            }
            merged = part | merged | {key: value for key, value in both.items() if value}
        return {key: value for key, value in merged.items() if key not in ("$ref", "allOf")}

    def cases(self, schema: Any) -> list[Keywords]:
        """The options of a union, each with the keywords around it. Any other schema is its only case."""
        if id(schema) not in self._cases:
            self._cases[id(schema)] = []  # A union that holds itself adds nothing by that.
            own = self.merged(schema)
            options = own.pop("anyOf", None) or own.pop("oneOf", None)
            inner = [case for option in options or () for case in self.cases(option)][:_MOST_CASES]
            self._cases[id(schema)] = (
                [self.merged({"allOf": [it, own]}) for it in inner] if options else [own]
            )
        return self._cases[id(schema)]

    def members(self, cases: list[Keywords], key: int | str | None) -> list[Keywords]:
        """The cases of the item or the property `key`, in a value that is one of `cases`."""
        found: dict[int, Keywords] = {}
        for case in cases:
            if isinstance(key, int):
                schemas = case.get("prefixItems", [])[key : key + 1] or [case.get("items")]
            elif key in case.get("properties", {}):
                schemas = [case["properties"][key]]
            else:
                schemas = [case.get("additionalProperties"), *case.get("patternProperties", {}).values()]
            found |= {
                id(it): it for schema in schemas if isinstance(schema, dict) for it in self.cases(schema)
            }
        return list(found.values())

    def cases_at(self, path: Iterable[int | str | None]) -> list[Keywords]:
        return functools.reduce(self.members, path, self.cases(self.root))


def types_of(keywords: Keywords) -> list[str]:
    kinds = keywords.get("type", [])
    return [kinds] if isinstance(kinds, str) else list(kinds)


def values_of(keywords: Keywords) -> list[Any]:
    return [keywords["const"]] if "const" in keywords else list(keywords.get("enum", ()))
