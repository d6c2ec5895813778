"""Random graphs of commands and events, on PoCL's queues in and out of order."""

import os

import pytest

from tests.opencl.support import EVENT_GRAPHS
from tests.support import xsched

FIRST_SEED, SEEDS = 0, 25
WAYS = {
    "default": {},
    "level-1": {"XSCHED_AUTO_XQUEUE_LEVEL": "1"},
    "in-slices": {"XSCHED_OPENCL_SLICE": "always"},
    "blocking": {"XSCHED_OPENCL_HOLD": "block"},
}


@pytest.mark.parametrize(("way", "has_rival"), [("default", False), *((way, True) for way in WAYS)])
def test_a_command_runs_once_it_is_free(server, start, compile_c, way, has_rival):
    if has_rival:
        start("opencl", "--priority", 1).tell("paced")
    command = ["--verbose", "--", compile_c(EVENT_GRAPHS), FIRST_SEED, SEEDS]
    result = xsched("run", *command, env=os.environ | WAYS[way])
    assert result.stdout.split() == [str(FIRST_SEED + n) for n in range(SEEDS)]
    assert result.stderr.count("xsched: scheduling opencl queue") >= SEEDS
