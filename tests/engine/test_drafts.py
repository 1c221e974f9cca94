"""`Matcher.draft` and `Masker.draft`, against real tokenizers' own splits."""

import json
import random
from typing import Any

import numpy as np
import pytest

import maskwright as mw

LINE = {
    "type": "object",
    "properties": {
        "product": {"type": "string"},
        "unit_price": {"type": "number"},
        "size": {"enum": ["small", "medium", "extraordinarily large"]},
    },
    "required": ["product"],
}
ORDER = {
    "type": "object",
    "properties": {
        "customer": {"type": "string"},
        "delivery_note": {"type": "string"},
        "lines": {"type": "array", "items": LINE},
    },
}
VALUE = {
    "customer": "Zoë Müller",
    "delivery_note": "ring twice",
    "lines": [
        {"product": "green tea", "unit_price": 4.5, "size": "small"},
        {"product": "green tea 🍵", "unit_price": 12, "size": "extraordinarily large"},
    ],
}
LAYOUTS = [{}, {"separators": (",", ":")}, {"indent": 2}, {"indent": 4}, {"indent": "\t"}]


def mask_of(matcher: mw.Matcher, size: int) -> np.ndarray:
    bitmask = mw.allocate_bitmask(1, size)
    matcher.fill_bitmask(bitmask)
    return bitmask


def passes_for(matcher: mw.Matcher, tokens: list[int], context: Any = None) -> int:
    """The passes of a model that writes `tokens`."""
    done = passes = 0
    while done < len(tokens):
        draft = matcher.draft(8, context)
        right = next((i for i, token in enumerate(draft) if [token] != tokens[done + i :][:1]), len(draft))
        assert all(map(matcher.accept_token, tokens[done : done + right + 1]))
        done, passes = done + right + 1, passes + 1
    return passes


@pytest.mark.parametrize(
    ("written", "context", "expected"),
    [
        ('{"customer": "Al",', None, ' "delivery_note": "'),
        ('{"customer":"Al",', None, '"delivery_note":"'),
        ('{\n    "customer": "Al",\n', None, '    "delivery_note": "'),
        ('{\n\t"lines": [\n\t\t{\n\t\t\t"product": "tea",\n', None, '\t\t\t"unit_price": '),
        ('{"lines": [{"product": "tea", "size": "extra', None, "ordinarily large"),
        ('{"customer": "Ada King Noel", "delivery_note": "for Ada King', None, " Noel"),
        ('{"customer": "Ada King', "An order from Ada King Noel", " Noel"),
    ],
)
def test_what_is_drafted(
    llama3: Any, llama3_masker: mw.Masker, written: str, context: Any, expected: str
) -> None:
    matcher = llama3_masker.compile(mw.Grammar.json_schema(ORDER)).matcher()
    assert matcher.accept_bytes(written.encode())
    draft = matcher.draft(8, context)
    assert llama3[0].decode(draft).startswith(expected)
    if context:
        assert matcher.draft(8) == []
        assert draft == matcher.draft(8, context.encode()) == matcher.draft(8, llama3[0].encode(context))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_drafts_nearly_halve_the_passes(llama3: Any, llama3_masker: mw.Masker, layout: Any) -> None:
    tokens = llama3[0].encode(json.dumps(VALUE, ensure_ascii=False, **layout))
    matcher = llama3_masker.compile(mw.Grammar.json_schema(ORDER)).matcher()
    assert passes_for(matcher, tokens) <= 0.6 * len(tokens)


def test_tool_call_with_named_tokens(harmony: Any, harmony_masker: mw.Masker) -> None:
    tool = {"name": "place_order", "parameters": ORDER}
    grammar = mw.Grammar.tools([tool], format="harmony", tool_choice="required", reasoning="off")
    header = "<|channel|>commentary to=functions.place_order <|constrain|>json<|message|>"
    tokens = harmony[0].encode(header + json.dumps(VALUE, ensure_ascii=False), allowed_special="all")
    assert passes_for(harmony_masker.compile(grammar).matcher(), tokens) <= 0.6 * len(tokens)

    named = mw.Grammar.literal("one") + mw.Grammar.token("<|end|>") + mw.Grammar.literal("two")
    draft = harmony_masker.compile(named).matcher().draft(8)
    assert draft == harmony[0].encode("one<|end|>two", allowed_special="all")


@pytest.mark.parametrize("max_tokens", [None, 6, 25])
@pytest.mark.parametrize(
    "grammar",
    [
        mw.Grammar.json_schema(ORDER),
        mw.Grammar.json_schema(ORDER, whitespace="standard", key_order="any", closed_objects=True),
        mw.Grammar.regex("(é🦀|é🦊| ab){2,}"),
        mw.Grammar.tools([{"name": "order", "parameters": LINE}], format="qwen3_xml"),
    ],
)
def test_drafts_are_valid_and_change_nothing(llama3_masker: mw.Masker, grammar: Any, max_tokens: Any) -> None:
    size, stop = llama3_masker.vocabulary.size, llama3_masker.vocabulary.stop_token_ids
    compiled, dice = llama3_masker.compile(grammar), random.Random(0)
    for _ in range(4):
        # The twin never drafts.
        matcher, twin = (compiled.matcher(max_tokens=max_tokens and max_tokens + 6) for _ in range(2))
        for _ in range(40):
            count = dice.choice([0, 1, 3, 8, 10**9])
            draft = matcher.draft(count, json.dumps(VALUE))
            assert len(draft) <= count and twin.validate_tokens(draft) == len(draft)
            assert not set(draft) & set(stop)
            mask = mask_of(matcher, size)
            assert (mask == mask_of(twin, size)).all()
            allowed = np.flatnonzero(np.unpackbits(mask.view(np.uint8), bitorder="little"))
            token = draft[0] if draft and dice.random() < 0.7 else dice.choice(allowed)
            assert matcher.accept_token(token) and twin.accept_token(token)
        assert matcher.budget_was_binding == twin.budget_was_binding


def test_batch_gives_each_matchers_draft(llama3_masker: mw.Masker) -> None:
    compiled = llama3_masker.compile(mw.Grammar.json_schema(ORDER))
    first, second = compiled.matcher(), compiled.matcher()
    second.accept_bytes(b'{"customer": "Ada King')
    drafts = llama3_masker.draft([first, None, second], 4, contexts=[None, None, "Ada King Noel"])
    assert drafts == [first.draft(4), [], second.draft(4, "Ada King Noel")]
    assert drafts[0] and drafts[2]
    with pytest.raises(ValueError, match="2 matchers but 1 contexts"):
        llama3_masker.draft([first, second], 4, contexts=[None])


def test_bad_arguments(toy_masker: mw.Masker) -> None:
    matcher = toy_masker.compile(mw.Grammar.literal("abc")).matcher()
    assert matcher.draft(4) == []  # This vocabulary has no `encode`.
    with pytest.raises(ValueError, match="negative"):
        matcher.draft(-1)
    with pytest.raises(TypeError, match="context"):
        matcher.draft(4, 1.5)
    with pytest.raises(IndexError, match="out of range"):
        matcher.draft(4, [10**6])

    broken = mw.Vocabulary([b"a", b"."], stop_token_ids=[1], encode=lambda text: 1 // 0)
    with pytest.raises(ZeroDivisionError):
        mw.Masker(broken).compile(mw.Grammar.literal("a")).matcher().draft(4)
