"""The yardstick's cases of legal usage that an interposed library easily breaks."""

import os
import shlex
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import ROOT, run, xsched

SETTINGS = {
    "default": [],
    "level-1": ["XSCHED_AUTO_XQUEUE_LEVEL=1"],
    "level-3": ["XSCHED_AUTO_XQUEUE_LEVEL=3"],
    "always-sliced": ["XSCHED_OPENCL_SLICE=always"],
}


@pytest.mark.parametrize(
    ("setting", "preempted"),
    [("default", False), ("always-sliced", False), *((name, True) for name in SETTINGS)],
)
def test_every_case_passes(server, start, compile_c, setting, preempted):
    habits = compile_c(ROOT / "benchmarks/yardstick/habits.c")
    names = run(habits, "--list").stdout.split()
    assert len(names) == 21
    if preempted:
        rival = start("opencl", "--priority", 1)
        rival.tell("paced")
    variables = shlex.split(xsched("env", "--platform", "opencl", "--verbose").stdout)
    environment = os.environ | dict(item.split("=", 1) for item in variables + SETTINGS[setting])

    def check(name):
        assert "xsched: scheduling opencl queue" in run(habits, name, env=environment).stderr

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(check, names))
    if preempted:
        rival.rest()
