"""vLLM's real classes under a version number that the adapter does not know."""

import os
import subprocess
import sys

PROGRAM = """
import vllm
vllm.__version__ = "0.99.0"
from scripted_server import Server, make_config

server = Server(make_config(3))
print(server.chat("abc", structured_outputs={"regex": "7{3}"}).message.content)
"""


def test_masks_are_served_through_the_plain_interface():
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    run = subprocess.run([sys.executable, "-c", PROGRAM], env=variables, capture_output=True, text=True)
    assert "777" in run.stdout.splitlines(), run.stderr
    assert "serving without one call a step: vLLM 0.99.0" in run.stdout + run.stderr
