"""A JSON Schema as a model is shown it: a line in plain words for each field.

The masks give the answer its form, so the prompt only has to say what each field means. A small model
gets more fields right from such a list than from a notation like TypeScript's, which it copies.
"""

from __future__ import annotations

import json
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

from .._outline import Keywords, Outline, types_of, values_of

# What a longer pattern or list of values says is left to the masks.
_LONGEST_PATTERN, _MOST_VALUES = 60, 100
# Below this depth, and after this many values, a value is only named by its type.
_DEEPEST, _MOST_PHRASES = 24, 1000
_BOUNDS = {
    "minimum": "at least",
    "exclusiveMinimum": "above",
    "maximum": "at most",
    "exclusiveMaximum": "below",
}
_SIZES = {"Length": "characters", "Items": "items", "Properties": "keys"}
_FORMATS = {
    "date": 'date, written as "YYYY-MM-DD"',
    "time": 'time, written as "HH:MM:SS"',
    "date-time": 'date and time, written as "YYYY-MM-DDTHH:MM:SS"',
    "duration": 'ISO 8601 duration, such as "PT1H30M"',
}


def describe(outline: Outline) -> str:
    """The instruction to answer in the schema with this outline, or nothing if it allows any value."""
    writer = _Writer(outline)
    phrase, lines = writer.phrase(outline.root, ""), writer.lines
    about = _description(outline.merged(outline.root))
    if phrase == "any value" and not about:
        return ""
    head = "" if phrase == "object" and lines else f": {phrase}"
    head += f" ({about})" if about else ""
    answer = [f"Answer in JSON{head}{' with these fields:' if lines else '.'}", *filter(None, lines)]
    lists = (
        "\n".join([f"Possible values of {' and '.join(paths)}:", *words])
        for words, paths in writer.choices.items()
    )
    return "\n\n".join([*lists, "\n".join(answer)])


class _Writer:
    def __init__(self, outline: Outline) -> None:
        self.merged, self.parts = outline.merged, outline.parts
        self._phrases = 0
        #: The addresses of the schemas that are being written, from the outermost in.
        self._open: list[int] = []
        #: Where each definition with fields was written out, by its address. Other uses point there.
        self._written: dict[int, str] = {}
        self.lines: list[str] = []
        #: Each set of strings to choose from, and the fields that have it.
        self.choices: dict[tuple[str, ...], list[str]] = {}

    def phrase(self, schema: Any, path: str, case: str = "", tag: str | None = None) -> str:
        """What the value at `path` is. Its fields, less `tag`, are added to `lines` as those of `case`."""
        keywords, parts = self.merged(schema), self.parts(schema)
        holders = [it for it in parts if it.get("properties", {})]
        if len(holders) == 1:
            if id(holders[0]) in self._written:
                return f"object like {self._written[id(holders[0])]}"
            self._written[id(holders[0])] = path + case or ("its items" if self._open else "the whole answer")
        self._phrases += 1
        is_recursive = bool(parts) and not holders and id(parts[-1]) in self._open
        if is_recursive or len(self._open) > _DEEPEST or self._phrases > _MOST_PHRASES:
            return _either(types_of(keywords) or ["such a value"])
        if values := values_of(keywords):
            return self._choice(values, path + case)

        self._open.append(id(parts[-1]) if parts else 0)
        if not holders and (options := keywords.get("anyOf") or keywords.get("oneOf")):
            phrase = self._union(options, path, case)
        else:
            implied = "object" if holders else "array" if "items" in keywords else "any value"
            kinds = types_of(keywords) or [implied]
            phrase = _either(self._of_type(kind, keywords, path, case, tag) for kind in kinds)
        self._open.pop()
        return phrase

    def _choice(self, values: list[Any], path: str) -> str:
        """Strings are listed apart from their field. Beside its name, a small model copies the first."""
        values, more = values[:_MOST_VALUES], ["and others"][: len(values) > _MOST_VALUES]
        words = [it for it in values if isinstance(it, str)]
        if len(words) < 2:
            return _either([*map(_json, values), *more])
        listed = (*(it if it and it == _line(it) else _json(it) for it in words), *more)
        self.choices.setdefault(listed, []).append(path or "the answer")
        return _either(["string", *(_json(it) for it in values if not isinstance(it, str))])

    def _union(self, options: list[Any], path: str, case: str) -> str:
        """Objects are told apart by a field that is a constant in each, or else by a number."""
        fields = [self.merged(option).get("properties", {}) for option in options]
        objects = list(filter(None, fields))
        if len(objects) < 2:
            return _either(self.phrase(option, path, case) for option in options)

        def constant(members: Keywords, key: str) -> str:
            return _either(map(_json, values_of(self.merged(members.get(key)))))

        def is_tag(key: str) -> bool:
            return len({constant(it, key) for it in objects} - {""}) == len(objects)

        if (tag := next(filter(is_tag, objects[0]), None)) is not None:
            tags, name = (
                [value for it in objects for value in values_of(self.merged(it[tag]))],
                _inside(path, tag) + case,
            )
            self.lines.append(f"- {name}: {self._choice(tags, name)}")
        names = [f"form {n}" if tag is None else constant(it, tag) for n, it in enumerate(fields, start=1)]
        return _either(
            self.phrase(option, path, f"{case} (for {name})", tag)
            for option, name in zip(options, names, strict=True)
        )

    def _of_type(self, kind: str, keywords: Keywords, path: str, case: str, tag: str | None) -> str:
        if kind == "null":
            return kind
        if kind == "object":
            kind = self._object(keywords, path, case, tag)
        elif kind == "array":
            items, first = keywords.get("items"), keywords.get("prefixItems", [])
            # The items' fields stand under the list's own name. Shown `a[].b`, a small model writes `[]`.
            phrases = [self.phrase(it, f"{path}[{n}]", case) for n, it in enumerate(first)]
            kind = f"[{', '.join(phrases)}]" if first else f"list of {self.phrase(items, path, case)}"
        elif kind == "number" and keywords.get("format") == "decimal":
            kind = "decimal number"
        elif kind == "string" and isinstance(name := keywords.get("format"), str):
            kind = _FORMATS.get(name, f"{_line(name)} string")
        return f"{kind} ({', '.join(notes)})" if (notes := _notes(keywords)) else kind

    def _object(self, keywords: Keywords, path: str, case: str, tag: str | None) -> str:
        for key, value in keywords.get("properties", {}).items():
            if value is not False and key != tag:
                self._field(value, _inside(path, key), case, key in keywords.get("required", ()))
        others = [keywords.get("additionalProperties"), *keywords.get("patternProperties", {}).values()]
        values = [self.phrase(it, _inside(path, "*"), case) for it in others if it and it is not True]
        return f"map from names to {_either(values)}" if values else "object"

    def _field(self, schema: Any, path: str, case: str, is_required: bool) -> None:
        place, keywords = len(self.lines), self.merged(schema)
        self.lines.append("")  # Its own line goes before those of its fields.
        phrase = self.phrase(schema, path, case)
        default = keywords.get("default")
        if default is not None and "const" not in keywords:
            phrase += f"; {'empty' if default in ([], {}) else _json(default)} if the text does not give it"
        elif phrase.endswith(" or null"):
            phrase = phrase.removesuffix(" or null") + ", or null if the text does not give it"
        # After the type, a small model would take the description for the value.
        label = f" ({about})" if (about := _description(keywords)) else ""
        if phrase != "object" or label or not is_required or len(self.lines) == place + 1:
            self.lines[place] = f"- {path}{case}{label}: {phrase}{'' if is_required else '; optional'}"


def _notes(keywords: Keywords) -> list[str]:
    notes = [f"{words} {keywords[name]}" for name, words in _BOUNDS.items() if _is_number(keywords.get(name))]
    if _is_number(step := keywords.get("multipleOf")):
        _, digits, exponent = Decimal(str(step)).normalize().as_tuple()
        places = -int(exponent) if digits == (1,) else 0
        notes.append(f"up to {places} digits after the point" if places > 0 else f"a multiple of {step}")
    for size, unit in _SIZES.items():
        for bound, words in (("min", "at least"), ("max", "at most")):
            if _is_number(keywords.get(bound + size)) and "prefixItems" not in keywords:
                notes.append(f"{words} {keywords[bound + size]} {unit}")
    # A small model copies from a pattern, so words are preferred where the schema has some.
    pattern = None if _description(keywords) else keywords.get("pattern")
    if isinstance(pattern, str) and len(pattern) <= _LONGEST_PATTERN:
        notes.append(f"matching {_line(pattern)}")
    if keywords.get("x-quote"):
        notes.append("quoted word for word")
    return notes


def _either(phrases: Iterable[str]) -> str:
    return " or ".join(sorted(dict.fromkeys(phrases), key=lambda phrase: phrase == "null"))


def _inside(path: str, key: str) -> str:
    name = key if key.isprintable() and key and "." not in key else _json(key)
    return f"{path}.{name}" if path else name


def _description(keywords: Keywords) -> str:
    return _line(text) if isinstance(text := keywords.get("description"), str) else ""


def _line(text: str) -> str:
    return " ".join(text.split())


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def _is_number(value: Any) -> bool:
    return isinstance(value, (int, float, Decimal)) and not isinstance(value, bool)
