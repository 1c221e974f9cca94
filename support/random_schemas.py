"""Random JSON Schemas in the style of real APIs and configuration files, each with a valid value."""

import random
from collections.abc import Callable
from typing import Any

Schema = dict[str, Any]

# A template's `a`, `A`, `0` and `f` each stand for a random character of that kind.
FORMATS = {
    "date": "2001-01-10",
    "date-time": "2001-01-10T10:10:10Z",
    "email": "aaaaa.aaa@aaaaaa.aa",
    "hostname": "aaa.aaaaaaa.aaa",
    "ipv4": "10.10.1.10",
    "uri": "https://aaaaaaa.aaa/aaaa/0000",
    "uuid": "ffffffff-ffff-4fff-8fff-ffffffffffff",
}
# Pieces of patterns, each with a template of a text that it matches.
PIECES = [
    ("[a-z]+", "aaaaa"),
    ("[A-Z]{2}", "AA"),
    ("[a-zA-Z0-9_-]+", "Aaaa_00"),
    ("[0-9a-f]{8}", "ffffffff"),
    (r"\d+", "000"),
    (r"\d{4}", "0000"),
    (r"\w+", "aaaaaa"),
    (r"[^/\s]+", "aaa.aaa"),
    (".*", "Aaaa aaa"),
    ("(on|up|down)", "up"),
]
CHARACTERS = {"a": "aeilnorst", "A": "ABCDEST", "0": "012", "f": "0123456789abcdef"}


class Generator:
    """Draws schemas whose names and texts are made of `words`."""

    def __init__(self, words: list[str], seed: int = 0) -> None:
        self.words, self.dice = words, random.Random(seed)
        self.definitions: dict[str, Schema] = {}

    def document(self, depth: int) -> tuple[Schema, Any]:
        """A schema for an object with at most `depth` levels within it, and a value of it."""
        self.definitions = {}
        schema, draw = self.object(depth)
        if self.definitions:
            schema["$defs"] = self.definitions
        if self.chance(0.5):
            schema = {"$schema": "http://json-schema.org/draft-07/schema#", "title": self.name(), **schema}
        return schema, draw()

    def chance(self, share: float) -> bool:
        return self.dice.random() < share

    def name(self) -> str:
        first, *rest = self.dice.choices(self.words, k=self.dice.choice([1, 1, 2, 2, 3]))
        return "_".join([first, *rest]) if self.chance(0.5) else first + "".join(map(str.title, rest))

    def sentence(self) -> str:
        words = self.dice.choices(self.words, k=self.dice.choice([1, 1, 2, 3, 9]))
        return " ".join(words).capitalize() + self.dice.choice(["", "", "", ".", " 42", ' "é"'])

    def filled(self, template: str) -> str:
        return "".join(self.dice.choice(CHARACTERS.get(character, character)) for character in template)

    def value(self, depth: int) -> tuple[Schema, Callable[[], Any]]:
        """A schema, and a function that draws its values."""
        kinds = {self.string: 40, self.number: 16, self.constant: 18}
        if depth >= 0:
            kinds |= {self.object: 12, self.array: 12, self.mapping: 2, self.combination: 5}
        schema, draw = self.dice.choices(list(kinds), list(kinds.values()))[0](depth)
        if self.chance(0.1):
            name = f"{self.name()}{len(self.definitions)}"
            self.definitions[name], schema = schema, {"$ref": f"#/$defs/{name}"}
        return schema | ({"description": self.sentence() * 3} if self.chance(0.5) else {}), draw

    def string(self, depth: int) -> tuple[Schema, Callable[[], Any]]:
        schema: Schema = {"type": "string"}
        if self.chance(0.08):
            name, template = self.dice.choice(list(FORMATS.items()))
            is_fixed = name.startswith(("date", "uri"))
            return schema | {"format": name}, lambda: template if is_fixed else self.filled(template)
        if self.chance(0.06):
            patterns, templates = zip(*self.dice.choices(PIECES, k=self.dice.randint(1, 3)), strict=True)
            joint, anchors = self.dice.choice("-:/"), self.dice.choice(["^{}$", "^{}$", "{}"])
            schema["pattern"] = anchors.format(joint.join(patterns))
            return schema, lambda: self.filled(joint.join(templates))
        if self.chance(0.12):
            schema |= {"minLength": self.dice.randint(0, 1), "maxLength": self.dice.randint(150, 400)}
        elif self.chance(0.08):
            schema["type"] = ["string", "null"]
        return schema, self.sentence

    def number(self, depth: int) -> tuple[Schema, Callable[[], Any]]:
        schema: Schema = {"type": self.dice.choice(["integer", "number"])}
        most = self.dice.choice([10, 100, 1000, self.dice.randint(2, 100_000)])
        if self.chance(0.3):
            schema |= {"minimum": 0} | ({"maximum": most} if self.chance(0.5) else {})
        digits = None if schema["type"] == "integer" else 2
        return schema, lambda: round(self.dice.random() * most, digits)

    def constant(self, depth: int) -> tuple[Schema, Callable[[], Any]]:
        if self.chance(0.5):
            return {"type": "boolean"}, lambda: self.chance(0.5)
        options = sorted({self.name() for _ in range(self.dice.choice([1, 2, 3, 5, 12]))})
        return {"type": "string", "enum": options}, lambda: self.dice.choice(options)

    def object(self, depth: int) -> tuple[Schema, Callable[[], Any]]:
        count = self.dice.choice([1, 2, 3, 4, 5, 8, 14])
        members = {self.name(): self.value(depth - 1) for _ in range(count)}
        share = self.dice.choice([0, 0.4, 1])
        required = [key for key in members if self.chance(share)]
        schema: Schema = {"type": "object", "properties": {key: it[0] for key, it in members.items()}}
        schema |= {"required": required} if required else {}
        schema |= {"additionalProperties": False} if self.chance(0.35) else {}
        return schema, lambda: {
            key: draw() for key, (_, draw) in members.items() if key in required or self.chance(0.8)
        }

    def array(self, depth: int) -> tuple[Schema, Callable[[], Any]]:
        if self.chance(0.1):
            schema = {"type": "array", "items": {"type": "string"}, "uniqueItems": True}
            return schema, lambda: self.dice.sample(self.words, 3)
        items, draw = self.object(depth - 1) if self.chance(0.4) else self.value(depth - 1)
        schema = {"type": "array", "items": items} | ({"minItems": 1} if self.chance(0.2) else {})
        return schema, lambda: [draw() for _ in range(self.dice.randint(1, 3))]

    def mapping(self, depth: int) -> tuple[Schema, Callable[[], Any]]:
        values, draw = self.value(depth - 1)
        rules = [{}, {"additionalProperties": values}, {"patternProperties": {r"^\w+$": values}}]
        schema = {"type": "object"} | self.dice.choice(rules)
        return schema, lambda: {self.name(): draw() for _ in range(self.dice.randint(1, 3))}

    def combination(self, depth: int) -> tuple[Schema, Callable[[], Any]]:
        first, draw = self.object(depth - 1)
        if self.chance(0.3):
            return {"allOf": [first, {"type": "object"}]}, draw
        if self.chance(0.5):
            return {"oneOf": [first, self.string(depth)[0]]}, draw
        return {"anyOf": [first, self.object(depth - 1)[0], {"type": "null"}]}, draw
