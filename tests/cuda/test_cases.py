"""The habits of CUDA programs give the same results, errors and calls as they do bare."""

import os
import re

import pytest

from tests.cuda.support import HERE, assert_same_calls, build
from tests.support import XSCHED, run

NAMES = re.findall(r"CASE\((\w+)\),", (HERE / "cases.c").read_text())
SCHEDULED = [XSCHED, "run", "--platform=cuda", "--"]
ERRORS = {
    "refused_launches": [1, 1, 400, 201],
    "mistakes_in_capture": [906, 901, 901, 900, 901, 901, 900, 901, 901],
}


def compare(server, tmp_path, program, name):
    bare, scheduled = (
        run(*prefix, program, name, env=os.environ | {"STAND_IN_CALLS": str(tmp_path / log)})
        for prefix, log in (([], "bare"), (SCHEDULED, "scheduled"))
    )
    assert (scheduled.stdout, scheduled.stderr) == (bare.stdout, "")
    assert list(map(int, re.findall(r": (\d+)\n", bare.stdout))) == ERRORS.get(name, [])
    assert "cuEventRecord\n" in (tmp_path / "scheduled").read_text()
    assert server.request("names")["queues"]
    if name != "passing_threads":  # whose calls have no one order
        assert_same_calls(tmp_path / "bare", tmp_path / "scheduled")


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.long
def test_alone(server, cases, tmp_path, name):
    compare(server, tmp_path, cases, name)


def test_a_program_built_for_per_thread_streams(server, tmp_path):
    program = build(HERE / "cases.c", tmp_path, "-DCUDA_API_PER_THREAD_DEFAULT_STREAM")
    compare(server, tmp_path, program, "default_stream")
    assert "cuLaunchKernel_ptsz" in (tmp_path / "scheduled").read_text()


def test_beside_an_urgent_program(server, spawn, cases, cutask):
    urgent = spawn(*SCHEDULED[:-1], "--priority=1", "--", cutask, 20, 64, 100, 300, "p")
    assert urgent.stdout.readline() == "ready\n"
    for name in NAMES:
        assert run(*SCHEDULED, cases, name, timeout=60).stdout.endswith("right\n")
    assert urgent.poll() is None
