"""Tools through every API, streamed or not, under each `tool_choice` and in each kind of format."""

import json

import families
import pytest
from apis import APIS

WEATHER = {"type": "object", "properties": {"city": {"enum": ["Oslo"]}}, "required": ["city"]}
NOTE = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}
TOOLS = {"weather": WEATHER, "note": NOTE}

pytestmark = [
    pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"]),
    pytest.mark.parametrize("api", APIS),
    pytest.mark.parametrize("family", [families.harmony, families.json_calls, families.xml_calls]),
]


@pytest.mark.parametrize("choice", ["auto", "required", "weather"])
def test_a_bad_argument_is_masked_and_a_good_one_reads_back(family, api, stream, choice):
    server, turn = family()
    good = api(server, turn("Hm.", "weather", city="Oslo"), TOOLS, choice, stream)
    assert server.engine.masked is None and not good.is_cut
    assert (good.reasoning, good.content, good.values()) == ("Hm.", "", [("weather", {"city": "Oslo"})])

    script = turn("Hm.", "weather", city="Atlantis")
    bad = api(server, script, TOOLS, choice, stream, max_tokens=len(server.encode(script)))
    start = script.index("Atlantis")
    assert start < len(server.engine.masked) <= start + len("Atlantis")
    assert all(json.loads(arguments) == {"city": "Oslo"} for _, arguments in bad.calls)


def test_a_choice_rules_other_calls_out(family, api, stream):
    server, turn = family()
    for choice in ("weather", "none"):
        reply = api(server, script := turn("Hm.", "note", text="Hi"), TOOLS, choice, stream, max_tokens=30)
        assert len(server.engine.masked) <= script.index("note") + len("note")
        assert "note" not in dict(reply.calls)


@pytest.mark.parametrize("choice", ["auto", "note"])
def test_a_call_that_was_cut_is_reported_as_cut(family, api, stream, choice):
    server, turn = family()
    script = turn("Hm.", "note", text="la " * 40 + "END of it")
    for limit in ({"max_tokens": 50}, {"stop": ["END"]}):
        reply = api(server, script, TOOLS, choice, stream, **limit)
        assert reply.is_cut and not reply.calls and server.engine.masked is None
    assert not api(server, script, TOOLS, choice, stream, stop=["never"]).is_cut
