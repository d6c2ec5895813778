"""A program meets the server that it should, whichever of them starts first or dies."""

import os
import re
import signal

import pytest

from tests.faults.tenants import build, hold
from tests.faults.test_users import GROUP, OUTSIDER, needs_root
from tests.support import run, wait_until, xsched
from xsched._server.client import is_listening, request

pytestmark = pytest.mark.long


@pytest.fixture
def machine(socket_path):
    """Runs a script on a machine whose /run and whose users' socket folders are the test's own."""
    if run("unshare", "--mount", "true", check=False).returncode:
        pytest.skip("this user may not make namespaces")
    folder = socket_path.parent
    folder.chmod(0o755)
    build("opencl").chmod(0o755)
    lines = xsched("env", "--platform", "opencl", "--bundle", folder / "bundle").stdout
    (folder / "env").write_text(re.sub(r"(?m)^XSCHED_SOCKET.*", "", lines))
    os.mkfifo(folder / "input")
    start = f"""
        unset XSCHED_SOCKET
        mount -t tmpfs tmpfs /run
        for uid in 0 {OUTSIDER}; do
            mkdir -p -m 700 /tmp/xsched-$uid
            mount -t tmpfs -o uid=$uid,mode=700 tmpfs /tmp/xsched-$uid
        done
        set -a; . {folder}/env; set +a
        PROGRAM={build("opencl")} INPUT={folder}/input
        until_() {{ until eval "$1" > /dev/null 2>&1; do sleep 0.05; done; }}
    """
    had_folder = os.path.exists(f"/tmp/xsched-{OUTSIDER}")
    # Its own pid namespace, so that the script leaves no process behind.
    inside = ["unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
    yield lambda script: run(*inside, "sh", "-ec", start + script, timeout=100, cwd=folder)
    if not had_folder:
        os.rmdir(f"/tmp/xsched-{OUTSIDER}")


@needs_root
@pytest.mark.parametrize("prefix", ["", "xsched run --platform opencl --"])
def test_a_root_program_leaves_the_shared_socket_free_and_joins_later(machine, prefix):
    result = machine(f"""
        mkdir -m 750 /run/xsched
        {prefix} $PROGRAM <> $INPUT > out &
        until_ 'grep ready out'
        xsched server --detach || ls /run/xsched
        xsched server --group {GROUP} --detach
        until_ 'xsched list | grep opencl-tenant'
    """)
    assert result.stdout == ""
    assert "it is joined when it starts" in result.stderr
    assert "is the shared server's" in result.stderr


@needs_root
def test_a_program_moves_from_a_private_server_to_the_shared_one(machine):
    result = machine(f"""
        XSCHED_AUTO_XQUEUE_PRIORITY=3 $PROGRAM <> $INPUT > out &
        until_ 'xsched list | grep opencl-tenant'
        xsched server --group {GROUP} --detach
        until_ 'xsched list | grep "priority 3"'
        xsched server --status
    """)
    assert result.stdout.endswith(" 1 queues, /run/xsched/socket\n")
    assert result.stderr == ""


@needs_root
def test_an_account_outside_the_group_is_told_that_it_is_shut_out(machine):
    result = machine(f"""
        xsched server --group {GROUP} --detach
        mkdir home && chown {OUTSIDER} home
        as_outsider="setpriv --reuid {OUTSIDER} --regid {OUTSIDER} --clear-groups"
        HOME=$PWD/home PATH=/usr/bin:/bin $as_outsider $PROGRAM < /dev/null
    """)
    assert f"shared server does not admit user {OUTSIDER}" in result.stderr


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM])
def test_a_program_starts_a_server_in_place_of_its_own_that_died(socket_path, start, ending):
    def queues():
        return is_listening(socket_path) and request("list")["queues"]

    tenant = start("opencl", "--priority", 2)
    old = request("status")["pid"]
    os.kill(old, ending)
    wait_until(lambda: "running unscheduled" in tenant.errors)
    assert [(row["pid"], row["priority"]) for row in wait_until(queues)] == [(tenant.pid, 2)]
    assert request("status")["pid"] != old


def test_no_program_starts_a_server_that_was_stopped_or_was_a_group_s(server, start):
    tenant = start("opencl")
    xsched("server", "--stop")
    assert not tenant.has_answered(2.5) and not is_listening(server.socket)
    server.start("--group", str(os.getegid()))
    server.queue_of(tenant)
    server.process.kill()
    assert not tenant.has_answered(2.5) and not is_listening(server.socket)
    assert "was a group's server's" in xsched("server", "--detach", check=False).stderr


def test_a_forked_worker_s_own_queue_is_listed_and_held(server, start):
    # PoCL's device with threads does not outlive a fork.
    tenant = start("opencl", env=os.environ | {"POCL_DEVICES": "basic"})
    parent, tenant.pid = tenant.pid, int(tenant.ask("become-worker"))
    assert {queue["pid"] for queue in server.queues()} == {parent, tenant.pid}
    server.request("suspend", pid=tenant.pid, suspended=True)
    hold(server, tenant)
    server.request("suspend", pid=tenant.pid, suspended=False)
    tenant.expect().finish()
