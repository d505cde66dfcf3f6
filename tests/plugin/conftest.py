"""Tests of the PJRT plugin as JAX's default back end, on the first GPU or else the host device.

JAX reads its platforms once, so these need a process apart from tests/python.
"""

import os
import pathlib
import subprocess
import sys
import textwrap

import pytest

os.environ["JAX_PLATFORMS"] = "thunkrt,cpu"
sys.path.insert(0, str(pathlib.Path(__file__).resolve().parents[2] / "benchmarks"))


@pytest.fixture
def gpu():
    import thunkrt

    if thunkrt.devices()[0].id == "host":
        pytest.skip("there is no GPU")


@pytest.fixture
def script():
    """Runs Python code in a new process, with these variables changed, and gives what it printed."""

    def run(code, status=0, **variables):
        done = subprocess.run(
            [sys.executable, "-c", textwrap.dedent(code)],
            env=os.environ | variables,
            capture_output=True,
            text=True,
            timeout=200,
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    return run
