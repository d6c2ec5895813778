"""Several users on one server. Acting as them takes root."""

import contextlib
import os
import shutil

import pytest

from tests.faults.tenants import build, hog, hold
from tests.faults.wire import Wire
from tests.support import ROOT, XSCHED, run, xsched
from xsched import XschedError
from xsched._base.native import lib
from xsched._base.paths import private_folder

GROUP, MEMBER, OTHER_MEMBER, OUTSIDER = 54320, 54321, 54322, 54323

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as other users")


@contextlib.contextmanager
def acting_as(uid):
    os.setegid(uid if uid == OUTSIDER else GROUP)
    os.seteuid(uid)
    try:
        yield
    finally:
        os.seteuid(0)
        os.setegid(0)


def connect_as(uid, server):
    with acting_as(uid):
        return Wire(server.socket)


@pytest.fixture
def shared(server):
    server.kill()
    server.socket.parent.chmod(0o755)
    server.start("--group", str(GROUP), "--max-priority", "2")
    return server


@needs_root
def test_only_a_shared_server_admits_others_and_only_its_group(server):
    server.socket.parent.chmod(0o755)
    with pytest.raises(XschedError, match="Permission denied"):
        connect_as(MEMBER, server)
    server.kill()
    server.start("--group", str(GROUP))
    with pytest.raises(XschedError, match="Permission denied"):
        connect_as(OUTSIDER, server)
    with connect_as(MEMBER, server) as member:
        assert member.ask("status")["queues"] == 0


@needs_root
def test_members_steer_only_their_own_queues(shared):
    with connect_as(MEMBER, shared) as member, connect_as(OTHER_MEMBER, shared) as other:
        member.hello()
        queue = member.add()["id"]
        steering = {"hints": {"priority": -1}, "suspended": True, "level": 1}
        for op in ("hint", "suspend", "level"):
            for target in ({"queue": queue}, {"pid": os.getpid()}):
                assert "another user" in other.ask(op, **target, **steering)["error"]
        for op in ("policy", "stop", "focus"):
            assert "only root" in member.ask(op, name="PUP", pid=1)["error"]
        other.ask("remove", queue=queue)
        assert [(q["uid"], q["priority"], q["state"]) for q in shared.queues()] == [
            (MEMBER, 0, "idle")
        ]

        assert member.ask("suspend", queue=queue, suspended=True) == {}
        assert member.ask("suspend", queue=queue, suspended=False) == {}
        shared.request("suspend", queue=queue, suspended=True)
        assert "only root" in member.ask("suspend", queue=queue, suspended=False)["error"]


@needs_root
def test_no_kind_of_hint_gets_a_member_past_the_limit(shared):
    with connect_as(MEMBER, shared) as member:
        assert "using priority 2" in member.hello(XSCHED_AUTO_XQUEUE_PRIORITY="9")["warning"]
        added = member.add(laxity_us=5, lax_priority=50)
        member.table.slots[added["slot"]].report.thread_priority = 200
        lib.xs_table_ring(member.table)
        assert "using priority 2" in member.ask("hint", queue=1, hints={"priority": 8})["warning"]
        (queue,) = shared.queues()
        assert [queue[name] for name in ("priority", "lax_priority", "critical_priority")] == [
            2
        ] * 3


@needs_root
def test_a_members_program_is_scheduled_against_ours(shared, start):
    bundle = shared.socket.with_name("bundle")
    lines = xsched("env", "--platform", "opencl", "--priority", 9, "--bundle", bundle).stdout
    home = shared.socket.with_name("home")
    home.mkdir()
    os.chown(home, MEMBER, GROUP)
    build("opencl").chmod(0o755)
    environment = dict(line.split("=", 1) for line in lines.splitlines())
    environment |= {"HOME": str(home), "PATH": "/usr/bin:/bin"}
    as_member = {"user": MEMBER, "group": GROUP, "extra_groups": [], "cwd": home}
    tenant = start("opencl", wrapped=False, env=environment, **as_member)
    shared.queue_of(tenant, uid=MEMBER, priority=2)
    urgent = hog(shared, start("opencl", "--priority", 3))
    hold(shared, tenant)
    urgent.kill()
    tenant.expect()


@needs_root
def test_a_path_that_someone_else_owns_is_refused(tmp_path, socket_path):
    os.chown(tmp_path, OUTSIDER, OUTSIDER)
    with pytest.raises(XschedError, match="belongs to another user"):
        private_folder(tmp_path)
    lock = socket_path.with_name("socket.lock")
    lock.touch()
    os.chown(lock, OUTSIDER, OUTSIDER)
    assert "belongs to another user" in xsched("server", check=False).stderr


@needs_root
def test_the_units_command_is_found_with_no_variable(monkeypatch):
    if run("unshare", "--mount", "true", check=False).returncode:
        pytest.skip("this user may not make namespaces")
    unit = (ROOT / "packaging" / "xsched.service").read_text()
    command = unit.split("ExecStart=")[1].split("\n")[0].replace("group xsched", f"group {GROUP}")
    monkeypatch.delenv("XSCHED_SOCKET")
    # This /run is the namespace's own, and its server comes before any private one.
    script = f"""
        mount -t tmpfs tmpfs /run && {command} --detach || exit
        trap 'xsched server --stop' EXIT
        stat -c '%a %g' /run/xsched /run/xsched/socket
        xsched run --platform opencl --verbose -- {build("opencl")} < /dev/null
        xsched server --status
    """
    result = run("unshare", "--mount", "sh", "-c", script)
    assert result.stdout.startswith(f"750 {GROUP}\n660 {GROUP}\nready\n")
    assert result.stdout.endswith("/run/xsched/socket\n")
    assert "scheduling opencl queue" in result.stderr


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_systemd_accepts_the_unit(tmp_path):
    unit = (ROOT / "packaging" / "xsched.service").read_text()
    (tmp_path / "xsched.service").write_text(unit.replace("=xsched server", f"={XSCHED} server"))
    assert run("systemd-analyze", "verify", tmp_path / "xsched.service").stderr == ""
