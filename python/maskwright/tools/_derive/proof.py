"""Proves a format: a template's own turns must pass its grammar, and read back as they were meant."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import replace

from maskwright._native import CompiledGrammar, GrammarError, Masker
from maskwright._vocabulary import Vocabulary
from maskwright.tools._derive import sentinels as s
from maskwright.tools._derive.reasoning import Block
from maskwright.tools._derive.sentinels import Call, Message
from maskwright.tools._derive.turns import Misfit, Turns
from maskwright.tools._derive.units import any_of_texts
from maskwright.tools._format.format import Format
from maskwright.tools._grammar.build import turn_block
from maskwright.tools._request.request import read_request
from maskwright.tools._stream.stream import ChatStream

_HARD_TEXT = 'Zoë\'s "1 < 2";\na\\b {c}'


def prove(format: Format, turns: Turns, block: Block) -> None:
    """Raises `Misfit` with the first turn that fails."""
    cases = list(_cases(format, turns, block))
    judge = _Judge(replace(format, reasoning=block.state if format.think else "off"), turns, cases)
    for label, message, text in cases:
        for choice in ("auto", "required") if message.calls and not message.content else ("auto",):
            found = judge.read(text, choice)
            if found != message:
                outcome = "is not admitted" if found is None else f"reads back as {_describe(found)}"
                raise Misfit(f"{label}, which it writes as {text!r}, {outcome}")


def _cases(format: Format, turns: Turns, block: Block) -> Iterator[tuple[str, Message, str]]:
    """Each kind of turn that the template shows, as the model would write it after the prompt."""
    # Some templates quote a string but leave its backslashes alone, so that `\\b` means two things.
    is_quoted = format.parameters is not None and format.parameters.quoted_strings
    hard = _HARD_TEXT.replace("\\", "") if is_quoted else _HARD_TEXT
    messages = {
        "a call": s.ONE_CALL,
        "a call with a value of each type": s.EVERY_TYPE,
        "two calls": Message((Call(s.OTHER_NAME, {s.TEXT: "one"}), *s.EVERY_TYPE.calls)),
        "an answer": s.PLAIN_ANSWER,
        "a call with quotes and a line break in a string": s.calling({s.TEXT: hard}),
    }
    with_null = s.calling({s.GAP: None})
    if re.search(f"{s.GAP}.*(null|None)", turns.written(with_null) or "", re.DOTALL):
        messages["a call with a null"] = with_null
    with_content = s.ONE_CALL._replace(content=s.ANSWER)
    # Calls that no marker opens can be told from text only at its start.
    reply = "" if format.unmarked else block.reply(turns.written(with_content) or "")
    if re.search(f"{s.ANSWER}.*{s.NAME}", reply, re.DOTALL):
        messages["a call after content"] = with_content

    opened = turns.prompt[len(turns.header) :]
    if block.reply(opened).strip():
        raise Misfit(f"its generation prompt ends with {opened!r}, which its turns do not start with")
    for label, plain in messages.items():
        for message in (plain, plain._replace(reasoning=s.THOUGHT)):
            text = turns.written(message)
            if text is None or (message.reasoning and block.state == "off"):
                continue
            if text.startswith(opened) and (
                block.think is None or block.state != "open" or block.think[1] in text
            ):
                text = text[len(opened) :]
            else:  # History has another reasoning block than the prompt, which the model goes on from.
                ending = message.reasoning + block.think[1] if block.think and block.state == "open" else ""
                text = ending + block.reply(text)
            yield label + " after reasoning" * bool(message.reasoning), message, text


class _Judge:
    """Reads turns back on a vocabulary of bytes, and of the model's tokens for the delimiters."""

    def __init__(self, format: Format, turns: Turns, cases: list[tuple[str, Message, str]]) -> None:
        units = turns.units
        used = {unit for _, _, text in cases for unit in units.split(text) if unit in units.special}
        named = {*format.markers, *(format.think or ()), *units.stops}
        names = sorted(
            used | {name for name in named if len(name) > 1 and units.vocabulary._find(name) is not None}
        )
        self._ids = {name: 256 + index for index, name in enumerate(names)}
        self._split = re.compile(f"({any_of_texts(set(names))})")
        vocabulary = Vocabulary(
            [*(bytes([byte]) for byte in range(256)), *map(str.encode, names), b""],
            # The last token stands in where the model's stop tokens have no names.
            stop_token_ids=[self._ids[name] for name in units.stops] or [256 + len(names)],
            special_token_ids=[self._ids[name] for name in names if name in units.special],
        )
        masker = Masker(vocabulary, threads=1)
        try:
            self._compiled: dict[str, CompiledGrammar] = {
                choice: masker.compile(turn_block(read_request(s.NULLABLE_TOOLS, tool_choice=choice), format))
                for choice in ("auto", "required")
            }
        except GrammarError as error:
            raise Misfit(f"its delimiters make no grammar: {error}") from None

    def read(self, text: str, choice: str) -> Message | None:
        compiled = self._compiled[choice]
        stream = ChatStream(compiled)
        matcher = stream.matcher
        for index, part in enumerate(self._split.split(text)):
            if not (
                matcher.accept_token(self._ids[part]) if index % 2 else matcher.accept_bytes(part.encode())
            ):
                return None
        if not any(map(matcher.accept_token, compiled.vocabulary.stop_token_ids)):
            return None
        message = stream.message()
        functions = [call["function"] for call in message["tool_calls"]]
        calls = tuple(Call(function["name"], json.loads(function["arguments"])) for function in functions)
        return Message(calls, *((message[key] or "").strip() for key in ("content", "reasoning")))


def _describe(message: Message) -> str:
    return repr({key: value for key, value in message._asdict().items() if value})
