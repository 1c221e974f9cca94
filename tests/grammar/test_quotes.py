"""Quotes: where they may start and end, and their masks against a list of all the spans."""

import itertools
import json
import re
from random import Random
from typing import Annotated

import numpy as np
import pytest

import maskwright as mw
from maskwright._grammar import bare_schema


@pytest.mark.parametrize(
    ("source", "quotes", "fragments"),
    [
        (
            "The cat's toy, concatenated.",
            ["cat", "cat's", "toy,", ", concatenated."],
            ["he", "conc", "at", "s"],
        ),
        (
            "I don't pay $1,250.50 (3%)",
            ["don't", "1,250.50", "$1,250.50", "3"],
            ["don", "250", "1,250", "t pay"],
        ),
        ("Name:Ada from l'Italie.Then", ["Ada", "Italie", "Name", "Then"], ["Ad", "talie"]),
        ("2024-03-01 A320 snake_case", ["2024", "03-01", "A320"], ["202", "320", "snake"]),
        ("Привет, мир! Zoe\u0308 naïve", ["мир", "Zoe\u0308", "naïve"], ["ми", "Zoe", "na"]),
        ("我住在北京市iPhone手机", ["北京", "住", "iPhone", "京市iPhone手"], ["Phone"]),
        ("東京タワーホテルへ行きます", ["タワー", "ホテル", "行き"], []),
        ("ฉันอยู่กรุงเทพ", ["กรุงเทพ", "อยู่"], ["อยู"]),
    ],
)
def test_a_quote_starts_and_ends_between_words(source: str, quotes: list[str], fragments: list[str]) -> None:
    schema, texts = {"type": "string", "x-quote": source}, ["", source, *quotes, *fragments, "absent"]
    for grammar, expected in [
        (mw.Grammar.json_schema(Annotated[str, mw.Quote(source)]), ["", source, *quotes]),
        (bare_schema(schema), ["", source, *quotes]),
        # A grammar's own schema means what it says, and so allows any substring.
        (mw.Grammar.json_schema(schema), texts[:-1]),
    ]:
        assert [it for it in texts if grammar.accepts(json.dumps(it))] == expected


WORDS = ["a", "ab", "abba", "é", "bé", "東", " ", '"', "\\", "\n", "-"]
# The words of these characters, as the engine should find them.
WORD = re.compile(r"[abé]+| +|(?s:.)")


def all_outputs(sources: list[str], least: int, most: int) -> set[bytes]:
    """Every spelling of a list of one quote, but for the cases of hexadecimal digits."""
    outputs = set()
    for words in map(WORD.findall, sources):
        for start, end in itertools.combinations_with_replacement(range(len(words) + 1), 2):
            if least <= len(span := "".join(words[start:end])) <= most:
                ways = [{json.dumps(c)[1:-1], json.dumps(c, ensure_ascii=False)[1:-1]} for c in span]
                outputs.update(f'["{"".join(way)}"]'.encode() for way in itertools.product(*ways))
    return outputs


@pytest.mark.parametrize("seed", range(24))
def test_masks_are_those_of_the_listed_spans(seed: int) -> None:
    random = Random(seed)
    sources = ["".join(random.choices(WORDS, k=10)) for _ in range(random.randint(1, 2))]
    least, most = random.choice([(0, 99), (2, 99), (0, 3), (3, 5), (4, 4)])
    item = {"type": "string", "x-quote": True, "minLength": least} | (
        {"maxLength": most} if most < 99 else {}
    )
    if seed % 4 == 3:  # An intersection goes without the index's shortcuts.
        item["pattern"] = "^[^z]*$"
    schema = {"type": "array", "items": item, "minItems": 1, "maxItems": 1}
    grammar = mw.Grammar.json_schema(schema, whitespace="compact")._with_quote_sources(sources)
    outputs = all_outputs(sources, least, most)
    # Without `E`, the digits of `\u00e9` have one spelling. Some vocabularies lack a word's `-` too.
    missing = b"E-" if seed % 3 == 0 else b"E"
    outputs = {text for text in outputs if not set(missing) & set(text)}
    pieces = {text[at : at + size] for text in outputs for at in range(len(text)) for size in (2, 3, 5)}
    tokens = [bytes([byte]) for byte in range(256) if byte not in missing]
    tokens += [*random.sample(sorted(pieces), min(len(pieces), 200)), b"bb", b'a"]', b'"]x', b"<stop>"]
    compiled = mw.Masker(mw.Vocabulary(tokens, stop_token_ids=[len(tokens) - 1]), threads=1).compile(grammar)
    prefixes = {text[:size] for text in outputs for size in range(len(text) + 1)}
    bitmask = mw.allocate_bitmask(1, len(tokens))
    for budget in [None] * 6 + [14, 16, 20, 30]:
        matcher, text, steps = compiled.matcher(max_tokens=budget), b"", 0
        while not matcher.is_finished:
            matcher.fill_bitmask(bitmask)
            allowed = np.flatnonzero(np.unpackbits(bitmask.view(np.uint8), bitorder="little")).tolist()
            expected = [at for at, token in enumerate(tokens) if text + token in prefixes]
            expected += [len(tokens) - 1] * (text in outputs)
            assert set(allowed) <= set(expected) if budget else allowed == expected, (sources, text)
            token = random.choice([it for it in allowed if tokens[it] != b'"'] or allowed)
            assert matcher.accept_token(token)
            text, steps = text + tokens[token], steps + 1
        assert steps <= (budget or steps)


def test_a_long_source_with_bounds_serves_many_fields(toy_masker: mw.Masker) -> None:
    random = Random(0)
    source = " ".join(f"w{random.randrange(9999)}" for _ in range(60_000))
    fields = {f"q{n}": {"type": "string", "x-quote": True, "minLength": 20 + n} for n in range(40)}
    schema = {"type": "object", "properties": fields, "required": ["q7"]}
    grammar = mw.Grammar.json_schema(schema)._with_quote_sources([source])
    matcher = toy_masker.compile(grammar).matcher(max_tokens=256)
    text = json.dumps({"q7": " ".join(source.split()[50_000:50_008])}).encode()
    assert matcher.validate_tokens(list(text)) == len(text)
    assert json.loads(grammar.sample(seed=0))["q7"] in source
