"""Looks things up in a schema's outline, in which the engine's reader has resolved wrappers and references."""

from __future__ import annotations

from typing import Any

Keywords = dict[str, Any]


class Outline:
    def __init__(self, root: Keywords) -> None:
        self._definitions = root.get("$defs", {})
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
        return merged


def types_of(keywords: Keywords) -> list[str]:
    kinds = keywords.get("type", [])
    return [kinds] if isinstance(kinds, str) else list(kinds)


def values_of(keywords: Keywords) -> list[Any]:
    return [keywords["const"]] if "const" in keywords else list(keywords.get("enum", ()))
