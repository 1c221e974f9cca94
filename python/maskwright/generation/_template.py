"""What is known of a model's chat template. Finding it out takes many renders, so it is kept."""

from __future__ import annotations

import re
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from maskwright.tools import Format
from maskwright.tools._adapters import (
    FAMILIES,
    UNTAUGHT,
    Conventions,
    Reading,
    chosen_format,
    mistral_format,
    own_format,
    read,
)

from ._cuts import control_names
from ._host import Message, Tokenizer

_MOST_KEPT = 16
_IN_CODE = Conventions(shows_tools=True, shows_calls=True)


class Template:
    """A tokenizer's chat template under given options."""

    __slots__ = ("__dict__", "options", "tokenizer")

    def __init__(self, tokenizer: Tokenizer, options: Mapping[str, Any] | None) -> None:
        self.tokenizer, self.options = tokenizer, dict(options or {})
        # Cached properties live in `__dict__`, which all that are sure to render alike share.
        if len(tokenizer.findings) > _MOST_KEPT:
            tokenizer.findings.clear()
        key = tokenizer.source.template, repr((self.options, tokenizer.source[1:]))
        self.__dict__ = tokenizer.findings.setdefault(key, {})

    @cached_property
    def reading(self) -> Reading | None:
        """What a template in Jinja says of calls and reasoning."""
        source, vocabulary = self.tokenizer.source, self.tokenizer.masker.vocabulary
        return None if source.template is None else read(source, vocabulary, self.options, "this model")

    @property
    def think_markers(self) -> tuple[str, str] | None:
        """The texts around the model's own reasoning block, if it has one."""
        return self.reading.block.think if self.reading else None

    def own_format(self) -> Format:
        """Only mistral-common writes conversations in code. A model with no template is taught hermes."""
        if self.reading:
            return own_format(self.reading)
        if not self.tokenizer.has_template:
            return FAMILIES["hermes"]
        return mistral_format(self.tokenizer.masker.vocabulary)

    def with_conventions(self, format: Format | None) -> Format:
        """`format`, with how this template wants a conversation. Without one, only history needs a format."""
        if self.reading is None:
            format = format or FAMILIES["mistral"]
            return replace(format, _conventions=_IN_CODE if format.call_ids == "short" else UNTAUGHT)
        if format is None:
            return replace(FAMILIES["hermes"], _conventions=self.reading.conventions)
        return chosen_format(self.reading, format)

    @cached_property
    def control_names(self) -> re.Pattern[str]:
        return control_names(self.tokenizer.added_tokens(), str(self.tokenizer.source.template or ""))

    @cached_property
    def wants_parts(self) -> bool:
        """Whether the template prints a message's text only from a list of parts, as some for pictures do."""
        return not self._shows(["user"], as_parts=False) and self._shows(["user"], as_parts=True)

    @cached_property
    def shows_system(self) -> bool:
        return self._shows(["system", "user"], as_parts=self.wants_parts)

    def render(self, messages: Sequence[Message], more: Mapping[str, Any], as_parts: bool) -> str | list[int]:
        if as_parts:
            messages = [{**it, "content": [{"type": "text", "text": it["content"] or ""}]} for it in messages]
        return self.tokenizer.render(messages, {"add_generation_prompt": True, **more})

    def _shows(self, roles: Sequence[str], as_parts: bool) -> bool:
        """Whether a message of the first role reaches the prompt."""
        messages = [{"role": role, "content": secrets.token_hex(8)} for role in roles]
        try:
            rendered = self.render(messages, self.options, as_parts)
        except Exception:  # A template is a program, and refuses by raising anything.
            return False
        return not isinstance(rendered, str) or messages[0]["content"] in rendered
