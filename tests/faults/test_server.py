"""Whatever happens to the server, programs finish."""

import json
import os
import re
import signal
import socket
import threading
from pathlib import Path

import pytest

from tests.faults.tenants import PLATFORMS, hog, hold
from tests.faults.wire import Wire
from tests.support import wait_until, xsched
from xsched._base.native import lib


def held_in_every_way(server, start, platform):
    server.request("policy", name="SPUP")
    capped, suspended, never = (start(platform) for _ in range(3))
    server.request("hint", pid=capped.pid, hints={"utilization": 0})
    server.request("suspend", pid=suspended.pid, suspended=True)
    server.request("hint", pid=never.pid, hints={"priority": -256})
    return [hold(server, tenant) for tenant in (capped, suspended, never)]


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "stopped"])
def test_every_hold_lapses_without_the_server(server, start, any_platform, fault):
    held = held_in_every_way(server, start, any_platform)
    server.process.send_signal(fault)
    for tenant in held:
        tenant.expect()


@pytest.mark.long
def test_timed_ranks_lapse_and_newcomers_run_while_it_is_stopped(server, start, any_platform):
    server.request("policy", name="SPUP")
    capped = start(any_platform, "--utilization", 5)
    capped.tell("busy")
    server.queue_of(capped, state="waiting")
    server.process.send_signal(signal.SIGSTOP)
    capped.rest()
    newcomer = start(any_platform, "--priority", 1).do("churn")
    assert newcomer.errors.count("the server does not answer") == 1
    server.process.send_signal(signal.SIGCONT)
    server.queue_of(newcomer, priority=1)
    server.queue_of(capped, utilization=5)


@pytest.mark.long
def test_what_ran_while_the_server_was_stopped_is_not_charged(server, start):
    server.request("policy", name="SPUP")
    capped = start("opencl", "--utilization", 1)
    capped.tell("busy")
    server.queue_of(capped, state="waiting")
    server.process.send_signal(signal.SIGSTOP)
    assert not capped.has_answered(1.5)  # paid back at 1%, this would take two minutes
    server.process.send_signal(signal.SIGCONT)
    done = server.queue_of(capped, state="waiting")["commands_completed"]
    wait_until(lambda: server.queue_of(capped)["commands_completed"] > done)


@pytest.mark.long
@pytest.mark.parametrize("by", ["pid", "queue"])
def test_a_suspension_returns_when_a_stopped_server_does(server, start, by):
    tenant = start("opencl")
    old = server.queue_of(tenant)["id"]
    server.request("suspend", suspended=True, **{by: tenant.pid if by == "pid" else old})
    hold(server, tenant)
    server.process.send_signal(signal.SIGSTOP)
    tenant.expect()
    assert tenant.errors == "xsched: running unscheduled: the server does not answer\n"
    server.process.send_signal(signal.SIGCONT)
    wait_until(lambda: [queue["id"] > old for queue in server.queues()] == [True])
    hold(server, tenant)
    assert 'xsched_fallbacks_total{kind="slow_server"} 1\n' in xsched("metrics").stdout
    server.request("suspend", suspended=False, queue=server.queue_of(tenant)["id"])
    tenant.expect()


def test_programs_join_the_next_server_with_their_hints(server, start, any_platform):
    victim, urgent = start(any_platform, "--utilization", 40), start(any_platform)
    server.request("hint", pid=urgent.pid, hints={"priority": 7, "deadline_us": 900})
    hog(server, urgent)
    hold(server, victim)
    server.kill()
    victim.expect()
    wait_until(lambda: "running unscheduled" in victim.errors, "the loss to be told")
    server.start()
    server.queue_of(urgent, priority=7, deadline_us=900, state="running")
    server.queue_of(victim, utilization=40)
    hold(server, victim)


def test_a_client_of_another_version_is_refused_in_words(server):
    with Wire(server.socket) as wire:
        refusal = wire.ask("hello", protocol=lib.XS_PROTOCOL + 1, environment={})
        assert "another version" in refusal["error"]
        assert "another version" in wire.ask("levitate")["error"]
        assert "Expected `int | null`, got `str` - at `$.pid`" in wire.ask("hint", pid="1")["error"]


@pytest.mark.parametrize("answer", [{"error": "the server is of another version"}, {"new": 1}])
def test_a_server_of_another_version_is_named(socket_path, start, any_platform, answer):
    def serve():
        while True:
            try:
                connection = listener.accept()[0]
            except OSError:
                return
            with connection:
                if connection.recv(65536):
                    connection.send(json.dumps(answer).encode() + b"\n", socket.MSG_NOSIGNAL)

    with socket.create_server(str(socket_path), family=socket.AF_UNIX) as listener:
        thread = threading.Thread(target=serve)
        thread.start()
        try:
            errors = start(any_platform).do("churn").errors
        finally:
            listener.shutdown(socket.SHUT_RDWR)
            thread.join()
    assert "running unscheduled" in errors
    assert "another version" in errors
    assert errors.count("\n") == 1


@pytest.mark.long
def test_queues_past_the_limit_run_unscheduled_with_a_warning(server, start, any_platform):
    tenant = start(any_platform)
    with Wire(server.socket) as wire:
        wire.hello()
        assert lib.XS_MAX_QUEUES >= 4096
        assert all("slot" in wire.add() for _ in range(lib.XS_MAX_QUEUES - 1))
        tenant.do("open-second").do("churn")
        wait_until(lambda: server.request("status")["fallbacks"]["queue_refused"] > 1)
        assert tenant.errors.count("limit of 4096 queues") == 1
        assert len(server.queues(tenant.pid)) == 1
    wait_until(lambda: len(server.queues()) == 1)
    server.queue_of(start(any_platform))


@pytest.mark.parametrize(
    "size", [pytest.param(16, marks=pytest.mark.long), pytest.param(100, marks=pytest.mark.soak)]
)
def test_a_cold_crowd_gets_one_server_and_one_build_of_each_shim(
    socket_path, start, tmp_path, size
):
    compiler = tmp_path / "cc"
    compiler.write_text(f'#!/bin/sh\necho "$@" >> {tmp_path}/builds\nexec cc "$@"\n')
    compiler.chmod(0o755)
    cold = os.environ | {"XSCHED_CACHE_DIR": str(tmp_path / "cache"), "CC": str(compiler)}
    crowd = [start(platform, wait=False, env=cold) for platform in PLATFORMS * (size // 2)]
    for tenant in crowd:
        tenant.expect("ready").tell("batch")
    for tenant in crowd:
        tenant.expect()
    wait_until(
        lambda: f"{size} queues" in xsched("server", "--status").stdout, "all to be scheduled"
    )
    assert Path(f"{socket_path}.log").read_text().count("serving at") == 1
    built = re.findall(r"-o \S+/(lib\w+\.so)", (tmp_path / "builds").read_text())
    assert sorted(built) == ["libxsched_opencl.so", "libxsched_opencl_attach.so"]
