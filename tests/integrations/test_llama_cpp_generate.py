"""What is particular to `generate` on llama.cpp. tests/generation/test_hosts.py has all that hosts share."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import maskwright as mw
from maskwright.integrations.llama_cpp import generate, generate_many, load_vocabulary
from support.gguf_models import MISSING, gguf
from support.hosts import in_llama_cpp

llama_cpp = pytest.importorskip("llama_cpp", reason=MISSING)

CODE = mw.Grammar.regex(r"[a-z]{6}-2024-[0-9]{3}")


@pytest.fixture(scope="module")
def llm(tmp_path_factory):
    return in_llama_cpp(tmp_path_factory.mktemp("model")).model[0]


def test_prompts_that_overfill_a_batch_run_alone(llm, monkeypatch):
    monkeypatch.setattr("maskwright.integrations.llama_cpp._cache._BATCH_TOKENS", 256)
    # The first pair fits until its answers grow, and of the second, one is too long even alone.
    prompts = [[100] * 124, [101] * 124, [102] * 300, [103] * 5, [104] * 5, [105] * 6]
    assert list(generate_many(llm, prompts, CODE, batch_size=2)) == [
        generate(llm, it, CODE) for it in prompts
    ]


def test_a_later_call_reads_only_what_is_new(llm, monkeypatch):
    generate(llm, [*range(100, 200), 7], CODE)
    read, decode = [], llama_cpp.llama_decode
    monkeypatch.setattr(llama_cpp, "llama_decode", lambda *it: read.append(it[1].n_tokens) or decode(*it))
    generate(llm, [*range(100, 200), 8], CODE, draft_tokens=0)
    assert set(read) == {1}


def test_threads_may_share_a_model(llm):
    prompts = [[token] * 20 for token in range(100, 106)]
    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(lambda prompt: generate(llm, prompt, CODE), prompts))
    assert found == [generate(llm, prompt, CODE) for prompt in prompts]


def test_a_closed_model_is_an_error_and_a_dropped_one_is_freed(tmp_path):
    [llm] = in_llama_cpp(tmp_path).model
    alone, many = generate(llm, "Hi", CODE, stream=True), generate_many(llm, ["a"] * 4, CODE, batch_size=2)
    next(alone), next(many), next(many)
    llm.close()
    with pytest.raises(ValueError, match="closed"):
        alone.result()
    assert "closed" in str(next(many))

    [llm] = in_llama_cpp(tmp_path).model
    list(generate_many(llm, ["a", "b"], CODE))
    kept, llm = weakref.ref(llm), None
    gc.collect()
    assert kept() is None


def test_sentencepiece_text_is_encoded_without_its_leading_space(tmp_path):
    pieces = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), "▁", "a", "b", "ab", "▁a"]
    kinds = [gguf.TokenType.UNKNOWN, *[gguf.TokenType.CONTROL] * 2, *[gguf.TokenType.BYTE] * 256]
    writer = gguf.GGUFWriter(path := tmp_path / "pieces.gguf", "llama")
    writer.add_tokenizer_model("llama")
    writer.add_token_list(pieces)
    writer.add_token_scores(np.zeros(len(pieces)).tolist())
    writer.add_token_types(kinds + [gguf.TokenType.NORMAL] * 5)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    vocabulary = load_vocabulary(llama_cpp.Llama(str(path), vocab_only=True, verbose=False))
    for text in ("ab", " a", "é</s>b"):
        matcher = mw.Masker(vocabulary).compile(mw.Grammar.regex(text + "[0-9]")).matcher()
        assert b"".join(map(vocabulary.token_bytes, matcher.draft(20))) == text.encode()
