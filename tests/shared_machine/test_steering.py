"""Naming programs by user and name, and taking hints back."""

import os
import shutil

import pytest

from tests.faults.tenants import build
from tests.support import XSCHED, wait_until
from xsched import Scheduler


def test_programs_are_named_by_pids_name_and_user(server, start, cli):
    def priorities():
        return [queue["priority"] for queue in server.queues()]

    first, second, _ = start("opencl"), start("opencl"), start("systolic")
    cli("hint", "--pid", first.pid, second.pid, "-p", 1)
    assert priorities() == [1, 1, 0]
    cli("hint", "--pid", f"{first.pid},{second.pid}", "-p", 2)
    cli("hint", "--name", "sys*", "-p", 3)
    assert priorities() == [2, 2, 3]
    outsider = start("opencl", wrapped=False)
    errors = cli("hint", "--user", server.queues()[0]["user"], "-p", 4).err
    assert f"{outsider.pid} has no queue: opencl-tenant was not started under xsched" in errors
    cli("suspend", "--user", os.geteuid(), "--name", "opencl-tenant")
    assert priorities() == [4, 4, 4]
    assert [queue["state"] for queue in server.queues()] == ["suspended", "suspended", "idle"]
    assert "no program of 54399 has a queue" in cli("resume", "--user", 54399, status=1).err
    cli("level", "--pid", first.pid, 1)
    server.queue_of(first, level=1)
    cli("resume", "--pid", first.pid)
    server.queue_of(first.do("batch"), level=1)


def test_a_hint_is_taken_back_to_the_flag_and_then_the_rule(server, start, configure, cli):
    def settings():
        (queue,) = server.queues()
        return [queue[key] for key in ("priority", "utilization", "k", "memory_cap_bytes")]

    configure("[[rule]]\npriority = -5\nutilization = 20\nmemory = '1GiB'")
    tenant = start("opencl", "--priority", 2, "--memory", "2GiB")
    assert settings() == [2, 20, None, 2 << 30]
    changes = ["-p", 7, "--utilization", 70, "--kdeadline", 3, "--memory", 0]
    cli("hint", "--pid", tenant.pid, *changes)
    assert settings() == [7, 70, 3, None]
    cli("hint", "--pid", tenant.pid, "--reset", "priority", "kdeadline")
    assert settings() == [2, 70, None, None]
    cli("hint", "--pid", tenant.pid, "--reset")
    assert settings() == [2, 20, None, 2 << 30]


def test_a_scripts_later_steps_do_not_get_what_was_taken_back(server, spawn, cli):
    script = spawn(XSCHED, "run", "--", "sh", "-c", f"echo; read _; {build('opencl')}; true")
    script.stdout.readline()
    cli("hint", "--pid", script.pid, "--priority", 4, "--memory", "1G")
    cli("hint", "--pid", script.pid, "--reset", "priority")
    print(file=script.stdin, flush=True)
    (queue,) = wait_until(server.queues)
    assert (queue["priority"], queue["memory_cap_bytes"]) == (0, 1 << 30)


@pytest.mark.parametrize("has_server", [True, False])
def test_steering_an_outsider_says_that_it_is_one(server, spawn, tmp_path, cli, has_server):
    name = f"hog-{os.getpid()}"
    outsider = spawn(shutil.copy(build("opencl"), tmp_path / name))
    assert outsider.stdout.readline() == "ready\n"
    if not has_server:
        server.kill()
    for target in (["--pid", outsider.pid], ["--name", name]):
        errors = cli("suspend", *target, status=1).err
        assert f"{outsider.pid} has no queue: {name} was not started under xsched:" in errors


def test_steering_a_program_that_opted_out_says_that_it_is_not_reached(server, start, cli):
    tenant = start("opencl", env=os.environ | {"XSCHED_AUTO_XQUEUE": "OFF"})
    assert "does not reach its work" in cli("suspend", "--pid", tenant.pid).err


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ("suspend --pid 1 --name x", 2, "give one of"),
        ("suspend --pid 1,x", 2, "whole numbers"),
        ("suspend --pid 999999999", 1, "there is no process 999999999"),
        ("level --pid 4321", 2, "give a level"),
        ("hint --pid 1 --reset colour", 2, "colour"),
        ("hint --queue 1 --memory 1G", 1, "for a whole job"),
        ("env --memory lots", 2, "is not a size"),
        ("env --memory 2", 2, "give 2 a unit"),
        ("hint --user no-such-user -p 1", 1, "there is no user"),
        ("usage --since soon", 2, "not a length of time"),
        ("usage --since 2026-13-01", 2, "not a date"),
        ("usage --by colour", 2, "choose from user, command, device"),
    ],
)
def test_a_mistake_gets_one_line(cli, arguments, status, cause):
    with Scheduler() as scheduler, pytest.MonkeyPatch.context() as patch:
        patch.setenv("XSCHED_SOCKET", str(scheduler.socket))
        errors = cli(*arguments.split(), status=status).err
    assert cause in errors
    assert errors.count("\n") == 1
