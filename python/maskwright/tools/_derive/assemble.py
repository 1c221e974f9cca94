"""Puts what was found in a template together as a `Format`."""

from __future__ import annotations

import re
from typing import Any

from maskwright.tools._derive import sentinels as s
from maskwright.tools._derive.calls import CallFrame
from maskwright.tools._derive.reasoning import Block
from maskwright.tools._derive.turns import Misfit, Turns
from maskwright.tools._derive.units import ID_SLOT, INDEX_SLOT, NAME_SLOT, SLOTS, TAG, Units
from maskwright.tools._format.format import Format, Piece, Slot

_SLOTS = {NAME_SLOT: Slot.NAME, ID_SLOT: Slot.ID, INDEX_SLOT: Slot.INDEX}
# An id that follows the name, as a JSON member or after a tag of its own. The server makes ids up,
# so a model may not have been trained to write one.
_DETACHABLE_IDS = (
    rf'(,\s*"\w+":\s*"){ID_SLOT}(")',
    rf"({TAG}){ID_SLOT}()(?={TAG})",
)


def assemble(turns: Turns, block: Block, calls: CallFrame) -> Format:
    units = turns.units
    before_answer, _, after_answer = block.reply(turns.written(s.PLAIN_ANSWER) or "").partition(s.ANSWER)
    # A space is padding only where it comes before a bare answer too. Elsewhere it is a delimiter.
    padding = "\n " if before_answer.isspace() and " " in before_answer else "\n"
    section_begin, section_end = calls.section_begin.lstrip(padding), calls.section_end.rstrip()
    begin = calls.begin if section_begin else calls.begin.lstrip(padding)
    answer = (before_answer.lstrip(padding), after_answer.strip())
    lead, after_think = _margins(turns, block)
    tail = after_answer.removesuffix(after_answer.lstrip(padding))
    preamble = calls.preamble and (calls.preamble[0].lstrip(padding), calls.preamble[1].lstrip(padding))
    if preamble and not answer[0] and preamble == ("", section_begin):
        preamble = None
    replies = (block.reply(turns.written(message) or "") for message in s.PLAIN_TURNS)
    gaps = [len(text) - len(text.lstrip(padding)) for text in (*replies, calls.separator or "", tail)]

    # Free text ends at the first marker, so all that may follow it must start with one.
    followers = [answer[1], preamble[1] + begin if preamble else ""]
    fields: dict[str, Any] = {}
    if (
        not answer[0]
        and re.match(r"[\[{]|$", opener := section_begin + begin)
        and not _starts_with_tag(opener, units)
    ):
        fields["unmarked"] = _unmarked(opener, calls.header)
    elif not answer[0]:
        followers.append(section_begin or begin)
    if not section_begin and (bare := _bare_call(begin, calls.end)):
        fields["bare_call"] = bare
        followers.append(bare[0])

    header, end = calls.header, calls.end
    for pattern in _DETACHABLE_IDS:
        if ID_SLOT not in section_begin + begin and (match := re.search(pattern, header + end)):
            fields["optional_id"] = match.groups()
            header, end = (re.sub(pattern, ID_SLOT, text) for text in (header, end))
            break
    before_name = after_name = ""
    if begin.endswith("functions.") and header.startswith(f":{INDEX_SLOT}"):
        # This is the call's id, which the result of the call is matched by.
        before_name, after_name, fields["call_ids"] = "functions.", header[:2], "written"
    elif turns.needs_short_ids:
        fields["call_ids"] = "short"

    samples = (*s.PLAIN_TURNS, s.TWO_CALLS, s.EVERY_TYPE, s.ONE_CALL._replace(content=s.ANSWER))
    written = " ".join(turns.written(message) or "" for message in samples)
    special = [unit for unit in units.split(written) if unit in units.special]
    markers = [*(_trigger(text, units) for text in followers if text), *special]
    empty = turns.written(s.PLAIN_ANSWER) or ""
    is_lone_end = block.think is not None and block.state == "optional" and empty.startswith(block.think[1])
    return Format(
        markers=tuple(dict.fromkeys(markers)),
        section_begin=_piece(section_begin),
        call_begin=_piece(begin.removesuffix(before_name)),
        before_name=before_name,
        after_name=_piece(after_name),
        before_arguments=_piece(header[len(after_name) :]),
        call_end=_piece(end),
        separator=None if calls.separator is None else _piece(calls.separator),
        section_end=_piece(section_end),
        parameters=calls.delimited.parameters if calls.delimited else None,
        think=block.think,
        empty_think=block.think[1] if block.think and is_lone_end else "",
        reasoning=block.state,
        after_think=after_think,
        answer=(answer[0] or lead, tail + answer[1]),
        preamble=preamble,
        padding=padding,
        longest_padding=max(2, *gaps),
        **fields,
    )


def _margins(turns: Turns, block: Block) -> tuple[str, str | None]:
    """The whitespace that a model writes before an answer: at once, and after reasoning if that is shown."""
    plain, reasoned = (
        turns.written(s.PLAIN_ANSWER._replace(reasoning=thought)) or "" for thought in ("", s.THOUGHT)
    )
    after_think = block.reply(reasoned).partition(s.ANSWER)[0] if reasoned and block.think else None
    after_think = "" if after_think and after_think.strip() else after_think
    if block.state == "open":  # An answer comes at once only if someone else has closed the block.
        return "\n\n" if after_think is None else after_think, after_think
    lead = plain.removeprefix(turns.prompt[len(turns.header) :]).partition(s.ANSWER)[0]
    return "" if lead.strip() else lead, after_think


def _piece(text: str) -> Piece:
    parts = [_SLOTS.get(part, part) for part in re.split(f"([{SLOTS}])", text) if part]
    return tuple(parts) if any(isinstance(part, Slot) for part in parts) else text


def _starts_with_tag(text: str, units: Units) -> bool:
    return any(map(units.is_tag, units.split(text)[:1]))


def _trigger(text: str, units: Units) -> str:
    """The start of `text` that free text must avoid: its first tag, or else its first line."""
    if _starts_with_tag(text, units):
        return units.split(text)[0]
    trigger = re.split(f"[\n{SLOTS}]", text.strip())[0]
    if len(trigger) < 3:
        raise Misfit(f"only {text!r} tells a call from text")
    return trigger


def _unmarked(opener: str, header: str) -> str:
    """The regex for the start of calls that open with a mere bracket, as many an answer does."""
    has_word = re.search(r"\w", opener) is not None
    text = opener if has_word else opener + NAME_SLOT + header.partition("\n")[0][:3]
    words = (r"[\w.:-]{1,128}" if unit in SLOTS else re.escape(unit) for unit in re.findall(r"\w+|\S", text))
    return r"[ \n]{0,8}".join(words)


def _bare_call(begin: str, end: str) -> tuple[str, str] | None:
    """The inner tags, where a call is one element inside another. Models forget the outer one."""
    opening, closing = (
        re.fullmatch(rf"(?:{TAG})\s*(<\w[^<>]*)", begin),
        re.fullmatch(rf"(\s*</\w+>)\s*(?:{TAG})", end),
    )
    return (opening[1], closing[1]) if opening and closing else None
