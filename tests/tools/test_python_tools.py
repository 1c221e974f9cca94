"""Tools as programs write them: partials, callable objects, methods and cached functions."""

from __future__ import annotations

import dataclasses
import functools
import json
import sqlite3
from typing import Literal

import pydantic
import pytest

import maskwright as mw

Unit = Literal["C", "F"]
SECRET = "example-token"


def forecast(token: str, city: str, unit: Unit = "C") -> sqlite3.Row:
    """The weather."""


def with_database(database: sqlite3.Connection, city: str, *, token: str, unit: Unit = "C"):
    """The weather."""


def with_keywords(city: str, unit: Unit = "C", **keywords: str):
    """The weather."""


@functools.cache
def cached(city: str, unit: Unit = "C"):
    """The weather."""


@dataclasses.dataclass
class Forecast:
    token: str = SECRET

    def __call__(self, city: str, unit: Unit = "C"):
        """The weather."""

    @functools.lru_cache  # noqa: B019
    def method(self, city: str, unit: Unit = "C"):
        """The weather."""

    __hash__ = object.__hash__


class Service(pydantic.BaseModel):
    """The weather."""

    def __call__(self, token: str, city: str, unit: Unit = "C"): ...


class Query(pydantic.BaseModel):
    """The weather."""

    token: str
    city: str
    unit: Unit = "C"


TOOLS = [
    ("forecast", functools.partial(forecast, SECRET)),
    ("forecast", functools.partial(forecast, token=SECRET)),
    ("forecast", functools.update_wrapper(functools.partial(forecast, SECRET), forecast)),
    ("forecast", functools.partial(functools.cache(forecast), SECRET)),
    ("forecast", functools.cache(functools.partial(forecast, token=SECRET))),
    ("with_database", functools.partial(functools.partial(with_database, None), token=SECRET)),
    ("with_keywords", functools.partial(with_keywords, token=SECRET)),
    ("cached", cached),
    ("Forecast", Forecast()),
    ("Forecast", functools.cache(Forecast())),
    ("method", Forecast().method),
    ("Service", functools.partial(Service(), SECRET)),
    ("Query", functools.partial(Query, token=SECRET)),
]


@pytest.mark.parametrize(("name", "tool"), TOOLS)
def test_the_model_writes_only_what_python_still_needs(name, tool):
    grammar = mw.Grammar.tools([tool], format="mistral", tool_choice="required")

    def accepts(**arguments) -> bool:
        return grammar.accepts(f"[TOOL_CALLS]{name}[ARGS]{json.dumps(arguments)}")

    tool(city="Oban", unit="F")
    assert accepts(city="Oban") and accepts(city="Oban", unit="F") and not grammar.warnings
    assert not (accepts() or accepts(city="Oban", unit="K") or accepts(city="Oban", token="x"))
    (shown,) = grammar._tools.chat_tools
    assert shown["function"]["description"] == "The weather."
    assert list(shown["function"]["parameters"]["properties"]) == ["city", "unit"]
    assert "token" not in json.dumps(shown)


def test_a_partial_may_have_a_name_and_a_description_of_its_own():
    oban = functools.partial(forecast, SECRET, "Oban")
    oban.__name__, oban.__doc__ = "oban", "The weather in Oban."
    shown = mw.Grammar.tools([oban, functools.partial(forecast, SECRET)], format="hermes")._tools.chat_tools
    named = [(tool["function"]["name"], tool["function"]["description"]) for tool in shown]
    assert named == [("oban", "The weather in Oban."), ("forecast", "The weather.")]


@pytest.mark.parametrize(
    ("tool", "message"),
    [
        (functools.partial(forecast, tokn=SECRET), "unexpected keyword argument 'tokn'"),
        (functools.partial(with_database, token=SECRET), "tool 'with_database'.*Connection"),
        (lambda city, /: None, "its parameters must be the schema of an object"),
        (dict.fromkeys, "tool"),
    ],
)
def test_a_callable_that_makes_no_tool_is_refused(tool, message):
    with pytest.raises(mw.GrammarError, match=message):
        mw.Grammar.tools([tool], format="hermes")
