"""Runs a script with Ray on this machine, where Ray can reach nothing else.

`ray.init()` asks cloud metadata addresses which cloud it is in, even with usage statistics off, unless it
finds `~/ray_bootstrap_config.yaml`. So the script gets a home folder with that file, and a network with only
loopback. Before changing `VERSION`, read `get_cluster_config_to_report` in `ray/_common/usage/usage_lib.py`.
"""

import contextlib
import importlib.metadata
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

VERSION = "2.61.0"
_ISOLATED = ["unshare", "-n", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
_START = """
import runpy, sys, ray
ray.init(
    include_dashboard=False, _node_ip_address="127.0.0.1", address="local", num_cpus=4, num_gpus=0,
    object_store_memory=300_000_000, _temp_dir=sys.argv[1],
)
sys.argv = sys.argv[2:]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def why_not() -> str | None:
    """Why Ray must not be started here, if it must not."""
    if importlib.metadata.version("ray") != VERSION:
        return f"only Ray {VERSION} is known to stay on this machine"
    if not shutil.which("unshare") or subprocess.run([*_ISOLATED, "true"], capture_output=True).returncode:
        return "no network namespace can be made"
    return None


def run_with_ray(script: Path, *arguments: str, timeout: float = 900) -> None:
    if reason := why_not():
        raise RuntimeError(reason)
    from huggingface_hub.constants import HF_HOME

    # Not under pytest's folder, whose path is too long for a socket's.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("max_workers: 0\n")
        environment = {name: it for name, it in os.environ.items() if not name.lower().endswith("_proxy")} | {
            "HOME": home,
            "HF_HOME": HF_HOME,
            "HF_HUB_OFFLINE": "1",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_worker_niceness": "0",
        }
        command = [*_ISOLATED, sys.executable, "-c", _START, home, str(script), *arguments]
        child = subprocess.Popen(command, env=environment, start_new_session=True)
        try:
            if child.wait(timeout):
                raise RuntimeError(f"{script} failed")
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
