"""Loaders against the real tokenizers' own encoders and decoders."""

import base64
import copy
import json
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import mistral_common
import numpy as np
import pytest
import sentencepiece
import tiktoken
import tokenizers
from huggingface_hub import hf_hub_download
from mistral_common.tokens.tokenizers.mistral import MistralTokenizer
from tokenizers import decoders, models, normalizers
from tokenizers.pre_tokenizers import ByteLevel

import maskwright as mw

SMOLLM2, GPT2, T5 = "HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2", "google-t5/t5-small"
MISTRAL_FILES = Path(mistral_common.__file__).parent / "data"
SENTENCEPIECE = MISTRAL_FILES / "mistral_instruct_tokenizer_241114.model.v7"
TEKKEN = MISTRAL_FILES / "tekken_240911.json"
TEXTS = [
    "Hello, world",
    " leading and  double spaces ",
    '{"key": [1, 2.5e-3],\r\n\t"naïve": "日本語 🦀 \u00a0\u00ad"}',
    "</s> <s> <unk> [INST] <|endoftext|> <|im_end|> <|eot_id|> <0x41>",
]


def spelled(vocabulary: mw.Vocabulary, ids: list[int]) -> str:
    assert not any(map(vocabulary._is_special, ids))
    return b"".join(map(vocabulary.token_bytes, ids)).decode()


def all_tokens(vocabulary: mw.Vocabulary) -> list[tuple[bytes, bool]]:
    return [(vocabulary.token_bytes(i), vocabulary._is_special(i)) for i in range(vocabulary.size)]


def allowed_in_free_text(vocabulary: mw.Vocabulary) -> set[int]:
    bitmask = mw.allocate_bitmask(1, vocabulary.size)
    mw.Masker(vocabulary).compile(mw.Grammar.regex("(?s).+")).matcher().fill_bitmask(bitmask)
    return set(np.flatnonzero(np.unpackbits(bitmask.view(np.uint8), bitorder="little")).tolist())


def assert_encodes_verbatim(vocabulary: mw.Vocabulary) -> None:
    assert [spelled(vocabulary, vocabulary._encode(text)) for text in TEXTS] == TEXTS


def bare_tokenizer(name: str) -> tokenizers.Tokenizer:
    return tokenizers.Tokenizer.from_file(hf_hub_download(name, "tokenizer.json"))


@pytest.mark.parametrize(("name", "stop", "size"), [(GPT2, 50256, 50257), (SMOLLM2, 2, 49152)])
def test_byte_level_bpe(name: str, stop: int, size: int) -> None:
    vocabulary, tokenizer = mw.Vocabulary.from_pretrained(name), bare_tokenizer(name)
    assert (list(vocabulary.stop_token_ids), vocabulary.size) == ([stop], size)
    decoded = tokenizer.decode_batch([[i] for i in range(size)], skip_special_tokens=False)
    assert [vocabulary.token_bytes(i).decode(errors="replace") for i in range(size)] == decoded
    assert_encodes_verbatim(vocabulary)


def test_gpt2_tokens_that_are_not_utf8() -> None:
    vocabulary = mw.Vocabulary.from_pretrained(GPT2)
    assert sorted(map(vocabulary.token_bytes, range(256))) == [bytes([byte]) for byte in range(256)]
    text = "".join(
        map(chr, [*range(1, 0x900), *range(0x1000, 0xD000, 0x400), *range(0x10000, 0x110000, 0x8000)])
    )
    assert spelled(vocabulary, bare_tokenizer(GPT2).encode(text).ids) == text


def test_every_route_to_a_tokenizer_agrees(smollm2_tokenizer: Any, tmp_path: Path) -> None:
    smollm2_tokenizer.save_pretrained(tmp_path)
    expected = all_tokens(mw.Vocabulary.from_pretrained(SMOLLM2))
    for vocabulary in (
        mw.Vocabulary.from_tokenizer(smollm2_tokenizer),
        mw.Vocabulary.from_tokenizer(bare_tokenizer(SMOLLM2)),
        mw.Vocabulary.from_pretrained(tmp_path),
        mw.Vocabulary.from_pretrained(str(tmp_path / "tokenizer.json")),
    ):
        assert all_tokens(vocabulary) == expected
        assert 2 in vocabulary.stop_token_ids


def test_vocab_and_merges_files(tmp_path: Path) -> None:
    for name in ("vocab.json", "merges.txt"):
        shutil.copy(hf_hub_download(GPT2, name), tmp_path)
    vocabulary = mw.Vocabulary.from_pretrained(tmp_path)
    assert all_tokens(vocabulary) == all_tokens(mw.Vocabulary.from_pretrained(GPT2))
    assert_encodes_verbatim(vocabulary)


def test_tiktoken(llama3: tuple[Any, list[int]]) -> None:
    encoding, stop = llama3
    vocabulary = mw.Vocabulary.from_tokenizer(encoding, stop_token_ids=stop)
    expected = [(encoding.decode_single_token_bytes(i), i >= 128_000) for i in range(128_256)]
    assert all_tokens(vocabulary) == expected
    assert set(vocabulary.stop_token_ids) == set(stop)
    assert set(mw.Vocabulary.from_tokenizer(encoding).stop_token_ids) == {128_001, 128_008, 128_009}
    assert_encodes_verbatim(vocabulary)


def test_gaps_and_padding_are_never_allowed() -> None:
    ranks = {b"a": 0, b"b": 1}
    encoding = tiktoken.Encoding("gaps", pat_str=".", mergeable_ranks=ranks, special_tokens={"<done>": 5})
    with pytest.raises(ValueError, match="pass stop_token_ids"):
        mw.Vocabulary.from_tokenizer(encoding)
    vocabulary = mw.Vocabulary.from_tokenizer(encoding, stop_token_ids=5, size=70)
    assert (vocabulary.size, allowed_in_free_text(vocabulary)) == (70, {0, 1})


def test_sentencepiece() -> None:
    processor = sentencepiece.SentencePieceProcessor(model_file=str(SENTENCEPIECE))
    vocabulary = mw.Vocabulary.from_tokenizer(processor)
    anchor = processor.piece_to_id("x")  # Decoding drops a space at the very start.
    for i in range(processor.get_piece_size()):
        assert vocabulary._is_special(i) == (processor.is_control(i) or processor.is_unknown(i))
        if not vocabulary._is_special(i):
            assert "x" + vocabulary.token_bytes(i).decode(errors="replace") == processor.decode([anchor, i])
    assert list(vocabulary.stop_token_ids) == [processor.eos_id()]
    assert_encodes_verbatim(vocabulary)
    assert processor.encode("Hello") == vocabulary._encode(" Hello"), "the caller's object is unchanged"
    for other in (
        mw.Vocabulary.from_pretrained(SENTENCEPIECE),
        mw.Vocabulary.from_tokenizer(SimpleNamespace(sp_model=processor)),
        mw.Vocabulary.from_tokenizer(MistralTokenizer.from_file(str(SENTENCEPIECE))),
    ):
        assert all_tokens(other) == all_tokens(vocabulary)


def test_sentencepiece_through_transformers(tmp_path: Path) -> None:
    from transformers import LlamaTokenizer, SentencePieceBackend

    file = str(shutil.copy(MISTRAL_FILES / "tokenizer.model.v1", tmp_path / "tokenizer.model"))
    expected = all_tokens(mw.Vocabulary.from_pretrained(file))
    names = {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"}
    for tokenizer in (
        LlamaTokenizer.from_pretrained(tmp_path),
        SentencePieceBackend(vocab_file=file, **names),
    ):
        vocabulary = mw.Vocabulary.from_tokenizer(tokenizer)
        assert all_tokens(vocabulary) == expected
        assert_encodes_verbatim(vocabulary)


def test_prefix_space_from_a_normalizer_is_not_added() -> None:
    pieces = {"<unk>": 0, "</s>": 1, "▁": 2, "a": 3, "▁a": 4, "<0x0A>": 5}
    tokenizer = tokenizers.Tokenizer(models.BPE(pieces, [("▁", "a")], unk_token="<unk>", byte_fallback=True))
    tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    tokenizer.decoder = decoders.Sequence(
        [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)]
    )
    tokenizer.add_special_tokens(["</s>"])
    tokenizer.enable_truncation(1)
    vocabulary = mw.Vocabulary.from_tokenizer(tokenizer)
    assert vocabulary._encode("a a\n") == [3, 4, 5]
    assert allowed_in_free_text(vocabulary) == {2, 3, 4, 5}


def test_tekken() -> None:
    tokenizer = MistralTokenizer.from_file(str(TEKKEN))
    tekken, vocabulary = tokenizer.instruct_tokenizer.tokenizer, mw.Vocabulary.from_tokenizer(tokenizer)
    assert (vocabulary.size, list(vocabulary.stop_token_ids)) == (131_072, [tekken.eos_id])
    for i, (token, is_special) in enumerate(all_tokens(vocabulary)):
        assert (token.decode(errors="replace"), is_special) == (tekken.vocab()[i], i < 1000)
    assert_encodes_verbatim(vocabulary)


def test_t5_fails_only_for_a_byte_that_it_lacks() -> None:
    vocabulary = mw.Vocabulary.from_pretrained(T5)
    assert (vocabulary.size, list(vocabulary.stop_token_ids)) == (32_128, [1])
    assert spelled(vocabulary, vocabulary._encode("yes or no")) == "yes or no"
    masker = mw.Masker(vocabulary)
    words = masker.compile(mw.Grammar.regex("( [a-z]+)+")).matcher()
    ids = bare_tokenizer(T5).encode("hello there").ids
    assert words.validate_tokens(ids) == len(ids)
    with pytest.raises(mw.GrammarError, match="no token for the byte.*'[{}]'"):
        masker.compile(mw.Grammar.json_object())


def test_added_tokens_are_text_unless_special() -> None:
    tokenizer = bare_tokenizer(GPT2)
    tokenizer.add_tokens(["<tool_call>", "café crème"])
    tokenizer.add_special_tokens(["<pad>"])
    vocabulary = mw.Vocabulary.from_tokenizer(tokenizer)
    assert all_tokens(vocabulary)[50257:] == [
        (b"<tool_call>", False),
        ("café crème".encode(), False),
        (b"<pad>", True),
    ]
    assert {i for i in allowed_in_free_text(vocabulary) if i >= 50256} == {50257, 50258}
    # A model that was not resized has no logits for them.
    assert mw.Vocabulary.from_tokenizer(tokenizer, size=50257).size == 50257
    with pytest.raises(ValueError, match="size is 100"):
        mw.Vocabulary.from_tokenizer(tokenizer, size=100)


def test_added_tokens_get_the_decoders_bytes(tmp_path: Path) -> None:
    tokenizer = tokenizers.Tokenizer(
        models.BPE({c: i for i, c in enumerate(sorted(ByteLevel.alphabet()))}, [])
    )
    tokenizer.pre_tokenizer, tokenizer.decoder = ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    tokenizer.add_special_tokens(["</s>"])
    tokenizer.add_tokens(["ü", "Zü", "Ġrich", "ü b", "日本"])
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    # One that only the tokenizer's config names.
    tokenizer.add_tokens(["öl"])
    added = {tokenizer.token_to_id("öl"): {"content": "öl"}}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"added_tokens_decoder": added}))
    for vocabulary in (mw.Vocabulary.from_tokenizer(tokenizer), mw.Vocabulary.from_pretrained(tmp_path)):
        decoded = [tokenizer.decode([i], False) for i in range(tokenizer.get_vocab_size())]
        assert [token.decode(errors="replace") for token, _ in all_tokens(vocabulary)] == decoded
        grammar = mw.Grammar.json_schema({"const": "Zürich"}, whitespace="compact")
        assert (
            tokenizer.decode(mw.Masker(vocabulary).compile(grammar).matcher().forced_tokens()) == '"Zürich"'
        )


def test_a_tiktoken_file(llama3: tuple[Any, list[int]], tmp_path: Path) -> None:
    encoding = llama3[0]
    lines = (b"%b %d\r\n" % (base64.b64encode(token), i) for token, i in encoding._mergeable_ranks.items())
    (tmp_path / "tiktoken.model").write_bytes(b"".join(lines))
    added = {
        128_001: {"content": "[EOS]", "special": True},
        128_003: {"content": "<think>", "special": False},
    }
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"added_tokens_decoder": added}))
    vocabulary = mw.Vocabulary.from_pretrained(tmp_path)
    expected = [(encoding.decode_single_token_bytes(i), False) for i in range(128_000)]
    assert all_tokens(vocabulary) == [
        *expected,
        (b"", False),
        (b"[EOS]", True),
        (b"", False),
        (b"<think>", False),
    ]
    assert vocabulary.stop_token_ids == [128_001]
    assert [vocabulary._encode(text) for text in TEXTS] == [encoding.encode_ordinary(text) for text in TEXTS]


@pytest.mark.parametrize("name", ["<|eot|>", "<|eom|>", "<turn|>", "<|END_OF_TURN_TOKEN|>", "[e~["])
def test_customary_stop_tokens(name: str) -> None:
    special = {"<|end_of_text|>": 1, "<|header_start|>": 2, name: 3}
    encoding = tiktoken.Encoding("stops", pat_str=".", mergeable_ranks={b"a": 0}, special_tokens=special)
    assert mw.Vocabulary.from_tokenizer(encoding).stop_token_ids == [1, 3]


def test_fastokens(smollm2_tokenizer: Any) -> None:
    from fastokens._compat import _TokenizerShim

    tokenizer = copy.copy(smollm2_tokenizer)
    tokenizer._tokenizer = _TokenizerShim(smollm2_tokenizer.backend_tokenizer)
    vocabulary = mw.Vocabulary.from_tokenizer(tokenizer)
    assert all_tokens(vocabulary) == all_tokens(mw.Vocabulary.from_tokenizer(smollm2_tokenizer))
    assert_encodes_verbatim(vocabulary)


def test_stop_tokens_and_width_come_from_the_configs(tmp_path: Path) -> None:
    shutil.copy(hf_hub_download(SMOLLM2, "tokenizer.json"), tmp_path)
    configs = {
        "generation_config.json": {"eos_token_id": [0, 7]},
        "config.json": {"eos_token_id": 9, "text_config": {"vocab_size": 49_280}},
        "tokenizer_config.json": {
            "eos_token": {"content": "<|im_end|>"},
            "added_tokens_decoder": {"49153": {"content": "<think>", "special": False}},
        },
    }
    for name, config in configs.items():
        (tmp_path / name).write_text(json.dumps(config), encoding="utf-8-sig")
    vocabulary = mw.Vocabulary.from_pretrained(tmp_path)
    assert (set(vocabulary.stop_token_ids), vocabulary.size) == ({0, 2, 7}, 49_280)
    assert {i for i in allowed_in_free_text(vocabulary) if i >= 49_152} == {49_153}


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (models.WordPiece({"[UNK]": 0, "a": 1, "##a": 2}), "WordPiece"),
        (models.BPE({"a": 0, "a</w>": 1}, [], end_of_word_suffix="</w>"), "where words end"),
        (models.WordLevel({"?": 0, "word": 1}, "?"), "no decoder"),
    ],
)
def test_tokenizers_without_fixed_bytes_are_refused(model: Any, reason: str) -> None:
    with pytest.raises(ValueError, match=f"cannot be mapped to bytes.*{reason}"):
        mw.Vocabulary.from_tokenizer(tokenizers.Tokenizer(model), stop_token_ids=[0])


def test_wrong_sources_are_named(tmp_path: Path) -> None:
    with pytest.raises(TypeError, match="from_pretrained"):
        mw.Vocabulary.from_tokenizer(GPT2)
    with pytest.raises(TypeError, match="got dict"):
        mw.Vocabulary.from_tokenizer({})
    with pytest.raises(FileNotFoundError, match=r"has none of tokenizer\.json"):
        mw.Vocabulary.from_pretrained(tmp_path)
    with pytest.raises(FileNotFoundError, match="not a file"):
        mw.Vocabulary.from_pretrained(str(tmp_path / "absent"))
    files = {
        "tokenizer.json": "{",
        "other.json": "[]",
        "tokenizer.model": "IQ== 0\n",
        "tiktoken.model": "<html>",
    }
    for name, content in files.items():
        (tmp_path / name).write_text(content)
        with pytest.raises(ValueError, match=f"{name} is not a"):
            mw.Vocabulary.from_pretrained(tmp_path / name)


def test_loading_imports_no_model_library() -> None:
    code = f"import sys, maskwright as mw; mw.Vocabulary.from_pretrained({GPT2!r}); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True).stdout
    assert not {"torch", "transformers", "tiktoken", "sentencepiece"} & set(modules.split())
