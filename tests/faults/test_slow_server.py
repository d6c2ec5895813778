"""A server that is slow to start or to answer delays nobody for ever, and loses nobody."""

import fcntl
import os
import pwd
import resource
import signal
import sys

import pytest

from tests.faults.wire import Wire
from tests.support import XSCHED, run, wait_until, xsched
from xsched import XschedError
from xsched._server import client
from xsched._server.client import ensure_server, request

pytestmark = pytest.mark.long

URGENT = """
import sys, xsched, tests.core.device as device
log = []
queue = xsched.XQueue(device.Queue(log))
device.occupy(queue, log, "work")
print("ready", flush=True)
input()
queue.hint(priority=1)
"""
# Runnable for longer than a stopped server is waited for, as a server is among a crowd.
BUSY_SERVER = """
import sys, time, xsched._cli.main, xsched._server.requests as requests
hello = requests.Requests._do_hello
def slowly(*arguments, until=time.monotonic):
    end = until() + 0.8
    while until() < end:
        pass
    return hello(*arguments)
requests.Requests._do_hello = slowly
xsched._cli.main.main(["server", "--detach"])
"""
SLOW_USERS = """
import pwd, xsched._cli.main
def slowly(uid, ask=pwd.getpwuid):
    open({gate!r}).read()
    return ask(uid)
pwd.getpwuid = slowly
xsched._cli.main.main(["server", "--detach"])
"""


def test_a_slow_user_database_holds_nobody_up(socket_path, tmp_path, monkeypatch):
    os.mkfifo(gate := tmp_path / "gate")
    user = pwd.getpwuid(os.geteuid()).pw_name
    (config := tmp_path / "config.toml").write_text(
        f"version = 1\n[[rule]]\nuser = '{user}'\npriority = -4"
    )
    monkeypatch.setenv("XSCHED_CONFIG", str(config))
    run(sys.executable, "-c", SLOW_USERS.format(gate=str(gate)))

    def shown():
        return [(queue["user"], queue["priority"]) for queue in request("list")["queues"]]

    with Wire(socket_path) as wire:
        wire.hello()
        wire.add()
        assert shown() == [(str(os.geteuid()), 0)]
        gate.write_text("")
        wait_until(lambda: shown() == [(user, -4)])


def test_leases_are_renewed_while_a_request_waits(server, spawn):
    program = spawn(sys.executable, "-c", URGENT)
    assert program.stdout.readline() == "ready\n"
    with Wire(server.socket) as wire:
        wire.hello()
        server.process.send_signal(signal.SIGSTOP)
        print(file=program.stdin, flush=True)
        leases = set()
        wait_until(lambda: leases.add(wire.table.slots[0].ready_until_ns) or program.poll() == 0)
    assert len(leases) > 4  # behind the request, there would be two at the most


def test_a_server_that_is_only_busy_is_waited_for(socket_path, start):
    run(sys.executable, "-c", BUSY_SERVER)
    tenant = start("opencl")
    assert [queue["pid"] for queue in request("list")["queues"]] == [tenant.pid]
    assert tenant.errors == ""


def test_a_shim_goes_on_without_a_slow_start_and_joins_it_later(socket_path, start, tmp_path):
    lines = xsched("env", "--platform", "opencl").stdout.splitlines()
    environment = os.environ | dict(line.split("=", 1) for line in lines)
    os.mkfifo(gate := tmp_path / "gate")
    (python := tmp_path / "python").write_text(
        f'#!/bin/sh\ntimeout 100 cat {gate} && exec {sys.executable} "$@"\n'
    )
    python.chmod(0o755)
    # Nor may the program's own Python settings keep that server from starting.
    environment |= {"XSCHED_PYTHON": str(python), "PYTHONHOME": str(tmp_path)}
    tenant = start("opencl", wrapped=False, env=environment).do("batch")
    gate.write_text("")
    assert "slow to start" in tenant.errors
    wait_until(lambda: client.is_listening(socket_path) and request("list")["queues"])
    assert request("status")["fallbacks"]["no_server"] == 1


def test_python_gives_up_on_a_start_that_hangs(socket_path, tmp_path, monkeypatch):
    monkeypatch.setattr(client, "_START_PATIENCE_S", 0.2)
    with open(f"{socket_path}.start", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with pytest.raises(XschedError, match="another process holds"):
            ensure_server()
    (python := tmp_path / "python").write_text("#!/bin/sh\nexec sleep 100\n")
    python.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(python))
    with pytest.raises(XschedError, match="did not start"):
        ensure_server()


def test_a_server_does_not_inherit_the_limits_or_cpus_of_the_program(socket_path):
    limits = ["--cpu=100:", "--as=8000000000:", "--fsize=100000000:", "--nofile=50:"]
    cpu = min(os.sched_getaffinity(0))
    confined = ["taskset", "--cpu-list", cpu, "prlimit", *limits]
    probe = ["grep", "-hE", "^Max|Cpus_allowed:", "/proc/self/limits", "/proc/self/status"]
    assert run(*confined, XSCHED, "run", "--", *probe).stdout == run(*confined, *probe).stdout
    pid = request("status")["pid"]
    assert os.sched_getaffinity(pid) >= os.sched_getaffinity(0)
    for name in ("CPU", "AS", "FSIZE", "NOFILE"):
        limit = getattr(resource, f"RLIMIT_{name}")
        assert resource.prlimit(pid, limit)[0] == resource.getrlimit(limit)[1]


def test_a_hard_limit_that_the_server_must_keep_is_named(socket_path):
    powerless = ["unshare", "--user", "--map-current-user"] if os.geteuid() == 0 else []
    if run(*powerless, "true", check=False).returncode:
        pytest.skip("root may not make namespaces here")
    result = run("prlimit", "--cpu=1000", *powerless, XSCHED, "run", "--", "true")
    assert "cannot shed this process's hard limit (ulimit -t)" in result.stderr
