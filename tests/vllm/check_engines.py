"""Engines on other machines: they get our settings, and serve no request under other masks."""

import os
import subprocess
import sys

import pytest
from scripted_server import Server, make_config
from vllm.ray.ray_env import get_env_vars_to_copy
from vllm.sampling_params import SamplingParams, StructuredOutputsParams
from vllm.v1.request import Request
from vllm.v1.serial_utils import MsgpackDecoder
from vllm.v1.structured_output import StructuredOutputManager

from support.vllm_server import MODEL

STOCK_ENGINE = f"""
import sys
from vllm.engine.arg_utils import EngineArgs
from vllm.platforms import current_platform
from vllm.sampling_params import SamplingParams
from vllm.v1.request import Request
from vllm.v1.serial_utils import MsgpackDecoder
from vllm.v1.structured_output import StructuredOutputManager

type(current_platform).check_and_update_config = lambda *_: None
manager = StructuredOutputManager(EngineArgs({MODEL!r}, dtype="float32").create_engine_config())
manager.grammar_init(Request("id", [5], MsgpackDecoder(SamplingParams).decode(sys.stdin.buffer.read()), None))
"""


@pytest.fixture(scope="module")
def server():
    server = Server(make_config())
    assert server.chat("a", structured_outputs={"regex": "7"}).message.content == "7"
    return server


def test_ray_copies_our_variables_and_still_the_users(monkeypatch):
    variables = {
        "MASKWRIGHT_OPTIONS": "{}",
        "OWN_SETTING": "1",
        "VLLM_RAY_EXTRA_ENV_VAR_PREFIXES_TO_COPY": "OWN_",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    make_config()
    assert {"MASKWRIGHT_VLLM", *variables} <= get_env_vars_to_copy()


def test_an_engine_without_the_plug_in_fails_the_request(server):
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "MASKWRIGHT_VLLM": "0"}
    sent = server.engine.sent
    run = subprocess.run([sys.executable, "-c", STOCK_ENGINE], input=sent, env=variables, capture_output=True)
    assert run.returncode and b"Unsupported structured output backend: maskwright" in run.stderr


def test_an_engine_with_other_options_fails_the_request(server, monkeypatch):
    monkeypatch.setenv("MASKWRIGHT_OPTIONS", '{"whitespace": "compact"}')
    request = Request("id", [5], MsgpackDecoder(SamplingParams).decode(server.engine.sent), None)
    with pytest.raises(ValueError, match="same version and MASKWRIGHT_OPTIONS"):
        StructuredOutputManager(make_config()).grammar_init(request)


def test_a_callers_parameters_can_be_used_again(server):
    params = SamplingParams(structured_outputs=StructuredOutputsParams(regex="7"), skip_clone=True)
    prompt = {"type": "token", "prompt_token_ids": [5]}
    first, second = (
        server.engine.input_processor.process_inputs(id, prompt, params, ("generate",)) for id in "ab"
    )
    assert first.sampling_params.structured_outputs == second.sampling_params.structured_outputs
