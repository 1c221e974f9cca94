"""`maskwright explain`: replays an output under its masks, one row for each token."""

from __future__ import annotations

import os
import re
import sys
from argparse import Namespace
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from maskwright import ChatStream, CompiledGrammar, Masker, Mode, Vocabulary, allocate_bitmask
from maskwright.generation._choice import predictions
from maskwright.generation._host import Logits
from maskwright.generation._options import Options
from maskwright.generation._sampling import log_total
from maskwright.generation._task import Task

from ._check import read_text
from ._constraint import read_constraint
from ._conversation import read_model, read_options, read_prompt
from ._rejection import rejection
from ._terminal import display_width, progress, show

_BOLD, _RED, _GREEN, _YELLOW, _CYAN = "1", "31", "32", "33", "36"
_TOKEN_COLUMN = 24


@dataclass
class _Step:
    token: int
    mode: Mode
    allowed: NDArray[np.bool_]
    is_forced: bool

    @property
    def is_rejected(self) -> bool:
        return not self.allowed[self.token]


def explain(arguments: Namespace) -> int:
    has_text = arguments.text is not None or arguments.text_file is not None
    if arguments.model is not None and not has_text and arguments.prompt is None:
        raise ValueError("--model needs a PROMPT to answer or a --text to score")
    constraint, budget, logits = read_constraint(arguments), None, None
    text = read_text(arguments, constraint.grammar)
    if arguments.prompt is not None or arguments.model is not None:
        grammar, options = constraint.build(), read_options(arguments)
        if has_text:
            options["max_tokens"] = None
        prompt = read_prompt(arguments)
        model = read_model(arguments).load(grammar, options, progress)
        assert model.host, "explain has no flag for a back end that hides its logits"
        answer, compiled = Task(model.host, grammar, Options.read(options)).prepare(prompt)
        if text is None:
            generation = model.generate(prompt, grammar, **options)
            deque(generation, maxlen=0)
            tokens, budget = generation.token_ids, answer.max_tokens
        else:
            tokens = _tokenize(compiled, text)
            if answer.max_tokens is not None and len(tokens) > answer.max_tokens:
                raise ValueError(f"the text has {len(tokens)} tokens; the context leaves {answer.max_tokens}")
        logits = iter(predictions(model.host, answer.prompt, tokens))
    elif text is not None:
        compiled = Masker(Vocabulary.from_pretrained(arguments.tokenizer)).compile(constraint.grammar)
        tokens = _tokenize(compiled, text)
    else:
        show(str(constraint.grammar).rstrip("\n"))
        return 0

    report = None if text is None else rejection(constraint, compiled.grammar, text)
    on_terminal = sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    table = _Table(
        compiled.vocabulary, arguments.color == "always" or (arguments.color == "auto" and on_terminal)
    )
    if table.show(_replay(compiled, tokens, budget), logits).is_rejected and report is None:
        report = "rejected: the text is valid, but this tokenizer cannot write it as the constraint requires"
    show(report or "accepted")
    return 1 if report else 0


def _tokenize(compiled: CompiledGrammar, text: str) -> list[int]:
    """A special token's name stands for that token wherever the grammar allows it. Ends in a stop."""
    vocabulary, matcher = compiled.vocabulary, compiled.matcher()
    special = {
        vocabulary.token_bytes(i).decode(errors="replace"): i
        for i in range(vocabulary.size)
        if vocabulary._is_special(i) and vocabulary.token_bytes(i)
    }
    names = sorted((name for name in special if name in text), key=len, reverse=True)
    tokens: list[int] = []
    start = 0
    for match in re.finditer("|".join(map(re.escape, names)), text) if names else ():
        attempt = [*tokens, *vocabulary._encode(text[start : match.start()]), special[match[0]]]
        if matcher.validate_tokens(attempt) == len(attempt) and (
            match.end() == len(text) or attempt[-1] not in vocabulary.stop_token_ids
        ):
            tokens, start = attempt, match.end()
    tokens += vocabulary._encode(text[start:])
    stops = vocabulary.stop_token_ids
    return [
        *tokens,
        next((i for i in stops if matcher.validate_tokens([*tokens, i]) > len(tokens)), stops[0]),
    ]


def _replay(compiled: CompiledGrammar, tokens: list[int], max_tokens: int | None) -> Iterator[_Step]:
    """Ends at the stop token, or at the first token that is not allowed."""
    chat = ChatStream(compiled, max_tokens=max_tokens) if compiled.grammar._tools else None
    matcher = chat.matcher if chat else compiled.matcher(max_tokens=max_tokens)
    bitmask = allocate_bitmask(1, compiled.vocabulary.size)
    for token in tokens:
        matcher.fill_bitmask(bitmask)
        allowed = np.unpackbits(bitmask[0].astype("<i4").view(np.uint8), bitorder="little").astype(bool)
        is_forced = matcher.forced_tokens()[:1] == [token] or np.count_nonzero(allowed) == 1
        step = _Step(token, chat.mode if chat else Mode.TEXT, allowed, bool(is_forced))
        yield step
        if step.is_rejected:
            return
        (chat.push if chat else matcher.accept_token)(token)
        if matcher.is_finished:
            return


@dataclass
class _Table:
    vocabulary: Vocabulary
    has_color: bool

    def show(self, steps: Iterable[_Step], logits: Iterator[Logits] | None) -> _Step:
        """Prints each step as it comes, since a mask is as large as the vocabulary. Returns the last."""
        heading = f"step  {'token':{_TOKEN_COLUMN}}  mode       allowed  {'':8}"
        if logits is not None:
            heading += "  removed  the model wanted"
        print(self._paint(heading.rstrip(), _BOLD))
        for index, step in enumerate(steps):
            note, color = (
                ("rejected", _RED)
                if step.is_rejected
                else ("forced", _CYAN)
                if step.is_forced
                else ("", _GREEN)
            )
            name = self._name(step.token)
            padding = " " * (_TOKEN_COLUMN - display_width(name))
            row = f"{index + 1:4}  {self._paint(name, color)}{padding}  {step.mode.name.lower():9}  "
            row += f"{np.count_nonzero(step.allowed):7,}  {self._paint(note, color)}{' ' * (8 - len(note))}"
            if logits is not None:
                row += self._effect(step, next(logits))
            print(row.rstrip())
        return step

    def _effect(self, step: _Step, logits: Logits) -> str:
        probabilities = np.exp(logits - log_total(logits))
        allowed = np.zeros(len(probabilities), bool)
        allowed[: len(step.allowed)] = step.allowed[: len(probabilities)]
        removed = float(probabilities[~allowed].sum())
        cell = "  " + self._paint(
            f"{removed:7.1%}", _RED if removed > 0.9 else _YELLOW if removed > 0.5 else ""
        )
        favorite = int(probabilities.argmax())
        if not allowed[favorite]:
            cell += f"  {self._name(favorite)} ({probabilities[favorite]:.0%})"
        return cell

    def _name(self, token: int) -> str:
        """`repr` escapes control characters, so the only escape codes in a row are its colours."""
        if token >= self.vocabulary.size:
            return f"<id {token}>"
        data = self.vocabulary.token_bytes(token)
        try:
            name = repr(data.decode())
        except UnicodeDecodeError:
            name = repr(data)[1:]
        return name[1:-1] if self.vocabulary._is_special(token) else name

    def _paint(self, text: str, code: str) -> str:
        return f"\x1b[{code}m{text}\x1b[0m" if self.has_color and code and text else text
