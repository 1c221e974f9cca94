"""The words that stand for a turn's contents, so that all else in a render is the format."""

from __future__ import annotations

from typing import Any, NamedTuple

# Plain lower-case words pass through every filter of a template unchanged, and occur in none.
# They are in alphabetical order, for the templates that sort keys.
QUESTION, ANSWER, THOUGHT, RESULT, WORD = "zqask", "zqanswer", "zqthought", "zqresult", "zqword"
NAME, OTHER_NAME = "zqfirst", "zqsecond"
NUMBER, OTHER_NUMBER = 70013, 70027
IDS = ("zqid00zqa", "zqid00zqb")  # Mistral's templates demand nine letters and digits.

INNER_KEY = "zqinner"
_TEXT = {"type": "string", "description": "Text."}
_COUNT = {"type": "integer", "description": "A count."}
_INNER = {
    INNER_KEY: _COUNT,
    "zqother": _TEXT,
    "zqpaths": {"type": "array", "description": "Some.", "items": _TEXT},
}

#: A key for each kind of value. Some templates look a value's type up in its tool's schema.
PROPERTIES: dict[str, dict[str, Any]] = {
    "zqcount": _COUNT,
    "zqdepth": _COUNT,
    "zqflag": {"type": "boolean", "description": "A flag."},
    "zqgap": _COUNT,
    "zqlist": {"type": "array", "description": "Counts.", "items": _COUNT},
    "zqmap": {
        "type": "object",
        "description": "A map.",
        "properties": _INNER,
        "required": [INNER_KEY],
        "additionalProperties": _TEXT,
    },
    "zqnames": {"type": "array", "description": "Texts.", "items": _TEXT},
    "zqratio": {"type": "number", "description": "A ratio."},
    "zqtext": _TEXT,
}
COUNT, DEPTH, FLAG, GAP, LIST, MAP, NAMES, RATIO, TEXT = PROPERTIES


def _tools(properties: dict[str, Any]) -> list[dict[str, Any]]:
    parameters = {"type": "object", "properties": properties, "required": []}
    functions = (
        {"name": name, "description": "A tool.", "parameters": parameters} for name in (NAME, OTHER_NAME)
    )
    return [{"type": "function", "function": function} for function in functions]


TOOLS = _tools(PROPERTIES)
#: For the proof's grammar only, since some templates fail on the type null.
NULLABLE_TOOLS = _tools({**PROPERTIES, GAP: {"type": "null"}})


class Call(NamedTuple):
    name: str
    arguments: dict[str, Any]


class Message(NamedTuple):
    """What an assistant says in one turn."""

    calls: tuple[Call, ...] = ()
    content: str = ""
    reasoning: str = ""


def calling(arguments: dict[str, Any]) -> Message:
    return Message((Call(NAME, arguments),))


ONE_CALL = calling({COUNT: NUMBER})
TWO_CALLS = Message((*ONE_CALL.calls, Call(OTHER_NAME, {COUNT: NUMBER})))
PLAIN_ANSWER = Message(content=ANSWER)
#: A call and an answer, each without reasoning and with it.
PLAIN_TURNS = [it._replace(reasoning=thought) for it in (ONE_CALL, PLAIN_ANSWER) for thought in ("", THOUGHT)]
EVERY_TYPE = calling(
    {
        COUNT: -3,
        FLAG: False,
        LIST: [1, 2],
        MAP: {INNER_KEY: 4, "zqother": "five", "zqpaths": ["six"]},
        NAMES: ["seven", "eight nine"],
        RATIO: 2.5,
        TEXT: "ten",
    }
)
