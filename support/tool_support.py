"""What the tests of tool calls and structural tags share: small vocabularies and a checked stream."""

import json
import random
import re
from functools import cache
from typing import Any

import numpy as np
from openai.types.chat import ChatCompletionMessage
from openai.types.chat.chat_completion_chunk import ChoiceDelta

import maskwright as mw

THINK = ["<think>", "</think>"]
QWEN = ["<tool_call>", "</tool_call>", *THINK]
# For each format, its markers and its stop tokens.
TOKENS = {
    "harmony": (
        ["<|start|>", "<|end|>", "<|channel|>", "<|constrain|>", "<|message|>"],
        ["<|return|>", "<|call|>"],
    ),
    "hermes": (QWEN, ["<|im_end|>"]),
    "qwen3_xml": (QWEN, ["<|im_end|>"]),
    "llama3": (["<|python_tag|>"], ["<|eot_id|>", "<|eom_id|>"]),
    "mistral": (["[TOOL_CALLS]", "[ARGS]", "[THINK]", "[/THINK]"], ["</s>"]),
    "mistral_list": (["[TOOL_CALLS]"], ["</s>"]),
    "deepseek": (
        [f"<｜tool▁{name}｜>" for name in ("calls▁begin", "calls▁end", "call▁begin", "call▁end", "sep")]
        + THINK,
        ["<｜end▁of▁sentence｜>"],
    ),
    "kimi": (
        [f"<|tool_calls_section_{edge}|>" for edge in ("begin", "end")]
        + [f"<|tool_call_{name}|>" for name in ("begin", "argument_begin", "end")]
        + THINK,
        ["<|im_end|>"],
    ),
    "glm": (
        [*QWEN, "<arg_key>", "</arg_key>", "<arg_value>", "</arg_value>"],
        ["<|observation|>", "<|user|>"],
    ),
}
KINDS = ["special", "ordinary", "spelled"]
# These span the borders between a format's parts.
WORDS = ['{"', '":', '": ', '", "', '"}', "}}", "}\n", "\n\n", ">\n", "\n</", ".\n", ".<", "name", "é", " to"]


class Model:
    """A tokenizer with its masker. In a text, `⟦name⟧` stands for the token of that name."""

    def __init__(self, masker: mw.Masker, names: dict[str, int], encode: Any) -> None:
        self.masker, self.names, self._encode = masker, names, encode
        self.bitmask = mw.allocate_bitmask(1, masker.vocabulary.size)

    def encode(self, text: str) -> list[int]:
        tokens = []
        for index, part in enumerate(re.split("[⟦⟧]", text)):
            tokens += [self.names[part]] if index % 2 and part in self.names else self._encode(part)
        return tokens

    def allows(self, matcher: mw.Matcher, token: int) -> bool:
        matcher.fill_bitmask(self.bitmask)
        return bool(self.bitmask[0, token // 32] >> token % 32 & 1)

    def allowed(self, matcher: mw.Matcher) -> np.ndarray:
        matcher.fill_bitmask(self.bitmask)
        return np.flatnonzero(np.unpackbits(self.bitmask.view(np.uint8), bitorder="little").view(bool))

    def admits(self, grammar: mw.Grammar, text: str) -> bool:
        """Whether masks let all of `text` through, up to a stop token."""
        matcher = self.masker.compile(grammar).matcher()
        for token in self.encode(text):
            is_allowed = not matcher.is_finished and self.allows(matcher, token)
            assert matcher.is_finished or matcher.accept_token(token) == is_allowed
            if not is_allowed:
                return False
        return matcher.is_finished

    def client(self, grammar: mw.Grammar, text: str = "", **options: Any) -> "Client":
        client = Client(self, mw.ChatStream(self.masker.compile(grammar), **options))
        client.write(text)
        return client


@cache
def small_model(format: str, kind: str = "special") -> Model:
    """Bytes, a few words, and the format's markers as tokens of this kind, or not at all."""
    markers, stops = TOKENS[format]
    markers = [] if kind == "spelled" else markers
    tokens = [bytes([byte]) for byte in range(256)] + [text.encode() for text in WORDS + markers + stops]
    names = {name: tokens.index(name.encode()) for name in markers + stops}
    special = [names[name] for name in markers] if kind == "special" else []
    vocabulary = mw.Vocabulary(
        tokens, stop_token_ids=[names[name] for name in stops], special_token_ids=special
    )
    piece = re.compile(
        b"|".join(re.escape(word.encode()) for word in sorted(WORDS, reverse=True)) + b"|.", re.S
    )
    return Model(
        mw.Masker(vocabulary), names, lambda text: list(map(tokens.index, piece.findall(text.encode())))
    )


def real_model(masker: mw.Masker, encoding: Any) -> Model:
    names = {name: encoding.encode_single_token(name) for name in encoding.special_tokens_set}
    names = {name: token for name, token in sorted(names.items()) if "reserved" not in name}
    return Model(masker, names, encoding.encode_ordinary)


class Client:
    """Pushes tokens, and puts the deltas together as an OpenAI client does."""

    def __init__(self, model: Model, stream: mw.ChatStream) -> None:
        self.model, self.stream = model, stream
        self.tokens: list[int] = []
        self.modes = [stream.mode]
        self.received = {"role": "assistant", "content": None, "reasoning": None, "tool_calls": []}

    def write(self, text: str) -> None:
        for token in self.model.encode(text):
            assert self.model.allows(self.stream.matcher, token), (text, self.received)
            self.push(token)

    def push(self, token: int) -> None:
        self.tokens.append(token)
        for delta in self.stream.push(token):
            ChoiceDelta.model_validate(delta, strict=True)
            ((key, value),) = delta.items()
            if key == "tool_calls":
                self._add_to_call(*value)
            else:
                assert value
                self.received[key] = (self.received[key] or "") + value
        if self.stream.mode is not self.modes[-1]:
            self.modes.append(self.stream.mode)
        assert self.stream.message() == self.received

    def _add_to_call(self, delta: dict[str, Any]) -> None:
        calls, kind = self.received["tool_calls"], "custom" if "custom" in delta else "function"
        if "id" in delta:
            assert delta["id"] not in [call["id"] for call in calls]
            calls.append({"id": delta["id"], "type": kind, kind: dict(delta[kind])})
        else:
            ((field, text),) = delta[kind].items()
            calls[-1][kind][field] += text
        assert delta["index"] == len(calls) - 1

    def sample(self, generator: random.Random) -> None:
        """Finishes the turn at random, with a liking for markers and for what closes a value."""
        closers = [token for text in '",}]\n' for token in self.model.encode(text)]
        while not self.stream.matcher.is_finished:
            allowed = self.model.allowed(self.stream.matcher)
            liked = generator.choice([closers, list(self.model.names.values()), [], []])
            row = self.model.bitmask[0]
            liked = [token for token in liked if row[token // 32] >> token % 32 & 1]
            self.push(int(generator.choice(liked or allowed)))

    def summary(self) -> dict[str, Any]:
        """The finished message without ids, with arguments parsed."""
        assert self.stream.mode is mw.Mode.DONE
        ChatCompletionMessage.model_validate(self.received)
        calls = [
            call.get("custom") or {**call["function"], "arguments": json.loads(call["function"]["arguments"])}
            for call in self.received["tool_calls"]
        ]
        return {
            "reasoning": self.received["reasoning"],
            "content": self.received["content"],
            "tool_calls": calls,
        }


def function(name: str, required: list[str] | None = None, /, **properties: Any) -> dict[str, Any]:
    """A Chat Completions tool. A property is a schema, or just its type."""
    schemas = {key: kind if isinstance(kind, dict) else {"type": kind} for key, kind in properties.items()}
    required = list(schemas) if required is None else required
    parameters = {
        "type": "object",
        "properties": schemas,
        "required": required,
        "additionalProperties": False,
    }
    return {
        "type": "function",
        "function": {"name": name, "description": "A tool.", "parameters": parameters},
    }


TOOLS = [
    function("find", ["query"], query="string", limit={"type": "integer", "minimum": 1, "maximum": 9}),
    function(
        "find_all", tags={"type": "array", "items": {"enum": ["a", "b"]}, "maxItems": 3}, exact="boolean"
    ),
    function("note", text=["string", "null"], size={"type": "number"}),
    function("ping"),
]
SCHEMAS = {tool["function"]["name"]: tool["function"]["parameters"] for tool in TOOLS}
