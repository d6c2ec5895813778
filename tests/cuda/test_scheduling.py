"""Priority, shares and suspension, judged by what the stand-in's device ran."""

import os

import pytest

from tests.cuda.support import KEY, Bystander, timeline
from tests.support import XSCHED, wait_until, xsched
from xsched import XQueue

pytestmark = pytest.mark.parametrize("stream", ["legacy", "per-thread", "created"])
KERNELS = (100, 128, 500)  # of 2 ms
LONG_KERNELS = (100, 128, 2000)


@pytest.fixture
def start(server, spawn, cutask, stream):
    def start(*options, seconds=300, kernels=KERNELS, **variables):
        command = [XSCHED, "run", "--platform=cuda", *options, "--", cutask, *kernels, seconds]
        return spawn(*command, env=os.environ | variables | {"CUTASK_STREAM": stream})

    return start


@pytest.fixture
def ran(tmp_path):
    def ran(process=None):
        kernels = [item for item in timeline(tmp_path / "timeline") if item.name == "step_all"]
        return [item for item in kernels if not process or item.pid == process.pid]

    return ran


def test_an_urgent_program_has_the_device_to_itself(server, start, ran):
    with XQueue(Bystander(), priority=1):  # or else the batch program, being alone, runs far ahead
        batch = start()
        server.queue_of(batch, device=KEY, state="running")
        urgent = start("--priority=1", seconds=0)
        assert '"correct": true' in urgent.communicate()[0]
    mine = ran(urgent)
    # The first few ran beside what was in flight. Bare, the two would take turns, 90 times.
    assert len([item for item in ran(batch) if mine[10].start < item.start < mine[-1].start]) < 30
    wait_until(lambda: ran()[-1].pid == batch.pid, "the batch program to go on")


@pytest.mark.long
def test_shares(start, ran):
    major, minor = (start(f"--utilization={share}", kernels=LONG_KERNELS) for share in (75, 25))
    wait_until(lambda: ran(major) and ran(minor))
    first = len(ran())

    def holds():  # over the latest 160 kernels, since a stall of the machine may spoil some
        turns = [item.pid for item in ran()[first:][-160:]]
        return len(turns) == 160 and 0.70 <= turns.count(major.pid) / 160 <= 0.80

    wait_until(holds, "a split of 75:25. Bare, the two take turns")


def test_suspension(server, start, ran, tmp_path):
    def launches():
        return (tmp_path / "calls").read_text().count("cuLaunchKernel")

    program = start(STAND_IN_CALLS=str(tmp_path / "calls"))
    server.queue_of(program, state="running")
    xsched("suspend", "--pid", program.pid)
    server.queue_of(program, state="suspended")
    before = launches()
    assert '"correct": true' in start(seconds=0).communicate()[0]  # 0.2 s to break out in
    assert launches() <= before + 1  # which already had its turn
    xsched("resume", "--pid", program.pid)
    wait_until(lambda: len(ran(program)) > before + 100, "the program to go on")
