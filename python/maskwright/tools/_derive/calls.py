"""Finds the delimiters of a turn's calls, by comparing a turn of one call with a turn of two."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

from maskwright.tools._derive import sentinels as s
from maskwright.tools._derive.parameters import Delimited, find_parameters
from maskwright.tools._derive.reasoning import Block
from maskwright.tools._derive.sentinels import Message
from maskwright.tools._derive.turns import Misfit, Turns
from maskwright.tools._derive.units import ARGUMENTS_SLOT, ID_SLOT, INDEX_SLOT, NAME_SLOT
from maskwright.tools._format.format import Parameters

_JSON_ARGUMENTS = re.compile(rf'\{{\s*"{s.COUNT}"\s*:\s*{s.NUMBER}\s*\}}')
_JSON_OR_PYTHON = Parameters(
    before_key='"', before_value='": ', after_value="", separator=", ", values="python", quoted_strings=True
)


@dataclass
class CallFrame:
    """`section_begin CALL (separator CALL)* section_end`, where a call is `begin NAME header ARGUMENTS end`.

    The texts hold slots. `section_begin` may start with padding, and `section_end` may end with it.
    """

    section_begin: str
    begin: str
    header: str
    end: str
    separator: str | None
    section_end: str
    delimited: Delimited | None
    #: The text before content that calls follow, and the text from there to the first `begin`.
    preamble: tuple[str, str] | None


def find_calls(turns: Turns, block: Block) -> CallFrame:
    units = turns.units

    def reply(message: Message) -> str:
        return block.reply(turns.written(message) or "")

    def from_name(arguments: dict[str, Any]) -> str:
        return reply(s.calling(arguments)).partition(s.NAME)[2]

    one, two = reply(s.ONE_CALL), reply(s.TWO_CALLS)
    if not one:
        raise Misfit("its calls lie after a stop token, or do not follow its generation prompt")
    if one.index(s.COUNT) < one.index(s.NAME):
        raise Misfit(f"it writes a call's arguments before its name: {one!r}")
    delimited = None if _JSON_ARGUMENTS.search(one) else find_parameters(from_name, units)
    arguments = re.compile(re.escape(delimited.example)) if delimited else _JSON_ARGUMENTS

    def with_slots(text: str) -> str:
        text = re.sub("|".join(s.IDS), ID_SLOT, arguments.sub(ARGUMENTS_SLOT, text))
        return re.sub(f"{s.NAME}|{s.OTHER_NAME}", NAME_SLOT, text)

    # A number that a second call adds is an index.
    numbers = [{unit for unit in units.split(with_slots(text)) if unit.isdigit()} for text in (one, two)]
    indexes = {"0", "1", "2"} if numbers[1] - numbers[0] else set()

    def skeleton(text: str) -> str:
        return "".join(INDEX_SLOT if unit in indexes else unit for unit in units.split(with_slots(text)))

    opener, _, rest = skeleton(one).partition(NAME_SLOT)
    header, _, closer = rest.partition(ARGUMENTS_SLOT)
    between = skeleton(two.partition(s.OTHER_NAME)[0]).partition(ARGUMENTS_SLOT)[2]
    separator: str | None
    if two and skeleton(two) == f"{opener}{NAME_SLOT}{header}{ARGUMENTS_SLOT}{between}{NAME_SLOT}{rest}":
        end, separator, begin = next(units.splits(opener, between, closer.rstrip()))
    else:
        end, separator, begin = closer.rstrip(), None, opener.lstrip("\n")

    if delimited is None and turns.prints_python:
        # The model has learned JSON or Python, as its trainer passed text or a dict.
        delimited, header, end = Delimited(_JSON_OR_PYTHON, ""), header + "{", "}" + end

    before, found, after = reply(s.ONE_CALL._replace(content=s.ANSWER)).partition(s.ANSWER)
    middle = skeleton(after).partition(NAME_SLOT)[0]
    has_preamble = found and s.NAME not in before and middle.endswith(begin)
    return CallFrame(
        section_begin=opener.removesuffix(begin),
        begin=begin,
        header=header,
        end=end,
        separator=separator,
        section_end=closer[len(end) :],
        delimited=delimited,
        preamble=(before, middle.removesuffix(begin)) if has_preamble else None,
    )
