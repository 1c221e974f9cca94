"""Runs the tool-calling examples on a real model."""

import json
import runpy
from pathlib import Path

EXAMPLES = Path(__file__).parents[1] / "examples"


def test_agent_loop(capsys):
    names = runpy.run_path(str(EXAMPLES / "agent_loop.py"))
    call, result, *answer = capsys.readouterr().out.splitlines()
    assert (call, result) == ('get_weather{"city": "Paris"}  [tool_calls]', "  -> sun, 21 C")
    assert names["stream"].message()["content"] in "\n".join(answer)


def test_force_tool(capsys):
    runpy.run_path(str(EXAMPLES / "force_tool.py"))
    timer, music = capsys.readouterr().out.split("Play something by Nina Simone. -> play_music ")
    assert json.loads(timer.partition("-> set_timer ")[2]) == {"minutes": 20}
    assert "Simone" in json.loads(music)["artist"]
