"""What a program's queues cost it and the server, and what it waits for."""

import contextlib
import os
import re
import signal
import sys
from pathlib import Path

import pytest

from tests.faults.tenants import Tenant
from tests.faults.wire import Wire
from tests.support import ROOT, wait_until


@pytest.fixture
def program(server):
    with contextlib.ExitStack() as stack:

        def start(**variables):
            command = [sys.executable, "-m", "tests.faults.engines"]
            tenant = Tenant(command, cwd=ROOT, env=os.environ | variables)
            stack.callback(tenant.kill)
            return tenant

        yield start


def wakings(pid):
    texts = (path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/status"))
    return sorted(re.findall(r"(?m)^voluntary_ctxt_switches:\s(\d+)", "".join(texts)))


def wait_for_sleep(tenant):
    def slept_through_a_while():
        before = wakings(tenant.pid)
        assert not tenant.has_answered(0.3)  # longer than any timer of the client's
        return wakings(tenant.pid) == before

    wait_until(slept_through_a_while, "the program to stop waking", timeout=20)


def test_a_process_whose_queues_are_idle_does_not_wake(server, program):
    tenant = program()
    assert tenant.ask("create(50) or work()") == "True"
    wait_until(lambda: len(server.queues()) == 50)
    wait_for_sleep(tenant)
    assert len(wakings(tenant.pid)) == 3  # its own thread, and two of ours

    # Work wakes the renewing of leases, or else the queue would soon count as stopped.
    tenant.ask("submit()")
    busy_us = server.queue_of(tenant, state="running")["busy_us"]
    wait_until(lambda: server.queue_of(tenant, state="running")["busy_us"] > busy_us + 500_000)


@pytest.mark.parametrize("priorities", ["0", "n % 3", "n % 255"])
@pytest.mark.long
def test_a_crowd_of_queues_is_not_ranked_anew_for_each(server, program, priorities):
    tenant = program()
    tenant.ask(f"all(create() or hint(-1, {priorities}) for n in range(1000))")
    assert len(server.queues()) == 1000
    tenant.ask("destroy(1000)")
    wait_until(lambda: not server.queues())
    assert server.request("status")["counts"]["decisions"] < 500  # of 3000 changes


def test_a_queue_in_a_crowd_gets_its_own_rank(server, program):
    tenant = program()
    tenant.ask("create(100) or hint(0, 2) and hint(1, 1) and hint(2, -256)")
    assert tenant.ask("submit(2), submit(0)") == "(False, True)"
    # A busy server ranks it as its neighbours until the next decision.
    wait_until(lambda: tenant.ask("work(1), work(3)") == "(False, False)")


def test_nothing_on_the_launch_path_waits_for_a_stopped_server(server, program):
    tenant = program()
    tenant.ask("create(2) or hint(0, 0)")
    server.process.send_signal(signal.SIGSTOP)
    steps = (
        "hint_in_background(0, 1) or create() or work(), destroy(), create(1, b'other') or work()"
    )
    # Had any step waited, it would have ended with the server given up for lost.
    assert tenant.ask(f"{steps}, lib.xs_is_scheduling()") == "(True, None, True, True)"
    wait_until(lambda: "the server does not answer" in tenant.errors)
    server.process.send_signal(signal.SIGCONT)
    wait_until(lambda: [queue["priority"] for queue in server.queues()].count(1) == 1)


@pytest.mark.parametrize("why", ["suspended", "never", "outranked"])
def test_a_queue_is_held_before_the_server_has_heard_of_it(server, program, why):
    tenant = program(XSCHED_AUTO_XQUEUE_PRIORITY="-256" if why == "never" else "0")
    tenant.ask("create() or lib.xs_queue_id(engines[0])")
    if why == "suspended":
        server.request("suspend", pid=tenant.pid, suspended=True)
    if why == "outranked":
        assert program().ask("create() or hint(0, 1) and submit()") == "True"
    server.process.send_signal(signal.SIGSTOP)
    assert tenant.ask("create() or submit()") == "False"
    wait_until(lambda: tenant.ask("submit()") == "True", "the hold to lapse")


def test_a_queue_that_ends_before_its_slot_comes_is_counted(server, program):
    tenant = program()
    tenant.ask("create() or lib.xs_queue_id(engines[0])")
    assert tenant.ask("[(create(), work(), destroy()) for _ in range(10)] and 1") == "1"
    tenant.finish()
    wait_until(lambda: not server.queues())
    assert sum(queue["commands_completed"] for queue in server.request("names")["queues"]) == 10


def test_each_job_s_slots_have_a_number_of_their_own(server, program):
    for tenant in (program(), program()):
        tenant.ask("create(2) or hint(1, 0)")
    with Wire(server.socket) as wire:
        wire.hello()
        first, second, third, fourth = (wire.table.slots[index].job for index in range(4))
    assert 0 != first == second != third == fourth
