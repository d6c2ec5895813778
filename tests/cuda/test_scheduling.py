"""Priority, shares and suspension, judged by what the stand-in's device ran."""

import os

import pytest

from tests.cuda.support import KEY, timeline
from tests.support import XSCHED, wait_until, xsched

pytestmark = pytest.mark.parametrize("stream", ["legacy", "per-thread", "created"])
KERNELS = (100, 128, 500)  # of 2 ms


@pytest.fixture
def start(server, spawn, cutask, stream):
    def start(*options, seconds=300):
        command = [XSCHED, "run", "--platform=cuda", *options, "--", cutask, *KERNELS, seconds]
        return spawn(*command, env=os.environ | {"CUTASK_STREAM": stream})

    return start


@pytest.fixture
def ran(tmp_path):
    def ran(process=None):
        kernels = [item for item in timeline(tmp_path / "timeline") if item.name == "step_all"]
        return [item for item in kernels if not process or item.pid == process.pid]

    return ran


def test_an_urgent_program_has_the_device_to_itself(server, start, ran):
    batch = start()
    server.queue_of(batch, device=KEY, state="running")
    urgent = start("--priority=1", seconds=0)
    assert '"correct": true' in urgent.communicate()[0]
    mine = ran(urgent)
    # The first few ran beside what was in flight. Bare, the two would take turns, 90 times.
    assert len([item for item in ran(batch) if mine[10].start < item.start < mine[-1].start]) < 30
    wait_until(lambda: ran()[-1].pid == batch.pid, "the batch program to go on")


def test_shares(start, ran):
    major, minor = start("--utilization=75"), start("--utilization=25")
    wait_until(lambda: ran(major) and ran(minor))
    first = len(ran())
    wait_until(lambda: len(ran()) > first + 600)
    turns = [item.pid for item in ran()[first:]]
    assert 0.65 < turns.count(major.pid) / len(turns) < 0.85


def test_suspension(server, start, ran):
    program = start()
    server.queue_of(program, state="running")
    xsched("suspend", "--pid", program.pid)
    server.queue_of(program, state="suspended")
    other = start(seconds=0)  # which gives the first one 0.2 s to break out in
    assert '"correct": true' in other.communicate()[0]
    assert not [item for item in ran(program) if item.start > ran(other)[20].start]
    xsched("resume", "--pid", program.pid)
    wait_until(lambda: ran()[-1].pid == program.pid, "the program to go on")
