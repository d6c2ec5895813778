"""Whoever is killed or stopped, the others finish with right results."""

import os
import random
import resource
import signal
import time
from pathlib import Path

import pytest

from tests.support import wait_until
from tests.swap.support import MIB, account_of, await_work, percent_out

pytestmark = pytest.mark.long

on_two = pytest.mark.parametrize("platform", ["systolic", "vulkan"])
ROUNDS = int(os.environ.get("XSCHED_SOAK_ROUNDS", "6"))


@on_two
def test_a_stopped_holder_fails_an_allocation_promptly_and_loses_nothing(start):
    holder, newcomer = start("--swap").take(70), start()
    holder.stop()
    newcomer.ask_for(70).expect("full")
    holder.process.send_signal(signal.SIGCONT)
    newcomer.take(70).check().finish()
    holder.check()


@on_two
def test_a_job_that_is_out_comes_back_under_the_next_server(start, server):
    first, second = start("--swap").take(70), start("--swap").take(70)
    server.kill()
    first.tell("work")
    server.start()
    first.answer()
    assert percent_out(server, second) > 0
    first.check()
    second.check()


@pytest.mark.parametrize("platform", ["systolic", "cuda"])
def test_with_no_server_it_comes_back_when_the_room_is_free(start, server):
    first, second = start("--swap").take(70), start("--swap").take(70)
    server.kill()
    first.tell("work")
    assert not first.has_answered(0.3)
    second.finish()
    first.answer()
    first.check()


def test_room_that_comes_only_after_a_holder_has_died_is_waited_for(start, server):
    """A bare program stands for the driver, which frees a dead process's memory late."""
    holder, late, newcomer = start("--swap").take(10), start(is_bare=True).take(60), start()
    holder.kill()
    wait_until(lambda: not server.queues(holder.pid), "the server to see it go")
    assert not newcomer.ask_for(70).has_answered(0.1)
    late.kill()
    newcomer.expect("ok").check()


def threads_of(process):
    return [path.read_text().strip() for path in Path(f"/proc/{process.pid}/task").glob("*/comm")]


def test_one_that_has_yet_to_meet_a_stopped_server_waits_for_it(start, server):
    holder = start("--swap").take(70)
    server.process.send_signal(signal.SIGSTOP)
    newcomer = start("--swap").ask_for(70)
    wait_until(lambda: "xsched-swap" in threads_of(newcomer) or newcomer.has_answered(0))
    server.process.send_signal(signal.SIGCONT)
    newcomer.expect("ok")
    holder.check()


@pytest.mark.parametrize("platform", ["systolic", "cuda"])
def test_room_that_is_freed_before_the_server_hears_of_the_need_is_used(start, server):
    holder, newcomer = start("--swap").take(70), start().take(1)
    account_of(server, newcomer)
    server.process.send_signal(signal.SIGSTOP)
    newcomer.ask_for(70)
    wait_until(lambda: "xsched-swap" in threads_of(newcomer), "the driver to refuse it")
    assert holder.ask("free") == "ok"
    server.process.send_signal(signal.SIGCONT)
    newcomer.expect("ok").check()


def test_a_stopped_waiter_keeps_nobody_out(start, server):
    waiter, busy = start("--swap").take(70), start("--swap", "--priority=1").take(70).spin()
    waiter.tell("work")
    wait_until(lambda: server.queues(waiter.pid)[0]["waited_us"] > 100_000, "it to ask")
    waiter.process.send_signal(signal.SIGSTOP)
    busy.check()
    start("--swap").take(70).work()
    waiter.process.send_signal(signal.SIGCONT)
    waiter.answer()
    waiter.check()


@on_two
def test_nothing_moves_if_the_host_has_no_room(start, server):
    holder = start("--swap").take(70)
    with open(f"/proc/{holder.pid}/statm") as statm:
        size = int(statm.read().split()[0]) * resource.getpagesize()
    resource.prlimit(holder.pid, resource.RLIMIT_AS, (size + 100 * MIB, resource.RLIM_INFINITY))
    start().ask_for(70).expect("full")
    account = account_of(server, holder)
    assert (account["swap_failure"], account["swaps_out"]) == ("the host has no room", 0)
    holder.check()


@pytest.mark.soak
@pytest.mark.timeout(1200)
@pytest.mark.parametrize("fault", ["kill", "stop"])
@pytest.mark.parametrize("party", ["server", "victim", "newcomer"])
@pytest.mark.parametrize("platform", ["vulkan", "systolic", "cuda"])
def test_a_fault_in_mid_swap(start, server, platform, party, fault, use_smallgpu):
    """A stop is brief, since a program that is stopped in a submit keeps smallgpu's engine."""
    chance = random.Random(f"{platform} {party} {fault}")
    size = {"SMALLGPU_MIB": 400} if platform == "vulkan" else {}  # so that a move takes a while
    for number in range(ROUNDS):
        victim, newcomer = start("--swap", **size).take(70), start("--swap", **size)
        returns = number % 2
        if returns:
            newcomer.take(70)
            victim.work()
        if number % 3 == 2:
            await_work(server, victim.spin())
        target = {"server": server, "victim": victim, "newcomer": newcomer}[party].process
        newcomer.tell("work") if returns else newcomer.ask_for(70)
        time.sleep(chance.uniform(0, 0.15 if platform == "vulkan" else 0.003))
        if fault == "kill":
            target.kill()
            target.wait()
        else:
            target.send_signal(signal.SIGSTOP)
            time.sleep(chance.choice([0.05, 0.8, 1.2]))
            target.send_signal(signal.SIGCONT)
        if target is server.process and fault == "kill":
            server.start()

        survivors = [job for job in (newcomer, victim) if job.process.poll() is None]
        assert len(survivors) == 2 - (fault == "kill" and party != "server")
        if newcomer in survivors:
            assert newcomer.answer(30) not in ("full", "")
        for job in survivors:
            job.check()
        for job in survivors:
            job.finish()
