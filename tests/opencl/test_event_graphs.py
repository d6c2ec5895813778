"""Random graphs of commands and events, on PoCL's queues in and out of order."""

import os

import pytest

from tests.opencl.support import EVENT_GRAPHS
from tests.support import xsched

FIRST_SEED, SEEDS = 0, 25


@pytest.mark.parametrize(
    ("hold", "level", "has_rival"),
    [("gate", 3, False), ("gate", 3, True), ("gate", 1, True), ("block", 1, True)],
)
def test_a_command_runs_once_it_is_free(server, start, compile_c, hold, level, has_rival):
    if has_rival:
        start("opencl", "--priority", 1).tell("paced")
    command = ["--verbose", f"--level={level}", "--", compile_c(EVENT_GRAPHS), FIRST_SEED, SEEDS]
    result = xsched("run", *command, env=os.environ | {"XSCHED_OPENCL_HOLD": hold})
    assert result.stdout.split() == [str(FIRST_SEED + n) for n in range(SEEDS)]
    assert result.stderr.count("xsched: scheduling opencl queue") >= SEEDS
