"""Whatever one program does, the others finish."""

import signal
import subprocess

import pytest
from xsched_sim_transport import running_devices, stop_devices

from tests.faults.tenants import hog, hold
from tests.support import wait_until
from xsched._server.queues import Process, Queue
from xsched._server.table import RankTable

pytestmark = pytest.mark.long


def test_others_run_when_the_urgent_program_is_killed_in_mid_kernel(server, start, platform):
    victim = start(platform)
    urgent = hog(server, start(platform, "--priority", 1))
    hold(server, victim)
    urgent.process.kill()
    victim.expect()
    wait_until(lambda: not server.queues(urgent.pid), "its slot to be freed")


def test_a_stopped_program_holds_nobody_and_goes_on_when_continued(server, start, platform):
    victim, urgent = start(platform), start(platform, "--priority", 1)
    hog(server, urgent)
    hold(server, victim)
    urgent.process.send_signal(signal.SIGSTOP)
    victim.expect()
    done = server.queue_of(urgent)["commands_completed"]
    urgent.process.send_signal(signal.SIGCONT)
    wait_until(lambda: server.queue_of(urgent, state="running")["commands_completed"] > done)
    hold(server, victim)


def test_a_program_that_is_stopped_again_and_again_gets_the_right_result(server, start, platform):
    tenant, rival = start(platform, "--utilization", 50), start(platform)
    tenant.tell("busy")
    rival.tell("busy")
    for _ in range(2):
        done = server.queue_of(tenant)["commands_completed"]
        wait_until(lambda done=done: server.queue_of(tenant)["commands_completed"] > done)
        tenant.process.send_signal(signal.SIGSTOP)
        server.queue_of(tenant, state="idle")
        tenant.process.send_signal(signal.SIGCONT)
    tenant.rest()
    rival.rest()


def test_time_spent_stopped_is_not_charged():
    """A client that stops renewing its lease, with work in flight, is what a stopped one leaves."""
    table = RankTable()
    queue = Queue(1, Process(0, 0), "test", "test", 1, 0, table.shared.slots + 0, {})
    second_ns = 10**9
    queue.slot.report.busy = 1  # running since time began

    def charged_s(at_s, lease_ends_s):
        queue.slot.ready_until_ns = int(lease_ends_s * second_ns)
        return queue.view(at_s * second_ns).busy_us / 1e6

    times = [(1, 1.1), (5, 1.1), (9, 9.1), (10, 10.1)]
    assert [charged_s(*each) for each in times] == [1, 1, 1, 2]
    table.close()


def test_an_urgent_queue_lends_its_rank_to_the_one_that_it_waits_for(server, start):
    tenant = start("opencl", "--priority", 2).do("open-second")
    first, second = server.queues(tenant.pid)
    server.request("hint", queue=second["id"], hints={"priority": 0})
    assert first["priority"] == 2
    hog(server, start("opencl", "--priority", 1))
    tenant.do("follow-second")


@pytest.mark.parametrize("other", [{"platform": "opencl"}, {"platform": "systolic", "variant": 1}])
def test_programs_on_different_devices_do_not_delay_each_other(server, start, other):
    hog(server, start("systolic", "--priority", 9))
    tenant = start(**other).do("batch")
    assert server.queue_of(tenant)["preemptions"] == 0


@pytest.mark.parametrize("is_held", [False, True])
def test_a_device_that_dies_gives_errors_and_is_started_again(server, start, is_held):
    tenant = start("systolic")
    if is_held:
        hog(server, start("systolic", "--priority", 1))
        hold(server, tenant)
    else:
        hog(server, tenant).tell("batch")
    dead = running_devices()
    stop_devices()
    assert tenant.answer().startswith("error: ")
    start("systolic").do("batch")
    assert set(running_devices().values()).isdisjoint(dead.values())


def test_a_client_in_another_pid_namespace_is_scheduled_under_our_pid(server, start, platform):
    inside = ["unshare", "--user", "--map-current-user", "--pid", "--fork", "--kill-child"]
    if subprocess.run([*inside, "true"], capture_output=True).returncode:
        pytest.skip("this user may not make namespaces")
    urgent = start(platform, "--priority", 1)  # first, so that the device is outside
    tenant = start(platform, prefix=inside)
    assert tenant.ask("pid") == "1"
    with open(f"/proc/{tenant.pid}/task/{tenant.pid}/children") as children:
        tenant.pid = int(children.read())
    assert f"{platform}-tenant" in server.queue_of(tenant)["command"]
    hog(server, urgent)
    hold(server, tenant)
    server.request("hint", pid=tenant.pid, hints={"priority": 2})
    tenant.expect()
    urgent.kill()
