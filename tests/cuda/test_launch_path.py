"""What the shim asks of the driver for each launch, and how many launches it lets through."""

from collections import Counter

from tests.cuda.support import KEY, OTHER_KEY, OURS, Bystander, timeline
from tests.support import XSCHED, run, wait_until
from xsched import XQueue

SCHEDULED = [XSCHED, "run", "--platform=cuda", "--"]


def commands_by_device(server):
    counts = Counter()
    for queue in server.queues():
        counts[queue["device"]] += queue["commands_completed"]
    return counts


def test_a_lone_launch_seldom_makes_another_call(server, launch_path, tmp_path, monkeypatch):
    monkeypatch.setenv("STAND_IN_CALLS", str(log := tmp_path / "calls"))
    assert run(*SCHEDULED, launch_path, "many_short_kernels", input="").stdout == "9000\n"
    calls = [line.split()[:2] for line in log.read_text().splitlines()]
    ours = Counter(name for thread, name in calls if thread == "launch_path" and name in OURS)
    assert ours["cuStreamGetCtx"] <= 3
    # Most are from the start, when nothing has been timed, or from a stall of the machine.
    assert 0 < ours["cuEventRecord"] < 900
    assert ours["cuStreamIsCapturing"] <= ours["cuEventRecord"] + 1


def test_a_lone_program_runs_ahead_and_a_contested_one_does_not(server, launch_path):
    def most_in_flight():
        return int(run(*SCHEDULED, launch_path, "a_kernel_that_grows", input="").stdout)

    wait_until(lambda: most_in_flight() > 40, "a run in which the machine does not stall")
    with XQueue(Bystander(), priority=1):
        assert most_in_flight() <= 16 + 2  # and each of two windows may begin with one more


def test_a_launch_is_charged_to_the_device_that_runs_it(server, spawn, launch_path):
    assert spawn(*SCHEDULED, launch_path, "two_devices").stdout.readline() == "0\n"
    wait_until(lambda: commands_by_device(server).total() == 127)
    assert commands_by_device(server) == {KEY: 1 + 4 + 16 + 64, OTHER_KEY: 2 + 8 + 32}


def test_calls_that_go_round_the_shim_harm_no_capture_and_mislead_it_briefly(
    server, spawn, launch_path
):
    assert spawn(*SCHEDULED, launch_path, "unseen_calls").stdout.readline() == "0\n"
    wait_until(lambda: commands_by_device(server)[OTHER_KEY] >= 90)


def test_a_jobs_side_streams_are_not_charged_twice(server, spawn, launch_path, cutask, tmp_path):
    half = [*SCHEDULED[:-1], "--utilization=50", "--"]
    forking = spawn(*half, launch_path, "side_streams")
    plain = spawn(*half, cutask, 100, 128, 260, 300)  # whose kernels last 1 ms too

    def turns():
        return [item.pid for item in timeline(tmp_path / "timeline") if item.name == "step_all"]

    def is_even():  # over the latest kernels, since a stall of the machine may spoil some
        latest = turns()[first:][-600:]
        return len(latest) == 600 and 0.45 <= latest.count(forking.pid) / 600 <= 0.6

    wait_until(lambda: {forking.pid, plain.pid} <= set(turns()))
    first = len(turns())
    wait_until(is_even, "an even split. Charged for each stream, the first would get a quarter")
