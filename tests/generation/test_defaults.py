"""Every entry point gives a bare schema the same language, and the same warnings and refusals."""

import json
from typing import Annotated

import numpy as np
import pytest
import torch
from pydantic import AfterValidator, Field

import maskwright as mw
from maskwright.cli import main
from maskwright.integrations import transformers
from maskwright.integrations._serving import Compiler, Settings
from support.hosts import in_llama_cpp, in_mlx
from support.tiny_models import replying, tiny_llama

MAP = {"type": "object", "additionalProperties": {"type": "integer"}}
SCHEMA = {
    "properties": {"a": {"type": "integer"}, "b": MAP, "c": {"type": "integer"}},
    "required": ["a", "c"],
}
LANGUAGE = {
    '{"a": 1, "c": 2}': True,
    '{"a":1,"c":2}': True,
    '{\n  "a": 1,\n  "c": 2\n}': True,
    '{"a": 1, "c": 2, "b": {"x": 1, "y": 2}}': True,
    '{"a": 1, "b": {"x": 1, "x": 2}, "c": 2}': False,
    '{"c": 2, "a": 1}': False,
    '{"a": 1, "c": 2, "d": 3}': False,
    "{" + "\t" * 60 + '"a": 1, "c": 2}': False,
    "7": False,
}


def by_processor(make, tokenizer, as_ids, as_scores, width=49_152):
    """Whether a new processor leaves each of the text's tokens, and then the stop token, a finite score."""

    def accepts(text):
        processor, ids = make(), [5]
        for token in [*tokenizer.encode(text), tokenizer.eos_token_id]:
            scores = processor(as_ids(ids), as_scores(np.zeros(width, np.float32)))
            if not np.isfinite(np.array(scores).reshape(-1)[token]):
                return False
            ids.append(token)
        return True

    return accepts


def in_generate(tokenizer, _):
    def accepts(text):
        model = replying(tokenizer, {"assistant\n": text})
        generation = transformers.generate(model, tokenizer, "Hi", SCHEMA, max_tokens=80, stream=True)
        return "".join(generation) == text

    return accepts


def in_transformers_processor(tokenizer, _):
    return by_processor(
        lambda: transformers.GrammarLogitsProcessor(SCHEMA, tokenizer),
        tokenizer,
        lambda ids: torch.tensor([ids]),
        lambda scores: torch.from_numpy(scores)[None],
    )


def in_mlx_processor(tokenizer, _):
    host, mx = in_mlx(tokenizer), pytest.importorskip("mlx.core")
    make = lambda: host.module.GrammarLogitsProcessor(SCHEMA, host.model[1])  # noqa: E731
    return by_processor(make, tokenizer, mx.array, lambda scores: mx.array(scores)[None])


def in_llama_cpp_processor(tokenizer, folder):
    host = in_llama_cpp(folder)
    make = lambda: host.module.GrammarLogitsProcessor(SCHEMA, *host.model)  # noqa: E731
    return by_processor(
        make, tokenizer, lambda ids: np.array(ids, np.intc), np.array, host.model[0].n_vocab()
    )


def in_llama_cpp_handler(tokenizer, folder):
    host = in_llama_cpp(folder)
    handler = host.module.ChatHandler(chat_template=tokenizer.chat_template)

    def accepts(text):
        wanted, lengths = [*tokenizer.encode(text), tokenizer.eos_token_id], []

        def prefer(ids, scores):
            lengths.append(len(ids))
            scores[wanted[min(len(ids) - lengths[0], len(wanted) - 1)]] += 1000
            return scores

        request = {
            "messages": [{"role": "user", "content": "Hi"}],
            "max_tokens": len(wanted),
            "temperature": 0,
        }
        request["response_format"] = {"type": "json_schema", "json_schema": {"name": "s", "schema": SCHEMA}}
        [choice] = handler(llama=host.model[0], logits_processor=[prefer], **request)["choices"]
        return (choice["message"]["content"], choice["finish_reason"]) == (text, "stop")

    return accepts


def in_servers(tokenizer, _):
    compiler = Compiler(mw.Vocabulary.from_tokenizer(tokenizer), Settings())
    return compiler.compile("JSON", json.dumps(SCHEMA)).grammar.accepts


def in_response_format(*_):
    answer = {"type": "json_schema", "json_schema": {"name": "s", "schema": SCHEMA}}
    return mw.Grammar.tools([], format="hermes", response_format=answer).accepts


def in_command_line(tokenizer, folder):
    (schema := folder / "schema.json").write_text(json.dumps(SCHEMA))

    def accepts(text):
        (file := folder / "text.json").write_text(text)
        return main(["check", "--schema", str(schema), "--text-file", str(file)]) == 0

    return accepts


@pytest.mark.parametrize(
    "entry_point",
    [
        *(in_generate, in_transformers_processor, in_mlx_processor, in_llama_cpp_processor),
        *(in_llama_cpp_handler, in_servers, in_response_format, in_command_line),
    ],
)
def test_a_bare_schema_has_one_language(entry_point, smollm2_tokenizer, tmp_path):
    accepts = entry_point(smollm2_tokenizer, tmp_path)
    assert {text: accepts(text) for text in LANGUAGE} == LANGUAGE


def test_the_grammar_keeps_the_specifications_meaning():
    grammar = mw.Grammar.json_schema(SCHEMA)
    assert grammar.accepts("7") and grammar.accepts('{"a": 1, "c": 2, "d": 3}')


@pytest.mark.parametrize("wrap", [lambda kind: kind, mw.Grammar.json_schema])
def test_what_cannot_be_enforced_is_warned_of(smollm2_tokenizer, wrap):
    constraint = wrap(Annotated[set[Annotated[str, AfterValidator(str.lower)]], Field(min_length=2)])
    with pytest.warns(UserWarning) as caught:
        transformers.GrammarLogitsProcessor(constraint, smollm2_tokenizer)
        transformers.generate(tiny_llama(), smollm2_tokenizer, "Hi", constraint, stream=True)
    assert [warning.filename for warning in caught] == [__file__] * 2


def test_a_quote_with_no_source_is_refused_where_there_is_no_prompt(smollm2_tokenizer):
    quote = {"type": "string", "x-quote": True}
    with pytest.raises(mw.GrammarError, match="quote"):
        transformers.GrammarLogitsProcessor(quote, smollm2_tokenizer)
    with pytest.raises(mw.GrammarError, match="quote"):
        Compiler(mw.Vocabulary.from_tokenizer(smollm2_tokenizer), Settings()).compile(
            "JSON", json.dumps(quote)
        )
