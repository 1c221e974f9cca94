"""Has a chat template write an assistant's turns, and finds out how it must be asked."""

from __future__ import annotations

import json
import re
from dataclasses import replace
from functools import cached_property
from os.path import commonprefix
from typing import Any

from maskwright._native import LimitError
from maskwright.tools._derive import sentinels as s
from maskwright.tools._derive.sentinels import Message
from maskwright.tools._derive.units import Units, any_of_texts
from maskwright.tools._format.format import Conventions
from maskwright.tools._prompt.template import ChatTemplate

_USER = {"role": "user", "content": s.QUESTION}
_LONGEST_TURN = 20_000  # Turns are compared many times over, and usual ones have a few hundred characters.
_REASONING_KEYS = ("reasoning_content", "thinking", "reasoning", "thought", "tool_plan")
# The variables by which templates switch thinking, each with its values for on and for off.
_THINKING_SWITCHES = (
    ("enable_thinking", True, False),
    ("thinking", True, False),
    ("reasoning", True, False),
    ("thinking_mode", "thinking", "chat"),
    ("thinking_mode", "enabled", "disabled"),
    ("reasoning_effort", "high", "no_think"),
    ("thinking_budget", -1, 0),
)


class Misfit(Exception):
    """The template writes something that a `Format` cannot describe. The message says what."""


class Turns:
    """One template's renders of a conversation that opens with one user message.

    Each text starts after that message's content, since what comes before says nothing of a turn.
    """

    def __init__(self, template: ChatTemplate, units: Units) -> None:
        self.template, self.units = template, units
        self._stop = re.compile(any_of_texts(units.stops))
        #: Kimi's templates write a call's id in place of its name, and expect it to hold the name.
        self.ids_hold_names = False
        #: Whether arguments that are given as a dict come out as a Python literal.
        self.prints_python = False
        self.conventions = Conventions(shows_tools=False, shows_calls=False)
        self._find_conventions()

    @cached_property
    def whole_prompt(self) -> str:
        return self._render([], add_generation_prompt=True) or ""

    @cached_property
    def prompt(self) -> str:
        """The end of the generation prompt."""
        return _after_question(self.whole_prompt)

    def prompt_with(self, options: dict[str, Any]) -> str:
        return _after_question(self._render([], add_generation_prompt=True, **options) or "")

    @cached_property
    def header(self) -> str:
        """The part of `prompt` that history has too. The rest opens or closes a reasoning block."""
        texts = [self.prompt, *filter(None, map(self._history, s.PLAIN_TURNS))]
        # Careless templates indent a role's header differently in each branch.
        words = commonprefix(
            [[unit for unit in self.units.split(text) if not unit.isspace()] for text in texts]
        )
        match = re.match(r"\s*".join(["", *map(re.escape, words)]), self.prompt)
        core = match[0] if match else ""
        return self.units.prefix(*(text for text in texts if text.startswith(core)))

    def written(self, message: Message) -> str | None:
        """The turn from the header to the stop token, or None if that does not show all of `message`."""
        text = self._history(message) or ""
        if text.startswith(self.header):
            text = text[len(self.header) :]
        elif loose := re.match(r"\s*".join(["", *map(re.escape, "".join(self.header.split())), ""]), text):
            text = text[loose.end() :]
        else:
            return None
        text, *after_stop = self._stop.split(text, maxsplit=1)
        if len(message.calls) == 1 and not after_stop:
            text += self._end_of_later_calls
        return text if _shows(text, message) else None

    @cached_property
    def _end_of_later_calls(self) -> str:
        """DeepSeek's own templates end the section, and the turn, only after a second call."""
        one, two = (
            (text or "").rpartition(str(s.NUMBER))[2]
            for text in (self._history(s.ONE_CALL), self.written(s.TWO_CALLS))
        )
        return two[len(one) :] if two.startswith(one) else ""

    def _history(self, message: Message) -> str | None:
        text = _after_question(self._render([self._as_dict(message)]) or "")
        return text if _shows(text, message) else None

    def _render(self, later: list[dict[str, Any]], first: Any = None, **more: Any) -> str | None:
        try:
            messages = [*filter(None, [first]), _USER, *later]
            return self.template.render(messages, s.TOOLS, **{"add_generation_prompt": False, **more})
        except LimitError:
            raise
        except Exception:  # A template refuses what it cannot write, in any way that it likes.
            return None

    def error_on_call(self) -> Exception | None:
        try:
            self.template.render([_USER, self._as_dict(s.ONE_CALL)], s.TOOLS, add_generation_prompt=False)
        except Exception as error:
            return error
        return None

    def _as_dict(self, message: Message) -> dict[str, Any]:
        fields: dict[str, Any] = {"role": "assistant", "content": message.content}
        conventions = self.conventions
        if message.calls and not message.content and conventions.null_content:
            fields["content"] = None
        if conventions.reasoning_key and (message.reasoning or conventions.needs_reasoning):
            fields[conventions.reasoning_key] = message.reasoning
        for index, (name, arguments) in enumerate(message.calls):
            id = f"functions.{name}:{index}" if self.ids_hold_names else s.IDS[index]
            given = json.dumps(arguments, ensure_ascii=False) if conventions.arguments_as_text else arguments
            call = {"id": id, "type": "function", "function": {"name": name, "arguments": given}}
            fields.setdefault("tool_calls", []).append(call)
        return fields

    def _find_conventions(self) -> None:
        """Tries each way to pass a message, and keeps the first under which the template shows it."""

        def keep_if_shown(message: Message, **changes: Any) -> bool:
            before, self.conventions = self.conventions, replace(self.conventions, **changes)
            text = self._history(message)
            # A template that prints a dict as Python does was most likely meant for JSON text.
            is_python = f"{{'{s.COUNT}': " in (text or "")
            self.prints_python |= is_python
            is_shown = text is not None and not is_python
            self.conventions = self.conventions if is_shown else before
            return is_shown

        thinking = [it._replace(reasoning=s.THOUGHT) for it in (s.PLAIN_ANSWER, s.ONE_CALL)]
        any(keep_if_shown(thinking[0], reasoning_key=key) for key in _REASONING_KEYS)
        if self._history(s.PLAIN_ANSWER) is None:
            keep_if_shown(s.PLAIN_ANSWER, needs_reasoning=True)
        for self.ids_hold_names in (False, True, False):
            if any(
                keep_if_shown(s.ONE_CALL, shows_calls=True, arguments_as_text=as_text, null_content=is_null)
                for is_null in (False, True)
                for as_text in (False, True)
            ):
                break
        if self.conventions.reasoning_key is None:
            any(keep_if_shown(thinking[1], reasoning_key=key) for key in _REASONING_KEYS)

        call = self._as_dict(s.ONE_CALL if self.conventions.shows_calls else s.PLAIN_ANSWER)
        result = {"role": "tool", "tool_call_id": s.IDS[0], "name": s.NAME, "content": s.RESULT}
        as_result, as_user = (self._render([call, {**result, "role": role}]) for role in ("tool", "user"))
        everything = self._as_dict(thinking[1]._replace(content=s.ANSWER))
        self.conventions = replace(
            self.conventions,
            shows_tools=s.OTHER_NAME in self.whole_prompt,
            shows_results=s.RESULT in (as_result or "") and as_result != as_user,
            has_room_for_all=self._render([everything]) is not None,
            has_system=s.WORD in (self._render([], first={"role": "system", "content": s.WORD}) or ""),
        )

    @cached_property
    def needs_short_ids(self) -> bool:
        """Whether the template refuses an id as long as OpenAI's."""
        message = self._as_dict(s.ONE_CALL)
        message["tool_calls"][0]["id"] = "call_" + "z" * 24
        return self._render([message]) is None

    @cached_property
    def thinking_switch(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """The options that switch thinking on, and those that switch it off."""
        on: dict[str, Any] = {}
        off: dict[str, Any] = {}
        for name, yes, no in _THINKING_SWITCHES:
            # A template that does not know a word such as "no_think" might only print it.
            if not isinstance(no, str) or no in self.template.text:
                if self.template.text and name not in self.template.text:
                    continue
                prompts = {self._render([], add_generation_prompt=True, **{name: it}) for it in (yes, no)}
                if len(prompts - {None}) == 2:
                    on[name], off[name] = yes, no
        return on, off


def _after_question(text: str) -> str:
    after = text.rpartition(s.QUESTION)[2] if s.QUESTION in text else ""
    if len(after) > _LONGEST_TURN:
        raise LimitError(f"the chat template writes over {_LONGEST_TURN:,} characters for one short turn")
    return after


def _shows(text: str, message: Message) -> bool:
    # A null may be left out, like an argument that is not given.
    keys = (key for call in message.calls for key, value in call.arguments.items() if value is not None)
    names = (call.name for call in message.calls)
    return bool(text) and all(word in text for word in (message.content, message.reasoning, *names, *keys))
