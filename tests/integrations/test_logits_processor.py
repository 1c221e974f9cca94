"""`GrammarLogitsProcessor` under every way that `model.generate()` can call it."""

import copy
import json
import random
import re
import warnings
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jsonschema
import pytest
import torch
import transformers

import maskwright as mw
from maskwright.integrations.transformers import GrammarLogitsProcessor, _tensor_follower
from support.masks import allowed as allowed_by
from support.tiny_models import tiny_llama, tiny_t5

BUDGET = 24
SCHEMA = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "age": {"type": "integer", "minimum": 0, "maximum": 150}},
    "required": ["name", "age"],
    "additionalProperties": False,
}
PROMPTS = ["Hi", "A longer prompt, so that the other is padded"]


@pytest.fixture(scope="module")
def tokenizer(smollm2_tokenizer: Any) -> Any:
    return smollm2_tokenizer


@pytest.fixture(scope="module")
def model() -> Any:
    return tiny_llama()


@pytest.fixture
def processor(tokenizer: Any) -> GrammarLogitsProcessor:
    torch.manual_seed(0)
    return GrammarLogitsProcessor(SCHEMA, tokenizer, max_tokens=BUDGET)


def run(model: Any, tokenizer: Any, processor: Any, prompts: list[str] = PROMPTS, **options: Any) -> Any:
    """The new tokens of each row."""
    inputs = tokenizer(prompts, padding=True, padding_side="left", return_tensors="pt")
    options = {"max_new_tokens": BUDGET, "tokenizer": tokenizer} | options
    output = model.generate(**inputs, logits_processor=[processor], **options)
    return output[:, 1 if model.config.is_encoder_decoder else inputs["input_ids"].shape[1] :].tolist()


def texts(tokenizer: Any, rows: list[list[int]], stop: tuple[int, ...] = (2,)) -> list[str]:
    """Each row up to its stop token, which it must have."""
    return [tokenizer.decode(row[: min(row.index(i) for i in stop if i in row)]) for row in rows]


def assert_valid(tokenizer: Any, rows: list[list[int]], count: int, stop: tuple[int, ...] = (2,)) -> None:
    assert len(rows) == count
    for text in texts(tokenizer, rows, stop):
        jsonschema.validate(json.loads(text), SCHEMA)


STRATEGIES = {
    "greedy": {},
    "sampling": {"do_sample": True, "top_k": 0},
    "top_k_of_1": {"do_sample": True, "top_k": 1, "temperature": 0.7, "top_p": 0.9},
    "repetition_penalty": {"repetition_penalty": 1.5},
    "return_sequences": {"do_sample": True, "num_return_sequences": 3},
    "beam_search": {"num_beams": 4, "num_return_sequences": 4},
    "beam_sampling": {"num_beams": 4, "num_return_sequences": 2, "do_sample": True},
}


@pytest.mark.parametrize("options", STRATEGIES.values(), ids=STRATEGIES)
def test_padded_batch(model: Any, tokenizer: Any, processor: Any, options: dict[str, Any]) -> None:
    rows = run(model, tokenizer, processor, **options)
    assert_valid(tokenizer, rows, 2 * options.get("num_return_sequences", 1))


@pytest.mark.parametrize("do_sample", [False, True])
def test_more_beams_than_valid_outputs(model: Any, tokenizer: Any, do_sample: bool) -> None:
    processor = GrammarLogitsProcessor(mw.Grammar.choice(["a", "b"]), tokenizer)
    rows = run(model, tokenizer, processor, num_beams=5, num_return_sequences=2, do_sample=do_sample)
    assert set(texts(tokenizer, rows)) <= {"a", "b"}


@pytest.mark.parametrize("drafter", ["assistant", "prompt_lookup", "assistant_with_its_own_tokenizer"])
def test_drafts(model: Any, tokenizer: Any, processor: Any, drafter: str) -> None:
    options: dict[str, Any] = {"prompt_lookup_num_tokens": 4}
    if drafter == "assistant":
        options = {"assistant_model": tiny_llama(seed=1)}
    elif drafter != "prompt_lookup":
        other = transformers.AutoTokenizer.from_pretrained("openai-community/gpt2")
        options = {"assistant_model": tiny_llama(50_257, eos_token_id=50_256), "assistant_tokenizer": other}
    prompt = ['Like {"name": "x", "age": 3}, or {"name": [], "age": "y"}: {"name']
    rows = run(model, tokenizer, processor, prompt, **options)
    assert_valid(tokenizer, rows, 1)
    assert rows == run(model, tokenizer, processor, prompt), "drafts must not change a greedy output"
    if "assistant_tokenizer" not in options:
        assert_valid(tokenizer, run(model, tokenizer, processor, prompt, do_sample=True, **options), 1)


def test_a_constraint_for_each_prompt(model: Any, tokenizer: Any) -> None:
    processor = GrammarLogitsProcessor([mw.Grammar.regex("[0-9]{2}"), SCHEMA], tokenizer, max_tokens=BUDGET)
    for options in ({"do_sample": True}, {"num_beams": 3}):
        rows = run(model, tokenizer, processor, num_return_sequences=3, **options)
        assert all(re.fullmatch("[0-9]{2}", text) for text in texts(tokenizer, rows[:3]))
        assert_valid(tokenizer, rows[3:], 3)
    with pytest.raises(ValueError, match="2 constraints for 3 rows"):
        run(model, tokenizer, processor, ["a", "b", "c"])


def test_row_stopped_by_another_criterion(model: Any, tokenizer: Any, processor: Any) -> None:
    def stop_first_row(input_ids: torch.Tensor, scores: Any, **_: Any) -> torch.Tensor:
        return torch.tensor([True, False])

    rows = run(
        model, tokenizer, processor, do_sample=True, stopping_criteria=[stop_first_row], pad_token_id=0
    )
    assert set(rows[0][1:]) == {0}
    assert_valid(tokenizer, rows[1:], 1)


def test_several_stop_tokens(model: Any, tokenizer: Any) -> None:
    processor = GrammarLogitsProcessor(SCHEMA, tokenizer, max_tokens=BUDGET, stop_token_ids=[0, 2])
    for stop in (0, 2):
        options = {"eos_token_id": [0, 2], "sequence_bias": [[[stop or 2], 50.0 if stop else -50.0]]}
        rows = run(model, tokenizer, processor, **options)
        assert_valid(tokenizer, rows, 2, (stop,))


def test_stop_tokens_of_the_generation_config(tokenizer: Any, tmp_path: Any) -> None:
    tokenizer.save_pretrained(tmp_path)
    transformers.GenerationConfig(eos_token_id=[0, 2]).save_pretrained(tmp_path)
    processor = GrammarLogitsProcessor(
        mw.Grammar.regex("a?"), transformers.AutoTokenizer.from_pretrained(tmp_path)
    )
    scores = processor(torch.tensor([[5]]), torch.zeros(1, len(tokenizer)))
    assert scores[0].isfinite().nonzero().flatten().tolist() == [0, 2, *tokenizer.encode("a")]


def test_logits_wider_than_the_tokenizer(tokenizer: Any, processor: Any) -> None:
    favor_padding = [[[i], 50.0] for i in (49_152, 49_200, 49_299)]
    rows = run(tiny_llama(49_300), tokenizer, processor, do_sample=True, sequence_bias=favor_padding)
    assert max(map(max, rows)) < 49_152
    assert_valid(tokenizer, rows, 2)


@pytest.mark.parametrize("options", [{"do_sample": True}, {"num_beams": 3}])
def test_encoder_decoder(options: dict[str, Any]) -> None:
    tokenizer, pattern = transformers.AutoTokenizer.from_pretrained("google-t5/t5-small"), "[a-z]+ [0-9]{3}"
    model, processor = tiny_t5(), GrammarLogitsProcessor(mw.Grammar.regex(pattern), tokenizer, max_tokens=8)
    for _ in range(2):
        outputs = texts(tokenizer, run(model, tokenizer, processor, **options), (1,))
        assert all(re.fullmatch(pattern, text) for text in outputs)


def test_prompt_given_as_embeddings(model: Any, tokenizer: Any, processor: Any) -> None:
    options = {"logits_processor": [processor], "max_new_tokens": BUDGET}
    assert_valid(tokenizer, model.generate(inputs_embeds=torch.randn(2, 3, 16), **options).tolist(), 2)


@pytest.mark.filterwarnings("ignore:the output of row 0 is cut off")
def test_every_call_starts_a_new_output(model: Any, tokenizer: Any, processor: Any) -> None:
    def extend(ids: torch.Tensor, count: int = BUDGET) -> torch.Tensor:
        return model.generate(ids, logits_processor=[processor], max_new_tokens=count)

    first = torch.tensor([tokenizer.encode("Hi")])
    # The same prompt, one that is a step longer, a cut-off output and a finished one.
    for length in (0, 1, 5, BUDGET):
        prompt = extend(first, length) if length else extend(first)[:, :1]
        assert_valid(tokenizer, extend(prompt)[:, prompt.shape[1] :].tolist(), 1)
    assert_valid(tokenizer, run(model, tokenizer, processor), 2)


def test_shared_by_threads_and_copied(model: Any, tokenizer: Any, processor: Any) -> None:
    prompts = [torch.tensor([tokenizer.encode(prompt)]) for prompt in PROMPTS * 2]

    def answer(ids: torch.Tensor, processor: Any = processor) -> list[int]:
        return model.generate(ids, logits_processor=[processor], max_new_tokens=BUDGET)[0].tolist()

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(answer, prompts)) == [
            answer(ids, copy.deepcopy(processor)) for ids in prompts
        ]


def test_hand_written_loop(tokenizer: Any) -> None:
    processor = GrammarLogitsProcessor(mw.Grammar.literal("12"), tokenizer)
    one, two = tokenizer.encode("12")
    scores = torch.zeros(1, len(tokenizer))

    def allowed(*ids: int) -> list[int]:
        return processor(torch.tensor([ids]), scores)[0].isfinite().nonzero().flatten().tolist()

    assert [allowed(9), allowed(9, one), allowed(9, one, two), allowed(9)] == [[one], [two], [2], [one]]
    assert allowed(9, one, two, 2, 7, 7) == [one], "a chat's next turn"
    assert allowed(9) == [one]
    processor.reset()
    assert allowed(9, one) == [one]
    assert not scores.any()


@pytest.mark.parametrize("options", [{"min_new_tokens": 9}, {"forced_eos_token_id": 2, "max_new_tokens": 2}])
def test_conflict_with_another_processor(model: Any, tokenizer: Any, options: dict[str, Any]) -> None:
    processor = GrammarLogitsProcessor(mw.Grammar.literal("123"), tokenizer)
    with pytest.raises(ValueError, match=f"another logits processor removed.*{next(iter(options))}"):
        run(model, tokenizer, processor, **options)


def test_budget_is_reported_and_checked(model: Any, tokenizer: Any) -> None:
    constraints = [mw.Grammar.literal("1"), mw.Grammar.regex("[0-9]*")]
    processor = GrammarLogitsProcessor(constraints, tokenizer, max_tokens=6)
    run(model, tokenizer, processor, sequence_bias=[[[2], -50.0]])
    assert processor.budget_was_binding == [False, True]
    with pytest.raises(ValueError, match="tokens"):
        GrammarLogitsProcessor(SCHEMA, tokenizer, max_tokens=2)


def test_compiled_grammars_and_the_kept_masker(
    model: Any, tokenizer: Any, processor: Any, toy_masker: Any
) -> None:
    assert GrammarLogitsProcessor(int, tokenizer)._constraints.masker is processor._constraints.masker
    grammar = mw.Grammar.json_schema(SCHEMA)
    compiled = mw.Masker(mw.Vocabulary.from_tokenizer(tokenizer, size=49_280)).compile(grammar)
    rows = run(model, tokenizer, GrammarLogitsProcessor(compiled, tokenizer, max_tokens=BUDGET))
    assert_valid(tokenizer, rows, 2)
    with pytest.raises(ValueError, match="another tokenizer"):
        GrammarLogitsProcessor(toy_masker.compile(grammar), tokenizer)


class Remote(torch.Tensor):
    """Stands in for a tensor on a GPU, and notes the shape of each copy to the host."""

    is_cpu = False
    copies: list[tuple[int, ...]] = []

    def cpu(self) -> torch.Tensor:
        Remote.copies.append(tuple(self.shape))
        return self.as_subclass(torch.Tensor)


@pytest.mark.parametrize("kind", ["cpu", "device", "bfloat16", "transposed"])
def test_rows_rewritten_at_random_get_a_fresh_matchers_masks(
    tokenizer: Any, kind: str, monkeypatch: Any
) -> None:
    # Some steps copy their ids at once, and some compare them on the device first.
    monkeypatch.setattr(_tensor_follower, "_FEW_IDS", 4 * 517)
    grammar = mw.Grammar.regex("1[0-9]{0,5}2[0-9]{9}|[2-4]{12}")
    compiled = mw.Masker(mw.Vocabulary.from_tokenizer(tokenizer)).compile(grammar)
    processor, dice = GrammarLogitsProcessor(compiled, tokenizer), random.Random(0)
    stops, tokens = set(compiled.vocabulary.stop_token_ids), [*tokenizer.encode("1223344"), 2]

    def expected(output: list[int]) -> set[int]:
        matcher = compiled.matcher()
        return allowed_by(matcher, compiled.vocabulary) if all(map(matcher.accept_token, output)) else stops

    outputs: list[list[int]] = [[]] * 4
    for _ in range(80):
        ids, scores = torch.tensor([[7] * 3000 + it for it in outputs]), torch.rand(4, len(tokenizer)) + 1
        if kind == "device":
            ids, scores = ids.as_subclass(Remote), scores.as_subclass(Remote)
        elif kind == "bfloat16":
            ids, scores = ids.int(), scores.bfloat16()
        elif kind == "transposed":
            ids, scores = ids.T.contiguous().T, scores.T.contiguous().T
        masked = processor(ids, scores)
        for output, before, after in zip(outputs, scores, masked, strict=True):
            kept = after.isfinite()
            assert set(kept.nonzero().flatten().tolist()) == expected(output)
            assert expected(output) == stops or torch.equal(after[kept], before[kept])
        assert scores.isfinite().all()
        if dice.random() < 0.5:  # Beams.
            outputs = dice.choices(outputs, k=4)
        if dice.random() < 0.15:  # Drafts that are taken back.
            length = dice.randint(0, len(outputs[0]))
            outputs = [output[:length] for output in outputs]
        choices = [tokens if dice.random() < 0.05 else sorted(expected(it)) for it in outputs]
        outputs = [[*it, dice.choice(among)] for it, among in zip(outputs, choices, strict=True)]


def test_what_a_device_copies_grows_with_neither_prompt_nor_output(tokenizer: Any) -> None:
    processor, (one,) = GrammarLogitsProcessor(mw.Grammar.regex("1*"), tokenizer), tokenizer.encode("1")
    ids = torch.full((64, 5300), one).as_subclass(Remote)
    for length in range(5000, 5300):
        processor(ids[:, :length], torch.zeros(64, 64))
    assert max(columns for _, columns in Remote.copies[-298:]) <= 258
    assert Remote.copies[-50:] == [(64, 1)] * 50


def test_a_prompt_that_differs_only_far_back_is_new(tokenizer: Any) -> None:
    processor = GrammarLogitsProcessor(mw.Grammar.literal("123"), tokenizer)
    one, two = tokenizer.encode("12")

    def next_token(first: int, *output: int) -> int:
        ids = torch.tensor([[first, *[9] * 20_000, *output]])
        return int(processor(ids, torch.zeros(1, len(tokenizer))).argmax())

    assert [next_token(5), next_token(6, one), next_token(6, one, one)] == [one, one, two]


def test_scores_that_the_caller_keeps_stay_as_they_were(model: Any, tokenizer: Any) -> None:
    processor, ids = GrammarLogitsProcessor(mw.Grammar.literal("1234"), tokenizer), torch.tensor([[5]])
    options = {"return_dict_in_generate": True, "output_scores": True, "output_logits": True}
    output = model.generate(ids, logits_processor=[processor], max_new_tokens=8, **options)
    assert all(logits.isfinite().all() for logits in output.logits)
    kept = [scores[0].isfinite().nonzero().flatten().tolist() for scores in output.scores]
    assert kept == [[token] for token in [*tokenizer.encode("1234"), 2]]


@pytest.mark.parametrize(
    ("pattern", "options", "message"),
    [
        ("[0-9]{3}", {}, "row 1 is cut off unfinished after 2 tokens"),
        ("[0-9]+", {"sequence_bias": [[[2], -50.0]]}, "row 1 is cut off"),
        ("[0-9]{3}", {"do_sample": True}, "row 1 may be cut off"),
        ("[0-9]{3}", {"num_beams": 2}, "2, 3 may be cut off"),
        ("[0-9]{2}", {}, None),
        ("[0-9]", {"do_sample": True}, None),
    ],
)
def test_an_output_that_is_cut_off_is_warned_of(
    model: Any, tokenizer: Any, pattern: str, options: dict[str, Any], message: str | None
) -> None:
    processor = GrammarLogitsProcessor([mw.Grammar.literal("1"), mw.Grammar.regex(pattern)], tokenizer)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        run(model, tokenizer, processor, max_new_tokens=2, **options)
    said = [str(it.message) for it in caught if "cut off" in str(it.message)]
    assert [message in text and "max_new_tokens" in text for text in said] == ([True] if message else [])


def test_a_list_of_tools_is_one_constraint(tokenizer: Any) -> None:
    def weather(city: str) -> str:
        return city

    declared = {"type": "function", "function": {"name": "now", "parameters": {"type": "object"}}}
    for tools, count in (([weather, declared], 1), ([declared], 1), ([int, SCHEMA], 2)):
        compiled = GrammarLogitsProcessor(tools, tokenizer)._constraints.compiled
        assert [it.grammar._tools is not None for it in compiled] == [count == 1] * count
