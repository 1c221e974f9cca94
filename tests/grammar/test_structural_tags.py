"""Structural tags: labelled cases, the tags that vLLM sends, and agreement with xgrammar."""

import json
import random
from pathlib import Path

import numpy as np
import pytest

import maskwright as mw
from support.tool_support import Model, function, real_model, small_model

LINES = (Path(__file__).parents[1] / "data" / "structural_tags.jsonl").read_text("utf-8").splitlines()
CASES = [json.loads(line) for line in LINES]  # Model-labelled.
VERDICTS = [case for case in CASES if "accept" in case]
STOP = "⟦<|im_end|>⟧"
NUMBER = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}


def envelope(format: dict) -> dict:
    return {"type": "structural_tag", "format": format}


@pytest.mark.parametrize("case", VERDICTS, ids=lambda case: case["why"])
def test_verdicts(case):
    grammar, model = mw.Grammar.structural_tag(envelope(case["format"])), small_model("hermes")
    assert [text for text in case["accept"] + case["reject"] if model.admits(grammar, text + STOP)] == case[
        "accept"
    ]


@pytest.mark.parametrize("case", [case for case in CASES if "error" in case], ids=lambda case: case["why"])
def test_errors(case):
    with pytest.raises(mw.GrammarError, match=case["error"]) as error:
        mw.Grammar.structural_tag(json.dumps(envelope(case["format"])))
    assert error.value.location == case["pointer"]


def test_the_legacy_form():
    structures = [
        {"begin": "<f>", "schema": NUMBER, "end": "</f>"},
        {"begin": "<g>", "schema": None, "end": "."},
    ]
    tag = {"type": "structural_tag", "structures": structures, "triggers": ["<"]}
    grammar = mw.Grammar.structural_tag(tag)
    assert grammar.accepts('a<f>{"n": 1}</f>b<g>[].') and not grammar.accepts("<f>{}</f>")
    assert not mw.Grammar.structural_tag({**tag, "at_least_one": True}).accepts("a")


def test_what_lenient_drops_is_located_in_the_tag():
    schema = {"type": "json_schema", "json_schema": {"type": "string", "pattern": r"(a+)\1"}}
    (warning,) = mw.Grammar.structural_tag(envelope(schema), lenient=True).warnings
    assert warning.startswith("#/format/json_schema/pattern")


def test_harmony_tags_in_the_shape_that_vllm_sends(harmony, harmony_masker):
    def tag(begin: str, content: dict, end=("<|end|>", "")) -> dict:
        return {"type": "tag", "begin": begin, "content": content, "end": end}

    def turn(*last: dict) -> mw.Grammar:
        elements = []
        for channel in ("analysis", "commentary"):
            message = tag(f"<|channel|>{channel}<|message|>", text, "<|end|>")
            parts = [message, {"type": "const_string", "value": "<|start|>assistant"}]
            elements.append({"type": "optional", "content": {"type": "sequence", "elements": parts}})
        elements.append({"type": "or", "elements": last})
        return mw.Grammar.structural_tag(envelope({"type": "sequence", "elements": elements}))

    model, text = real_model(harmony_masker, harmony[0]), {"type": "any_text"}
    thought = "⟦<|channel|>⟧analysis⟦<|message|>⟧Hm.⟦<|end|>⟧⟦<|start|>⟧assistant"
    call = '⟦<|channel|>⟧commentary to=functions.f ⟦<|constrain|>⟧json⟦<|message|>⟧{"n": 1}⟦<|call|>⟧'
    schema = {"type": "json_schema", "json_schema": NUMBER}
    grammar = turn(
        tag("<|channel|>commentary to=functions.f <|constrain|>json<|message|>", schema),
        tag(" to=functions.f<|channel|>commentary json<|message|>", schema),
        tag("<|channel|>final<|message|>", text),
    )
    assert model.admits(grammar, thought + call)
    assert model.admits(grammar, ' to=functions.f⟦<|channel|>⟧commentary json⟦<|message|>⟧{"n": 1}⟦<|call|>⟧')
    assert model.admits(grammar, thought + "⟦<|channel|>⟧final⟦<|message|>⟧Yes.⟦<|return|>⟧")
    assert not model.admits(grammar, call.replace("⟦<|message|>⟧", "<|message|>"))
    assert not model.admits(grammar, thought.replace("Hm.", "⟦<|channel|>⟧") + call)

    built_in = turn(tag("<|channel|>commentary to=", {**text, "excludes": ["<|start|>", "<|channel|>"]}))
    assert model.admits(built_in, thought + call)
    assert not model.admits(built_in, call.replace(" ⟦<|constrain|>⟧", "⟦<|channel|>⟧"))


def rival_compiler(model: Model):
    xgrammar = pytest.importorskip("xgrammar")
    vocabulary = model.masker.vocabulary
    tokens = [vocabulary.token_bytes(token) for token in range(vocabulary.size)]
    info = xgrammar.TokenizerInfo(tokens, stop_token_ids=list(vocabulary.stop_token_ids))
    return xgrammar, xgrammar.GrammarCompiler(info, max_threads=1)


@pytest.mark.parametrize("case", VERDICTS, ids=lambda case: case["why"])
def test_xgrammar_gives_the_same_verdicts_unless_documented(case):
    model = small_model("hermes")
    xgrammar, compiler = rival_compiler(model)
    compiled = compiler.compile_structural_tag(json.dumps(envelope(case["format"])))
    bitmask = xgrammar.allocate_token_bitmask(1, model.masker.vocabulary.size)

    def admits(text: str) -> bool:
        matcher = xgrammar.GrammarMatcher(compiled)
        for token in model.encode(text + STOP):
            matcher.fill_next_token_bitmask(bitmask)
            if not (int(bitmask[0, token // 32]) >> token % 32 & 1 and matcher.accept_token(token)):
                return False
        return True

    agrees = list(filter(admits, case["accept"] + case["reject"])) == case["accept"]
    assert agrees != case.get("xgrammar_differs", False)


TEMPLATES = [
    *("llama", "kimi", "deepseek_r1", "deepseek_v3_1", "deepseek_v3_2", "deepseek_v4", "qwen_3", "qwen_3_5"),
    *("qwen_3_coder", "mimo", "harmony", "glm_4_7", "exaone", "kimi_k3", "minimax", "minimax_m3", "gemma_4"),
    *("deepseek_v4_1", "cohere"),
]


@pytest.mark.parametrize("choice", ["auto", "required", {"type": "function", "function": {"name": "find"}}])
@pytest.mark.parametrize("template", TEMPLATES)
def test_masks_equal_xgrammars_on_its_own_templates(template, choice):
    """Along random outputs, for every printable character and the stop."""
    model = small_model("hermes", "spelled")
    xgrammar, compiler = rival_compiler(model)
    tools = [function("find", ["query"], query="string", kind={"enum": ["a", "b"]}), function("find_all")]
    tag = xgrammar.get_model_structural_tag(template, tools, choice).model_dump_json()
    ours = model.masker.compile(mw.Grammar.structural_tag(tag, whitespace="flexible"))
    theirs = compiler.compile_structural_tag(tag)
    compared = {*range(ord("!"), ord("~") + 1), *model.encode(STOP)} - {ord("\\")}
    fixed = [model.encode(text) for text in strings_in(json.loads(tag))] + [[ord('"')], model.encode(STOP)]
    fixed += [model.encode(end) for end in ("</parameter>", "</arg_value>", "</｜DSML｜parameter>")]
    generator = random.Random(template)
    bitmask = xgrammar.allocate_token_bitmask(1, model.masker.vocabulary.size)
    for _ in range(4):
        matcher, rival, planned, written = ours.matcher(), xgrammar.GrammarMatcher(theirs), [], b""
        while len(written) < 300 and not matcher.is_finished:
            rival.fill_next_token_bitmask(bitmask)
            expected = set(np.flatnonzero(np.unpackbits(bitmask.numpy().view(np.uint8), bitorder="little")))
            allowed = set(model.allowed(matcher))
            is_inside_character = written.decode(errors="replace").endswith("\ufffd")
            assert is_inside_character or not (allowed ^ expected) & compared, written
            if not planned or planned[0] not in allowed & expected:
                shared = allowed & expected
                singles = [[token] for token in sorted(shared & compared or shared)]
                possible = [tokens for tokens in fixed if matcher.validate_tokens(tokens) == len(tokens)]
                possible = [tokens for tokens in possible if tokens[0] in expected]
                planned = generator.choice(generator.choice([possible or singles, singles]))
            token, *planned = planned
            assert matcher.accept_token(token) and rival.accept_token(token)
            written += model.masker.vocabulary.token_bytes(token)


@pytest.mark.parametrize("closed_objects", [None, True, False])
def test_objects_are_closed_unless_asked_otherwise(closed_objects):
    tag = {"format": {"type": "json_schema", "json_schema": {"properties": {"a": {}}}}}
    grammar = mw.Grammar.structural_tag(tag, closed_objects=closed_objects)
    assert grammar.accepts('{"a": 1}') and not grammar.accepts("1")
    assert grammar.accepts('{"a": 1, "b": 2}') == (closed_objects is False)


def strings_in(value) -> list[str]:
    if isinstance(value, (dict, list)):
        return [
            text
            for item in (value.values() if isinstance(value, dict) else value)
            for text in strings_in(item)
        ]
    return [value] if isinstance(value, str) and value and not value[0].isalpha() else []
