"""What `generate` adds around a prompt: the schema's description, required fields, reasoning and quotes."""

import copy
import json
from datetime import date, datetime
from typing import Annotated, Any, Literal

import pytest
from pydantic import BaseModel, Field

import maskwright as mw
from maskwright.generation._outline import Outline
from maskwright.generation.prompt import describe
from maskwright.integrations.transformers import generate, generate_many
from support.tiny_models import scripted, tiny_llama
from support.wheels import open_wheel


class Part(BaseModel):
    name: str = Field(max_length=9)
    parts: list["Part"] = Field(default_factory=list)


class Order(BaseModel):
    """One order."""

    count: int = Field(gt=0, description="how many\nitems")
    day: date | None = None
    priority: Literal["low", "high"] = "low"
    part: Part


@pytest.fixture(scope="module")
def tiny(smollm2_tokenizer: Any) -> tuple[Any, Any]:
    return tiny_llama(), smollm2_tokenizer


def shown(tiny: Any, prompt: Any, constraint: Any, **options: Any) -> str:
    return tiny[1].decode(generate(*tiny, prompt, constraint, stream=True, **options).prompt_token_ids)


def test_the_description_of_a_type(tiny: Any) -> None:
    form = """system
Possible values of priority:
low
high

Answer in JSON (One order.) with these fields:
- count (how many items): integer (above 0)
- day: date, written as "YYYY-MM-DD", or null if the text does not give it; optional
- priority: string; "low" if the text does not give it; optional
- part.name: string (at most 9 characters)
- part.parts: list of object like part; optional<|im_end|>"""
    assert form in shown(tiny, "Hi", Order, all_fields=False)
    assert form.replace("; optional", "") in shown(tiny, "Hi", Order)
    assert form in shown(tiny, "Hi", mw.Grammar.json_schema(Order.model_json_schema()))
    other = mw.Grammar.json_schema(
        {"$ref": "order.json"}, documents={"order.json": Order.model_json_schema()}
    )
    assert form in shown(tiny, "Hi", other)


def test_the_prompt_can_stay_as_it_is(tiny: Any) -> None:
    chat = [{"role": role, "content": role} for role in ("system", "user", "assistant", "user")]
    plain, before = (
        tiny[1].apply_chat_template(chat, add_generation_prompt=True, tokenize=False),
        copy.deepcopy(chat),
    )
    assert shown(tiny, chat, Order, show_schema=False) == shown(tiny, chat, mw.Grammar.regex("a")) == plain
    assert shown(tiny, tiny[1].encode(plain), Order) == plain
    assert shown(tiny, chat, Order).startswith("<|im_start|>system\nsystem\n\nPossible values")
    assert chat == before

    base = copy.copy(tiny[1])
    base.chat_template = None
    assert shown((tiny[0], base), "Hi", Order) == "Hi"
    assert "- count" in shown((tiny[0], base), "Hi", Order, show_schema=True)


def test_the_description_gives_way_in_a_short_context(tiny: Any) -> None:
    short = (tiny_llama(max_position_embeddings=120), tiny[1])
    with pytest.warns(UserWarning, match="not shown"):
        assert shown(short, "Hi", Order) == shown(tiny, "Hi", Order, show_schema=False)
    with pytest.raises(ValueError, match="context"):
        shown(short, "Hi", Order, show_schema=True)


@pytest.mark.parametrize(
    ("schema", "form"),
    [
        ({"properties": {"a": {"$ref": "#"}}}, "- a: object like the whole answer; optional"),
        (
            {"allOf": [{"properties": {"a.": True}}, {"properties": {"b": False}, "required": ["a."]}]},
            '- "a.": any value',
        ),
        ({"type": ["null", "integer"], "minimum": 1}, ": integer (at least 1) or null."),
        ({"type": "object", "additionalProperties": {"enum": [1, "é"]}}, ': map from names to 1 or "é".'),
        ({"type": "array", "prefixItems": [{"const": None}, {}]}, ": [null, any value]."),
        (
            {"name": "f", "input_schema": {"type": "object", "properties": {"a": {"type": "int"}}}},
            "- a: integer; optional",
        ),
        (
            {"items": {"oneOf": [{"properties": {"k": {"const": k}, k: {}}, "required": [k]} for k in "ab"]}},
            '- k: string\n- a (for "a"): any value\n- b (for "b"): any value',
        ),
    ],
)
def test_descriptions(schema: Any, form: str) -> None:
    assert describe(Outline(mw.Grammar.json_schema(schema)._json.outline())).endswith(form)


def test_a_schema_that_only_names_itself_is_described_briefly() -> None:
    assert (
        len(
            describe(
                Outline(mw.Grammar.json_schema({"type": "array", "items": {"$ref": "#"}})._json.outline())
            )
        )
        < 100
    )


def test_fields_with_a_default_are_written(tiny: Any) -> None:
    text = '{"count": 1, "part": {"name": "a"}}'
    for options, is_kept in [({"all_fields": False}, True), ({}, False)]:
        prompt = generate(*tiny, "Hi", Order, stream=True, **options).prompt_token_ids
        model = scripted(tiny[1], prompt, tiny[1].encode(text))
        order = generate(model, tiny[1], "Hi", Order, max_tokens=48, allow_shortened=True, **options)
        assert order.model_fields_set == ({"count", "part"} if is_kept else set(Order.model_fields))


@pytest.mark.parametrize(
    ("written", "cap", "reasoning"),
    [
        (" It is odd.", 20, "It is odd."),
        (" It is odd.\n```json", 20, "It is odd."),
        (" It is odd.", 2, "It is"),
    ],
)
def test_thinking_in_plain_text(tiny: Any, written: str, cap: int, reasoning: str) -> None:
    tokenizer = tiny[1]
    prompt = generate(*tiny, "Hi", bool, think=cap, stream=True).prompt_token_ids
    model = scripted(tokenizer, prompt, tokenizer.encode("Let me think." + written))
    generation = generate(model, tokenizer, "Hi", bool, think=cap, max_tokens=6, stream=True)
    assert "".join(generation).strip() in ("true", "false")
    assert (generation.reasoning, type(generation.result())) == (reasoning, bool)
    before, _, _ = tokenizer.decode(model.has_read[len(prompt) :]).partition("Answer:\n")
    assert before.strip() == f"Let me think. {reasoning}"


@pytest.mark.parametrize("template", ["qwen3", "deepseekv3_v5", "glm4_7"])
@pytest.mark.parametrize("markers", ["special", "added", "spelled"])
@pytest.mark.parametrize("cap", [2, 20])
def test_thinking_in_the_models_own_block(thinkers: Any, template: str, markers: str, cap: int) -> None:
    tokenizer = copy.copy(thinkers[markers])
    tokenizer.chat_template = (
        open_wheel("trl", "1.20.0").read(f"trl/chat_templates/{template}.jinja").decode()
    )
    prompt = generate(
        tiny_llama(len(tokenizer)), tokenizer, "Hi", bool, think=cap, stream=True
    ).prompt_token_ids
    assert tokenizer.decode(prompt).rstrip().endswith("<think>")
    model = scripted(tokenizer, prompt, tokenizer.encode("It is odd </think>"))
    generation = generate(model, tokenizer, "Hi", bool, think=cap, stream=True)
    assert isinstance(generation.result(), bool)
    assert generation.reasoning == ("It is" if cap == 2 else "It is odd")
    before, _, _ = tokenizer.decode(model.has_read[len(prompt) :]).partition("</think>\n\n")
    assert before.strip() == generation.reasoning


@pytest.fixture(scope="module")
def thinkers(smollm2_tokenizer: Any) -> dict[str, Any]:
    """Tokenizers in which the markers of reasoning are special tokens, ordinary ones, or only text."""
    tokenizers = {"spelled": smollm2_tokenizer}
    for kind in ("special", "added"):
        tokenizers[kind] = copy.deepcopy(smollm2_tokenizer)
        tokenizers[kind].add_tokens(["<think>", "</think>"], special_tokens=kind == "special")
    return tokenizers


def test_quotes_are_spans_of_their_source(tiny: Any) -> None:
    sources = ['She said "no\\yes"\n\tand left 🦀.', "Søren paid € 5."]

    class Evidence(BaseModel):
        asked: list[Annotated[str, mw.Quote(), Field(min_length=6)]] = Field(min_length=2, max_length=2)
        fixed: Annotated[str | None, mw.Quote("one </s> two")]

    prompts = [
        sources[0],
        [{"role": "system", "content": "Other words."}, {"role": "user", "content": sources[1]}],
    ]
    for seed in range(3):
        found = generate_many(*tiny, prompts, Evidence, temperature=2, seed=seed, max_tokens=200)
        for evidence, source in zip(found, sources, strict=True):
            assert all(quote in source for quote in evidence.asked)
            assert (evidence.fixed or "") in "one </s> two"
    assert mw.Grammar.json_schema(Annotated[str, mw.Quote(sources[0])]).accepts(json.dumps(sources[0][4:]))
    assert generate(*tiny, sources[1], {"type": "string", "x-quote": True, "minLength": 15}) == sources[1]
    with pytest.raises(TypeError, match="Quote applies to a string"):
        mw.Grammar.json_schema(Annotated[list[str], mw.Quote()])


def test_confidence_of_a_tool_calls_arguments(tiny: Any) -> None:
    parameters = {"type": "object", "properties": {"unit": {"enum": ["C", "F"]}}, "required": ["unit"]}
    for format in ("hermes", "qwen3_xml"):
        options = {
            "format": format,
            "tool_choice": "required",
            "parallel_tool_calls": False,
            "reasoning": "off",
        }
        grammar = mw.Grammar.tools([{"name": "weather", "parameters": parameters}], **options)
        generation = generate(*tiny, "Hi", grammar, max_tokens=80, allow_shortened=True, stream=True)
        unit = json.loads(generation.result()["tool_calls"][0]["function"]["arguments"])["unit"]
        [(pointer, field)] = generation.fields.items()
        assert pointer == "/tool_calls/0/function/arguments/unit"
        assert unit in generation.text[slice(*field.span)] and 0 < field.probability <= 1


def test_a_tool_quotes_the_prompt_and_is_shown_in_plain_words(tiny: Any) -> None:
    def cite(
        words: Annotated[str, mw.Quote(), Field(min_length=4)], when: datetime | None = None
    ) -> None: ...

    grammar = mw.Grammar.tools([cite], tool_choice="required", parallel_tool_calls=False)
    generation = generate(*tiny, 'Say "zebra".', grammar, max_tokens=48, allow_shortened=True, stream=True)
    arguments = json.loads(generation.result()["tool_calls"][0]["function"]["arguments"])
    assert arguments["words"] in 'Say "zebra".'
    prompt = tiny[1].decode(generation.prompt_token_ids)
    assert '"date-time"' in prompt and "pattern" not in prompt


def test_thinking_before_a_call(thinkers: Any) -> None:
    tokenizer = copy.copy(thinkers["added"])
    tokenizer.chat_template = open_wheel("trl", "1.20.0").read("trl/chat_templates/qwen3.jinja").decode()
    grammar = mw.Grammar.tools([{"name": "ring"}], tool_choice="required", parallel_tool_calls=False)
    options = {"think": 20, "max_tokens": 40, "allow_shortened": True, "stream": True}
    prompt = generate(tiny_llama(len(tokenizer)), tokenizer, "Hi", grammar, **options).prompt_token_ids
    assert tokenizer.decode(prompt).rstrip().endswith("<think>")
    model = scripted(tokenizer, prompt, tokenizer.encode("I should ring.</think>"))
    generation = generate(model, tokenizer, "Hi", grammar, **options)
    assert generation.result()["tool_calls"][0]["function"]["name"] == "ring"
    assert generation.reasoning == "I should ring."
