"""Other projects' bindings, unmodified, on the stand-in."""

import os
import re
import sys

import pytest

from tests.cuda.support import HERE, KEY, assert_same_calls, timeline
from tests.support import XSCHED, run

SCHEDULED = [XSCHED, "run", "--platform=cuda"]
SETTINGS = {"DEV": "CUDA:PTX", "CACHELEVEL": "0", "PYTHONHASHSEED": "0"}

pytestmark = pytest.mark.long


@pytest.mark.parametrize(
    "name", ["bindings", "tinygrad", pytest.param("numba", marks=pytest.mark.clients)]
)
def test_it_waits_for_an_urgent_program_and_makes_the_same_calls(
    server, spawn, cutask, tmp_path, name
):
    def environment(log):
        return os.environ | SETTINGS | {"STAND_IN_CALLS": str(tmp_path / log)}

    command = [sys.executable, HERE / f"{name}_program.py"]
    bare = run(*command, env=environment("bare"))
    urgent = spawn(*SCHEDULED, "--priority=1", "--", cutask, 1_000_000, 128, 2000, 0)
    server.queue_of(urgent, state="running")
    client = spawn(*SCHEDULED, "--", *command, env=environment("scheduled"))
    server.queue_of(client, device=KEY, state="waiting", commands_completed=0)
    ran = {item.name for item in timeline(tmp_path / "timeline") if item.pid == client.pid}
    assert ran <= {"copy"}  # numba begins with a synchronous one
    urgent.kill()
    assert (client.communicate()[0], client.returncode) == (bare.stdout, 0)
    assert_same_calls(tmp_path / "bare", tmp_path / "scheduled")
    uncaptured = re.sub(r"(?s) cuStreamBeginC.*? cuStreamEndC", "", (tmp_path / "bare").read_text())
    launches = re.findall(r"(?m)^\S+ cu\w*(Launch|Async)", uncaptured)
    assert 0 < (tmp_path / "scheduled").read_text().count(" cuEventRecord\n") <= len(launches) > 10
