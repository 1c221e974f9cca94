"""Finds a template's reasoning block, and how the generation prompt leaves it."""

from __future__ import annotations

import re
from dataclasses import dataclass

from maskwright.tools._derive import sentinels as s
from maskwright.tools._derive.sentinels import Message
from maskwright.tools._derive.turns import Turns
from maskwright.tools._derive.units import TAG
from maskwright.tools._format.format import Reasoning

Think = tuple[str, str]

_FIRST_CONTENT = re.compile("|".join([s.ANSWER, s.NAME, s.IDS[0]]))
_SOUNDS_LIKE_REASONING = re.compile("think|thought|reason", re.IGNORECASE)


@dataclass(frozen=True)
class Block:
    """A reasoning block: its markers, if there is one, and its state when the model starts."""

    think: Think | None = None
    state: Reasoning = "off"

    def reply(self, turn: str) -> str:
        """`turn` without its reasoning block, be that full, empty or a lone marker.

        Some templates write content that comes before calls as reasoning.
        """
        if self.think is None:
            return turn
        begin, end = map(re.escape, self.think)
        block = re.match(
            rf"(?:.*{s.THOUGHT}.*?|\s*(?:{begin}\s*(?:{s.ANSWER}\s*)?)?){end}|\s*{begin}", turn, re.DOTALL
        )
        return turn[block.end() :] if block else turn


def find_block(turns: Turns, hint: Think | None) -> Block:
    """`hint` is what a tokenizer's `response_template` gives as the markers."""
    prompt, on = turns.prompt.rstrip(), turns.thinking_switch[0]
    think = shown = _shown_markers(turns)
    if think is None and on:
        think = _shown_markers(Turns(turns.template.with_options(on), turns.units))
    is_switched_off = think is not None and shown is None
    think = think or hint or _named_markers(turns)
    if think is None:
        return Block()
    if prompt.endswith(think[0]):
        return Block(think, "open")
    # A role's header may end as reasoning does, so history counts for more than the prompt's end.
    if shown and turns.header == turns.prompt:
        return Block(think, "optional")
    return Block(think, "off" if is_switched_off or prompt.endswith(think[1]) else "optional")


def _shown_markers(turns: Turns) -> Think | None:
    """The markers around the reasoning of an earlier message."""
    units, lead, ends = turns.units, None, []
    for message in (s.PLAIN_ANSWER, s.ONE_CALL):
        before, found, after = (turns.written(message._replace(reasoning=s.THOUGHT)) or "").partition(
            s.THOUGHT
        )
        if not found or _FIRST_CONTENT.search(before):
            continue
        lead, middle, plain = before, _before_content(after), _opening(turns, message)
        # What the turn has only when it reasons. Many templates write an empty block otherwise.
        if end := middle.removesuffix(units.suffix(middle, plain)).strip():
            break
        ends.append(middle.strip())
    else:
        end = units.prefix(*ends).strip() if len(ends) == 2 else "".join(units.split("".join(ends))[:1])
    if lead is None or not end:
        return None
    opened = turns.prompt[len(turns.header) :].partition(end)[0]
    begin = lead.lstrip("\n").rstrip() or opened.strip() or _last_tag(turns, end)
    return (begin, end) if begin else None


def _opening(turns: Turns, message: Message) -> str:
    return _before_content(turns.written(message) or "")


def _before_content(text: str) -> str:
    return _FIRST_CONTENT.split(text, maxsplit=1)[0]


def _last_tag(turns: Turns, end: str) -> str:
    """What opens reasoning, where the header ends with it: a tag, or a word of `end` between two."""
    last = turns.units.split(turns.header.rstrip())[-3:]
    is_element = len(last) == 3 and last[1].isalpha() and last[1] in turns.units.split(end)
    return "".join(last if is_element else last[-1:])


def _named_markers(turns: Turns) -> Think | None:
    """For a template that drops reasoning from history: a pair of tags that it knows of."""
    source = turns.template.text
    prompts = [turns.prompt, *map(turns.prompt_with, turns.thinking_switch)]
    header = turns.units.prefix(turns.header, *prompts)
    extras = "".join(prompt[len(header) :] for prompt in prompts)
    tags = [*re.findall(TAG, extras + source), *sorted(turns.units.special)]
    for tag in dict.fromkeys(tags):
        begin = tag[0] + tag[1:].removeprefix("/")
        end = f"{begin[0]}/{begin[1:]}"
        is_likely = begin in extras or end in extras or _SOUNDS_LIKE_REASONING.search(tag)
        if is_likely and (end in tags or turns.units.vocabulary._find(end) is not None):
            return begin, end
    return None
