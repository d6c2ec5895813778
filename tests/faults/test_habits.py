"""What programs do to themselves: they must behave as they would without us."""

import os
import re
import signal
from pathlib import Path

import pytest

from tests.faults.tenants import hog, hold
from tests.support import wait_until

pytestmark = pytest.mark.long


def test_a_forked_child_is_no_ghost(server, start, platform):
    tenant = start(platform).do("fork")
    assert [queue["pid"] for queue in server.queues()] == [tenant.pid]
    tenant.process.kill()  # its child lives on
    wait_until(lambda: not server.queues(), "the parent's queue to go")


@pytest.mark.parametrize("act", ["exec", "daemonize"])
def test_a_new_image_replaces_the_old_queues(server, start, platform, act):
    tenant = start(platform, "--priority", 3)
    old = server.queue_of(tenant)["id"]
    assert tenant.ask(act) == "ready"
    tenant.do("batch")
    wait_until(lambda: old not in [queue["id"] for queue in server.queues()])
    ((pid, priority),) = [(queue["pid"], queue["priority"]) for queue in server.queues()]
    assert (pid, priority) == (int(tenant.ask("pid")), 3)
    os.kill(pid, signal.SIGKILL)


@pytest.mark.parametrize("is_held", [False, True])
def test_a_program_may_exit_with_work_pending(server, start, platform, is_held):
    tenant = start(platform)
    if is_held:
        server.request("suspend", pid=tenant.pid, suspended=True)
    tenant.do("leave-work").tell("exit")
    assert tenant.process.wait(100) == 0
    wait_until(lambda: not server.queues())


def test_a_program_may_close_all_its_descriptors(server, start):
    # A simulated device's driver has descriptors of its own, as a real one would.
    tenant = start("opencl", "--priority", -1)
    old = server.queue_of(tenant)["id"]
    tenant.do("close-all").do("batch")
    wait_until(lambda: [queue["id"] > old for queue in server.queues()] == [True], "it to rejoin")
    urgent = hog(server, start("opencl"))
    hold(server, tenant)
    urgent.kill()
    tenant.expect().do("churn").do("check-descriptors")


def test_handlers_masks_and_errno_are_untouched(server, start, platform):
    rival = start(platform, "--utilization", 50)
    rival.tell("busy")
    tenant = start(platform)
    scheduled = tenant.ask("signals")
    rival.rest()
    assert scheduled == start(platform, wrapped=False).ask("signals")
    assert scheduled.startswith("errno kept") and f"{signal.SIGALRM:d}=mine" in scheduled

    # A signal sent to the process must never land on a thread of ours.
    tasks = [path.read_text() for path in Path(f"/proc/{tenant.pid}/task").glob("*/status")]
    ours = [re.search(r"SigBlk:\t(\w+)", text)[1] for text in tasks if "Name:\txsched" in text]
    assert ours
    assert all(int(mask, 16) >> (signal.SIGALRM - 1) & 1 for mask in ours)


@pytest.mark.parametrize("act", ["threads", "churn"])
def test_queues_that_come_and_go_leak_nothing(server, start, platform, act):
    tenant = start(platform)

    def holdings():
        wait_until(lambda: len(server.queues()) == 1, "the released queues to go")
        return [int(number) for number in tenant.ask("holdings").split()]

    threads, descriptors, _ = holdings()
    tenant.do(act)
    heap_bytes = holdings()[2]
    tenant.do(act)
    # One helper thread may stay for the next queue.
    wait_until(lambda: holdings()[0] <= threads + 1, "our threads to end")
    assert holdings()[1] == descriptors
    wait_until(lambda: holdings()[2] < heap_bytes + 100_000, "the memory to be freed", timeout=10)
