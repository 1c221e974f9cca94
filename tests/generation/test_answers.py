"""Examples, values that masks would bend, quotes' offsets and confidence, on models with a script."""

import json
from datetime import date, time
from decimal import Decimal
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

import maskwright as mw
from maskwright.generation import QuoteSpan
from maskwright.generation._numerals import numerals_in
from maskwright.integrations.transformers import generate
from support.tiny_models import replying, tiny_llama

TEXT = "The party at Café Rouge is about art."
QUOTE = Annotated[str | None, mw.Quote()]


@pytest.fixture
def answer(smollm2_tokenizer):
    def finished(constraint, reply, more=(), prompt=TEXT, **options):
        model = replying(smollm2_tokenizer, {"assistant\n": reply, **dict(more)})
        generation = generate(
            model, smollm2_tokenizer, prompt, constraint, stream=True, max_tokens=60, **options
        )
        streamed = "".join(generation)
        assert streamed == generation.text == smollm2_tokenizer.decode(generation.token_ids[:-1])
        return generation

    return finished


def record(kind):
    return type("Record", (BaseModel,), {"__annotations__": {"value": kind, "last": bool}})


@pytest.mark.parametrize("draft_tokens", [0, 8])
@pytest.mark.parametrize(
    ("kind", "own", "conversion", "expected"),
    [
        (date, '"1 March 2024"', None, date(2024, 3, 1)),
        (date | None, '"1er mars 2024"', "2024-03-01", date(2024, 3, 1)),
        (time, '"5 pm"', None, time(17)),
        (date, '"01/02/2024"', "2024-02-01", date(2024, 2, 1)),
        (date, '"01/02/2024"', "2024-01-02", date(2024, 1, 2)),
        (date, '"4 May"', "2021-05-04", date(2021, 5, 4)),
        (int, '"two dozen"', None, 24),
        (int, '"zwei Dutzend"', "24", 24),
        (int, "1,250", "1250", 1250),
        (int, '"42"', None, 42),
        (str, "1996", None, "1996"),
        (str | None, "2004", None, "2004"),
        (Decimal, "$12.50", "12.50", Decimal("12.50")),
        (int | None, '""', None, None),
        (Literal["coffee_shop", "Cafe"], '"Coffee shop"', None, "coffee_shop"),
        (QUOTE, '"café rouge"', None, "Café Rouge"),
        (QUOTE, '"The party at Rosie\'s"', None, None),
        (QUOTE, '"about art!"', None, "about art"),
        (QUOTE, '"Paris"', None, None),
        (QUOTE, '"art"', None, "art"),
    ],
)
def test_a_value_in_the_models_own_spelling(answer, kind, own, conversion, expected, draft_tokens):
    more = {own.strip('"') + " =": f" {conversion}\n"} if conversion else {}
    # The model goes on in the same way after the value in its final form.
    more[
        '"value": '
        + json.dumps(expected, default=str, ensure_ascii=False).strip('"' if kind is Decimal else "")
    ] = ', "last": true}'
    reply = f'{{"value": {own}, "last": true}}'
    generation = answer(record(kind), reply, more if expected != "art" else {}, draft_tokens=draft_tokens)
    assert generation.result().value == expected and generation.finish_reason == "stop"


def test_a_value_that_was_forced_is_not_confident(answer, smollm2_tokenizer):
    reply = '{"value": 350, "last": true}'
    assert answer(record(int), reply).fields["/value"].probability > 0.99
    for kind in (Annotated[int, Field(le=99)], Literal["only"], QUOTE):
        assert answer(record(kind), reply, {"350 =": " 350\n"}).fields["/value"].probability < 0.01
    model = replying(smollm2_tokenizer, {"assistant\n": json.dumps("word " * 20)})
    cut = generate(model, smollm2_tokenizer, TEXT, str, max_tokens=8, stream=True)
    assert list(cut) and cut.fields[""].probability < 0.01


def test_quotes_give_their_offsets(answer):
    class Found(BaseModel):
        topics: list[Annotated[str, mw.Quote()]]
        fixed: Annotated[str, mw.Quote("one two")]
        free: str

    reply = '{"topics": ["art", "Café Rouge"], "fixed": "two", "free": "art"}'
    chat = [{"role": "system", "content": "art"}, {"role": "user", "content": TEXT}]
    assert answer(Found, reply, prompt=chat, instruction="Find art.").quotes == {
        "/topics/0": QuoteSpan(TEXT, 1, 33, 36),
        "/topics/1": QuoteSpan(TEXT, 1, 13, 23),
        "/fixed": QuoteSpan("one two", None, 4, 7),
    }
    assert answer(Found, reply, prompt={"title": "x", "body": TEXT}).quotes["/topics/0"].key == "body"


@pytest.mark.parametrize("wanted", ["Find", "earlier", "title", "first second", "first\nsecond"])
def test_a_quote_comes_from_one_text_of_the_user(answer, wanted):
    chat = [
        {"role": "user", "content": "first"},
        {"role": "assistant", "content": "x"},
        {"role": "user", "content": "second"},
    ]
    for prompt in (chat, {"title": "first", "body": "second"}):
        options = {"instruction": "Find it.", "examples": [("an earlier text", "earlier")], "prompt": prompt}
        assert answer(
            Annotated[str, mw.Quote(), Field(min_length=1)], json.dumps(wanted), **options
        ).result() in ("first", "second")


class Line(BaseModel):
    name: str = Field(alias="itemName")
    price: Decimal
    day: date | None = None
    unit: str = "kg"


def shown(tokenizer, constraint, *examples):
    generation = generate(tiny_llama(), tokenizer, "Hi", constraint, examples=examples, stream=True)
    return tokenizer.decode(generation.prompt_token_ids)


@pytest.mark.parametrize("value", [Line(itemName="é", price="1.50"), {"price": "1.50", "itemName": "é"}])
def test_an_example_is_written_as_the_masks_would_have_it(smollm2_tokenizer, value):
    written = '[{"itemName": "é", "price": "1.50", "day": null, "unit": "kg"}]'
    turn = f"user\ntea<|im_end|>\n<|im_start|>assistant\n{written}<|im_end|>"
    assert turn in shown(smollm2_tokenizer, list[Line], ("tea", [value]))
    compact = mw.Grammar.json_schema(dict[str, list[Decimal]], whitespace="compact")
    assert '{"a":[1.50,2]}' in shown(smollm2_tokenizer, compact, ("tea", {"a": [Decimal("1.50"), 2]}))


@pytest.mark.parametrize(
    ("constraint", "example", "message"),
    [
        (Line, ("a", {"itemName": "x", "price": True}), r"examples\[0\] .*'true.* cannot follow"),
        (Line, ("a", {"itemName": "x", "price": 1, "other": 2}), r"examples\[0\] does not satisfy"),
        (QUOTE, ("a text", "Hi"), "does not satisfy"),
        (mw.Grammar.regex("a+b"), ("x", "aa"), "not complete"),
        (int, "ab", "pair"),
    ],
)
def test_a_bad_example_is_refused(smollm2_tokenizer, constraint, example, message):
    with pytest.raises((TypeError, ValueError), match=message):
        shown(smollm2_tokenizer, constraint, example)


@pytest.mark.parametrize(("second", "is_doubted"), [("Café Rouge", True), ("Paris", False), ("art", False)])
def test_a_null_is_doubted_if_the_model_would_copy_unused_words_there(answer, second, is_doubted):
    class Event(BaseModel):
        place: str | None
        topic: str

    generation = answer(Event, '{"place": null, "topic": "art"}', {'"place": "': f'{second}"'})
    assert generation.result() == Event(place=None, topic="art")
    assert generation.fields["/place"].probability == pytest.approx(0 if is_doubted else 1, abs=0.01)


def test_unions_that_double_at_each_level_are_not_spelled_out(answer):
    levels = {f"d{n}": {"anyOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(40)}
    schema = {"$ref": "#/$defs/d0", "$defs": levels | {"d40": {"type": "integer"}}}
    assert answer(schema, "42").result() == 42


class Visit(BaseModel):
    place: str | None
    kind: Literal["party", "positive"] | None = None


def torn(tokenizer, cue, null_share, string):
    """A model that, after `cue`, gives null this share, and a string the rest."""
    before = '{"place": null, ' if cue == '"kind":' else "{"
    after = "}" if cue == '"kind":' else ', "kind": null}'
    replies = {"assistant\n": before + cue, f"{cue} null": after, f'{cue} "': f'{string}"{after}'}
    shares = {" null": null_share, ' "': 1 - null_share}
    return replying(tokenizer, replies | {cue: shares})


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("field", "null_share", "string", "expected"),
    [
        ("place", 0.7, "Café Rouge", "Café Rouge"),
        ("place", 0.95, "Café Rouge", None),
        ("place", 0.7, "Paris", None),
        ("place", 0.3, "Paris", None),
        ("place", 0.05, "Paris", "Paris"),
        ("place", 0.3, "Café Rouge", "Café Rouge"),
        ("place", 0.3, "A long summary, in words of the model's own, of what is said", ...),
        ("kind", 0.7, "party", "party"),
        ("kind", 0.3, "positive", "positive"),
    ],
)
def test_the_text_decides_between_null_and_a_string(
    smollm2_tokenizer, field, null_share, string, expected, stream
):
    model = torn(smollm2_tokenizer, f'"{field}":', null_share, string)
    result = generate(model, smollm2_tokenizer, TEXT, Visit, max_tokens=60, stream=stream)
    if stream:
        assert "".join(result) == smollm2_tokenizer.decode(result.token_ids[:-1])
    assert getattr(result.result() if stream else result, field) == (string if expected is ... else expected)


def test_a_sample_is_not_overruled(smollm2_tokenizer):
    model = torn(smollm2_tokenizer, '"place":', 0.5, "Paris")
    options = {"max_tokens": 60, "temperature": 1.0}
    places = {generate(model, smollm2_tokenizer, TEXT, Visit, seed=n, **options).place for n in range(8)}
    assert places == {None, "Paris"}


def test_the_text_counts_in_a_values_probability(smollm2_tokenizer):
    def probability(kind, value, text):
        opened, first = (
            ('"value": "', value[2:-1].partition("017")[0]) if value[1] == '"' else ('"value": ', value[1:])
        )
        replies = {"assistant\n": "{" + opened, opened: {first: 0.9, "7": 0.1}}
        replies[opened + first] = value.partition(first)[2] + ', "last": true}'
        model = replying(smollm2_tokenizer, replies)
        generation = generate(model, smollm2_tokenizer, text, record(kind), stream=True, max_tokens=60)
        assert str(generation.result().value) == str(json.loads(value))
        return generation.fields["/value"].probability

    assert probability(str | None, ' "art"', TEXT) == pytest.approx(0.9, abs=0.01)
    assert probability(str | None, ' "Paris"', TEXT) < 0.5 < probability(str, ' "Paris"', TEXT)
    assert probability(int, " 1", "1 800 bolts") < 0.5 < probability(int, " 1", "one box, 1 800 bolts")
    assert probability(int, " 1", "$1.00") == pytest.approx(0.9, abs=0.01)
    assert probability(int, " 1", TEXT) < 0.7 < probability(Annotated[int, Field(le=9)], " 1", TEXT)
    assert probability(date, ' "2017-01-01"', "8 Jan 2017") < probability(date, ' "2017-01-01"', "1 Jan 2017")


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("forty-two and sixty three, or nineteen", [42, 63, 19]),
        ("half a dozen, a hundred and five, a cat, fifteen hundred", [6, 105, 1500]),
        ("two hundred thousand and one; 3.2 million; 12k", [200_001, 3_200_000, 12_000]),
        ("one million two hundred thousand; two thousand million", [1_200_000, 2 * 10**9]),
        ("1 800 or $12,500.25 on 1 march 2024", [1800, Decimal("12500.25"), 1, 2024]),
        ("one two someone tent a4 5kg", [1, 2, 5]),
    ],
)
def test_the_numbers_of_a_text(text, values):
    assert [numeral.value for numeral in numerals_in(text)] == values


@pytest.mark.parametrize(
    ("key", "text", "share", "expected"),
    [
        ("count", "four dozen eggs", 0.7, 48),
        ("count", "forty eggs", 0.7, 40),
        ("count", "four thousand eggs", 0.7, 4000),
        ("count", "forty-one eggs", 0.7, 4),
        ("count", "4 200 eggs", 0.7, 4200),
        ("count", "four dozen eggs", 0.9, 4),
        ("dozens", "four dozen eggs", 0.7, 4),
        ("count", "4 boxes, four dozen eggs", 0.7, 4),
        ("count", "four dozen eggs and four hundred nails", 0.7, 4),
        ("count", "400 cents", 0.7, 4),
    ],
)
def test_the_text_decides_a_number_that_the_model_is_unsure_of(smollm2_tokenizer, key, text, share, expected):
    cue = f'"{key}": '
    replies = {
        "assistant\n": "{" + cue,
        cue: {"4": share, "7": 1 - share},
        cue + "4": "}",
        cue + str(expected): "}",
    }
    schema = {"properties": {key: {"type": "integer"}}, "required": [key]}
    model = replying(smollm2_tokenizer, replies)
    assert generate(model, smollm2_tokenizer, text, schema, max_tokens=30) == {key: expected}


@pytest.mark.parametrize("own", ["4", '"forty"'])
def test_a_revised_number_gets_no_more_digits(smollm2_tokenizer, own):
    cue = '"count": '
    replies = {"assistant\n": "{" + cue, cue: {own[0]: 0.7, "7": 0.3}, cue + own[0]: own[1:] + "}"}
    replies[cue + "40"] = {"0": 0.9, "}": 0.1}
    schema = {"properties": {"count": {"type": "integer"}}, "required": ["count"]}
    model = replying(smollm2_tokenizer, replies)
    assert generate(model, smollm2_tokenizer, "forty eggs", schema, max_tokens=300) == {"count": 40}
