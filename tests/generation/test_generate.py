"""`generate` and `choose` on tiny random models, and the main job on a real one."""

import copy
import dataclasses
import json
import re
from pathlib import Path
from typing import Any

import jsonschema
import numpy as np
import pytest
import torch
import transformers
from openai.types.chat import ChatCompletionMessage
from pydantic import BaseModel

import maskwright as mw
from maskwright.generation._options import Options
from maskwright.generation._sampling import Sampler
from maskwright.integrations.transformers import GrammarLogitsProcessor, choose, generate
from support.tiny_models import tiny_llama, tiny_t5
from support.wheels import open_wheel

THINK_END = 258


class Person(BaseModel):
    full_name: str
    age_in_years: int
    hobbies: list[str]


@dataclasses.dataclass
class Point:
    x: int
    y: int


def get_weather(city: str) -> str:
    """The weather in a city."""
    return city


@pytest.fixture(scope="module")
def tiny(smollm2_tokenizer: Any) -> tuple[Any, Any]:
    return tiny_llama(), smollm2_tokenizer


@pytest.fixture(scope="module")
def t5() -> tuple[Any, Any]:
    return tiny_t5(), transformers.AutoTokenizer.from_pretrained("google-t5/t5-small")


def chat_ids(tokenizer: Any, prompt: str) -> list[int]:
    messages = [{"role": "user", "content": prompt}]
    return tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=True)["input_ids"]


def first_input(model: Any, tokenizer: Any, prompt: Any, constraint: Any, **options: Any) -> str:
    """The text that the model is given."""
    generation = generate(model, tokenizer, prompt, constraint, max_tokens=48, stream=True, **options)
    return tokenizer.decode(generation.prompt_token_ids)


@pytest.mark.parametrize(
    ("constraint", "kind"),
    [
        (Person, Person),
        (Point, Point),
        (set[int], set),
        (mw.Grammar.json_schema(Person, whitespace="compact"), Person),
        ({"type": "array"}, list),
        ('{"type": "boolean"}', bool),
        (mw.Grammar.json_object(), dict),
        (mw.Grammar.regex("[0-9]+"), str),
        (mw.Grammar.literal("Answer: ") + mw.Grammar.json_schema(int), str),
    ],
)
def test_result_suits_the_constraint(tiny: Any, constraint: Any, kind: type) -> None:
    options = {"max_tokens": 32, "allow_shortened": True, "temperature": 1.0, "seed": 1}
    assert type(generate(*tiny, "Hi", constraint, **options)) is kind


def test_stream_has_whole_characters_and_keeps_the_budget(tiny: Any) -> None:
    pattern = "[🦀-🦊]{3}.{40,}"
    generation = generate(
        *tiny, "Hi", mw.Grammar.regex(pattern), max_tokens=40, allow_shortened=True, stream=True
    )
    assert generation.finish_reason is None
    text = "".join(generation)
    assert re.fullmatch(pattern, text)
    assert text == generation.text == generation.result() == tiny[1].decode(generation.token_ids[:-1])
    assert (len(generation.token_ids) <= 40, generation.finish_reason) == (True, "length")


def test_sampling_is_seeded(tiny: Any) -> None:
    def sample(**options: Any) -> str:
        return generate(*tiny, "Hi", mw.Grammar.regex("[0-9]{12}"), **options)

    assert sample(temperature=2, seed=1) == sample(temperature=2, seed=1) != sample(temperature=2, seed=2)
    assert sample(temperature=2, top_k=1) == sample(temperature=2, top_p=1e-6) == sample()


def test_encoder_decoder_matches_transformers(t5: Any) -> None:
    model, tokenizer = t5
    grammar = mw.Grammar.regex("[a-z]{12}[0-9]")
    inputs = tokenizer("a prompt", return_tensors="pt")
    processors = [GrammarLogitsProcessor(grammar, tokenizer)]
    expected = model.generate(**inputs, logits_processor=processors, max_new_tokens=20)
    assert generate(*t5, "a prompt", grammar) == tokenizer.decode(expected[0], skip_special_tokens=True)


def test_budget_is_cut_to_the_context(tiny: Any) -> None:
    model = tiny_llama(max_position_embeddings=20)
    generation = generate(
        model, tiny[1], [5] * 12, mw.Grammar.regex(".{9,}"), allow_shortened=True, stream=True
    )
    assert len(generation.result()) >= 9
    assert len(generation.token_ids) <= 8
    with pytest.raises(ValueError, match="the prompt has 30 tokens, and the model's context holds 20"):
        generate(model, tiny[1], [5] * 30, int)
    with pytest.raises(ValueError, match="has 18 tokens.* leaves 2 for the answer"):
        generate(model, tiny[1], [5] * 18, Person)
    with pytest.raises(ValueError, match="the prompt has about (1,99|2,00).,... tokens"):
        generate(model, tiny[1], "word and " * 10**6, int)


def test_tool_call_with_a_template_that_ignores_tools(tiny: Any) -> None:
    grammar = mw.Grammar.tools([get_weather], format="hermes", tool_choice="required")
    generation = generate(*tiny, "Hi", grammar, max_tokens=48, allow_shortened=True, stream=True)
    deltas, message = list(generation), generation.result()
    call = ChatCompletionMessage.model_validate(message).tool_calls[0].function
    assert (call.name, list(json.loads(call.arguments))) == ("get_weather", ["city"])
    pieces = [part for delta in deltas for part in delta["tool_calls"] if part["index"] == 0]
    assert "".join(part["function"]["arguments"] for part in pieces) == call.arguments

    history = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi"}, message]
    shown = first_input(*tiny, [*history, {"role": "tool", "content": "sunny"}], grammar)
    assert re.search('(?s)Be brief.*The weather in a city.*Hi.*"name": "get_weather".*sunny', shown)


def test_template_gets_tools_and_options(tiny: Any) -> None:
    tokenizer = copy.copy(tiny[1])
    tokenizer.chat_template = "{{ mood }}{% for t in tools or [] %}[{{ t.function.name }}]{% endfor %}!"
    grammar = mw.Grammar.tools([get_weather], format="hermes")
    assert first_input(tiny[0], tokenizer, "Hi", grammar, template_options={"mood": "x"}) == "x[get_weather]!"


@pytest.mark.parametrize(
    "template",
    [
        "qwen2_5",
        "qwen3",
        "qwen3_coder",
        "llama3_1",
        "mistral_medium_3_5",
        "deepseekv3_v5",
        "glm4_7",
        "gptoss",
    ],
)
@pytest.mark.filterwarnings("ignore:the hermes format contradicts")
def test_our_own_messages_go_back_through_real_templates(
    tiny: Any, toy_masker: mw.Masker, template: str
) -> None:
    tokenizer = copy.copy(tiny[1])
    tokenizer.chat_template = (
        open_wheel("trl", "1.20.0").read(f"trl/chat_templates/{template}.jinja").decode()
    )
    tools = mw.Grammar.tools(
        [get_weather, {"type": "custom", "name": "shell"}], format="hermes", reasoning="open"
    )
    compiled = toy_masker.compile(tools)
    user, result = {"role": "user", "content": "Go."}, {"role": "tool", "content": "sunny"}
    for turn, reply in [
        (b"", user),
        (b"Oban", user),
        (b'<tool_call>\n{"name": "get_weather", "arguments": {"city": "Oban"}}\n</tool_call>', result),
        (b'<tool_call>\n{"name": "shell", "arguments": {"input": "Oban"}}\n</tool_call>', result),
    ]:
        stream = mw.ChatStream(compiled)
        for token in [*b"Hm.", THINK_END, *turn]:
            stream.push(token)
        for constraint in (tools, mw.Grammar.regex("[0-9]")):
            history = [user, stream.message(), reply]
            generation = generate(tiny[0], tokenizer, history, constraint, stream=True)
            shown = tokenizer.decode(generation.prompt_token_ids).partition("Go.")[2]
            assert ("Oban" in shown, '\\"' in shown, "None" in shown) == (bool(turn), False, False), shown


@pytest.mark.parametrize(
    ("prompt", "options", "error", "message"),
    [
        (["a", "b"], {}, TypeError, "batch"),
        ([], {}, ValueError, "empty"),
        ("Hi", {"max_tokens": 2}, ValueError, "tokens"),
        ("Hi", {"temperature": -1}, ValueError, "temperature"),
    ],
)
def test_bad_arguments(tiny: Any, prompt: Any, options: Any, error: type[Exception], message: str) -> None:
    with pytest.raises(error, match=message):
        generate(*tiny, prompt, Person, stream=True, **options)


@pytest.mark.parametrize("family", ["tiny", "t5"])
def test_choose_agrees_with_the_models_own_loss(family: str, request: pytest.FixtureRequest) -> None:
    model, tokenizer = request.getfixturevalue(family)
    options = ["yes", "yes, but only later", "no"]

    def log_probability(option: str) -> torch.Tensor:
        answer = [*tokenizer.encode(option, add_special_tokens=False), tokenizer.eos_token_id]
        ids, labels = tokenizer.encode("Well?"), answer
        if family == "tiny":
            ids = chat_ids(tokenizer, "Well?") + answer
            labels = [-100] * (len(ids) - len(answer)) + answer
        return -model(torch.tensor([ids]), labels=torch.tensor([labels])).loss.detach().double() * len(answer)

    expected = torch.stack(list(map(log_probability, options))).softmax(dim=0).tolist()
    probabilities = choose(model, tokenizer, "Well?", options)
    assert probabilities == pytest.approx(dict(zip(options, expected, strict=True)), rel=1e-3, abs=0)
    assert list(probabilities.values()) == sorted(probabilities.values(), reverse=True)
    with pytest.raises(ValueError, match="options"):
        choose(model, tokenizer, "Well?", "yes")


def test_real_model_writes_valid_json(smollm2_model: Any, smollm2_tokenizer: Any) -> None:
    schema = json.loads((Path(__file__).parents[2] / "examples" / "demo.schema.json").read_text())
    prompt = "Extract the order as JSON: Bo Li (bo@example.com) ordered 12 pencils for delivery to Oslo."
    order = generate(smollm2_model, smollm2_tokenizer, prompt, schema, max_tokens=64)
    jsonschema.validate(order, schema, format_checker=jsonschema.FormatChecker())
    assert order["quantity"] == 12


def test_real_model_finishes_ten_of_ten_in_48_tokens(smollm2_model: Any, smollm2_tokenizer: Any) -> None:
    people = "a chef,a pilot,a poet,a nurse,a farmer,a judge,a sailor,a painter,a child,a very old astronomer"
    chats = [[{"role": "user", "content": f"Describe {who} in great detail."}] for who in people.split(",")]
    prompts = smollm2_tokenizer.apply_chat_template(chats, add_generation_prompt=True, tokenize=False)
    inputs = smollm2_tokenizer(prompts, padding=True, padding_side="left", return_tensors="pt")
    processor = GrammarLogitsProcessor(Person, smollm2_tokenizer, max_tokens=48)
    rows = smollm2_model.generate(**inputs, logits_processor=[processor], max_new_tokens=48)
    rows = rows[:, inputs["input_ids"].shape[1] :]
    assert (rows == smollm2_tokenizer.eos_token_id).any(dim=1).tolist() == [True] * 10
    for text in smollm2_tokenizer.batch_decode(rows, skip_special_tokens=True):
        jsonschema.validate(json.loads(text), Person.model_json_schema())


def test_sampling_follows_the_logits() -> None:
    chances = np.array([0.5, 0.0, 0.3, 0.15, 0.05])
    with np.errstate(divide="ignore"):
        logits = np.log(chances).astype(np.float32)
    for options, kept in [({}, [0, 2, 3, 4]), ({"top_k": 3}, [0, 2, 3]), ({"top_p": 0.7}, [0, 2])]:
        sample, expected = Sampler(Options(temperature=1, seed=0, **options)), np.zeros(5)
        expected[kept] = chances[kept] / chances[kept].sum()
        shares = np.bincount([sample(logits) for _ in range(4000)], minlength=5) / 4000
        assert shares == pytest.approx(expected, abs=0.03) and set(np.flatnonzero(shares)) == set(kept)


@pytest.mark.parametrize("is_nested", [False, True])
def test_real_model_fills_a_list(smollm2_model: Any, smollm2_tokenizer: Any, is_nested: bool) -> None:
    class Item(BaseModel):
        name: str
        price: float

    class Basket(BaseModel):
        items: list[Item] = []

    prompt, kind = "Extract the products: lamp $12, desk $80.", Basket if is_nested else list[Item]
    value = generate(smollm2_model, smollm2_tokenizer, prompt, kind, max_tokens=120)
    assert [item.price for item in (value.items if is_nested else value)] == [12, 80]
