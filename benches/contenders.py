"""The engines that compare.py times, behind one interface. Each is imported only when it is made."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from tiktoken import Encoding


class Decoder(NamedTuple):
    """An engine's own calls for one output, bound so that no Python frame is timed with them."""

    fill: Callable[[], object]
    accept: Callable[[int], bool]
    # For an engine whose masks leave out the stop token.
    is_complete: Callable[[], bool] | None = None


# Turns a kind of grammar and its text into a maker of decoders, or raises if the engine refuses it.
Compiler = Callable[[str, str], Callable[[], Decoder]]


def _maskwright(encoding: Encoding, stop: list[int], bitmask: np.ndarray, key_order: str) -> Compiler:
    import maskwright as mw

    masker = mw.Masker(mw.Vocabulary.from_tokenizer(encoding, stop_token_ids=stop), threads=1)
    parsers = {kind: getattr(mw.Grammar, kind) for kind in ("gbnf", "lark", "regex")}
    parsers["json_schema"] = partial(mw.Grammar.json_schema, key_order=key_order)

    def decoder(compiled: mw.CompiledGrammar) -> Decoder:
        matcher = compiled.matcher()
        return Decoder(partial(matcher.fill_bitmask, bitmask), matcher.accept_token)

    return lambda kind, text: partial(decoder, masker.compile(parsers[kind](text)))


def _llguidance(encoding: Encoding, stop: list[int], bitmask: np.ndarray) -> Compiler:
    from llguidance import LLMatcher, grammar_from
    from llguidance.tiktoken import lltokenizer_from_encoding

    tokenizer = lltokenizer_from_encoding(encoding, eos_token=stop[0])
    buffer = bitmask.ctypes.data, bitmask.nbytes

    def decoder(original: LLMatcher) -> Decoder:
        copy = original.deep_copy()
        return Decoder(partial(copy.unsafe_compute_mask_ptr, *buffer), copy.consume_token)

    def compiler(kind: str, text: str) -> Callable[[], Decoder]:
        if kind == "lark":
            # As in Lark itself, ignored text may come first.
            text = '%llguidance {"allow_initial_skip": true}\n' + text
        original = LLMatcher(tokenizer, grammar_from(kind, text), log_level=0)
        if problem := original.get_error():
            raise ValueError(problem)
        return partial(decoder, original)

    return compiler


def _xgrammar(encoding: Encoding, stop: list[int], bitmask: np.ndarray, is_lazy: bool) -> Compiler:
    import torch
    import xgrammar

    texts = {token: text for text, token in encoding._mergeable_ranks.items()}
    tokenizer = xgrammar.TokenizerInfo(
        [texts.get(token, b"") for token in range(encoding.n_vocab)], stop_token_ids=stop
    )
    engine = xgrammar.GrammarCompiler(tokenizer, max_threads=1, enable_dynamic_compilation=is_lazy)
    compilers = {
        # Strict mode would close every object, which is not what the schema says.
        "json_schema": partial(engine.compile_json_schema, strict_mode=False),
        "gbnf": engine.compile_grammar,
        "lark": engine.compile_lark,
        "regex": engine.compile_regex,
    }
    shared = torch.from_numpy(bitmask)

    def decoder(compiled: xgrammar.CompiledGrammar) -> Decoder:
        matcher = xgrammar.GrammarMatcher(compiled)
        return Decoder(partial(matcher.fill_next_token_bitmask, shared), matcher.accept_token)

    return lambda kind, text: partial(decoder, compilers[kind](text))


def _glrmask(encoding: Encoding, stop: list[int], bitmask: np.ndarray, strategy: str) -> Compiler:
    from glrmask import Grammar, MaskStrategy, Vocab

    vocabulary, row = Vocab.from_dict(encoding._mergeable_ranks), bitmask[0]
    parsers = {
        "json_schema": Grammar.from_json_schema,
        "lark": Grammar.from_lark,
        "regex": lambda pattern: Grammar.from_lark(
            "start: TEXT\nTEXT: /" + pattern.replace("/", r"\/") + "/"
        ),
    }

    def decoder(constraint: Any) -> Decoder:
        state = constraint.start()
        return Decoder(partial(state.fill_mask, row), state.commit_token, state.is_accepting)

    def compiler(kind: str, text: str) -> Callable[[], Decoder]:
        if kind not in parsers:
            raise ValueError(f"glrmask does not read {kind}")
        constraint = parsers[kind](text).compile(vocabulary, mask_strategy=getattr(MaskStrategy, strategy))
        return partial(decoder, constraint)

    return compiler


# A name starts with the name of its Python package.
ENGINES: dict[str, Callable[[Encoding, list[int], np.ndarray], Compiler]] = {
    "maskwright": partial(_maskwright, key_order="schema"),
    "maskwright-any-order": partial(_maskwright, key_order="any"),
    "llguidance": _llguidance,
    "xgrammar": partial(_xgrammar, is_lazy=False),
    "xgrammar-lazy": partial(_xgrammar, is_lazy=True),
    "glrmask": partial(_glrmask, strategy="FAST_MASKS"),
    "glrmask-lazy": partial(_glrmask, strategy="FAST_COMPILE"),
}
