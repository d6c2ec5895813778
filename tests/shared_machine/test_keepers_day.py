"""A day in the life of whoever keeps a lab's workstation, with two users' unmodified programs."""

import json
import os
import pwd
import re
import shutil
import sys
from pathlib import Path

import pytest

from tests.faults.tenants import Tenant, build, hog, hold
from tests.faults.test_users import GROUP, acting_as, needs_root
from tests.support import run, wait_until, xsched

FAVOURED, ORDINARY = "daemon", "nobody"  # users that every system has
CL_MEM_OBJECT_ALLOCATION_FAILURE = -4
RULES = f"""group = {GROUP}

[[rule]]
user = "{FAVOURED}"
priority = 3
max_priority = 3

[[rule]]
command = ["train.py", "clinfo"]
memory = "64MiB"
"""
# As a Python program does that has its own OpenCL loader, and raises its own priority.
ASKS_FOR_ITSELF = """
import pyopencl as cl
queue = cl.CommandQueue(cl.create_some_context(interactive=False))
import xsched
xsched.set_scheduler("LCL")
with xsched.priority(9):
    cl.enqueue_copy(queue, cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, 1), b"x")
input()
"""

pytestmark = pytest.mark.long


@needs_root
def test_the_keepers_day(machine, server, start, spawn, configure, cli):
    def as_user(name):
        home, uid = machine / name, pwd.getpwnam(name).pw_uid
        home.mkdir(exist_ok=True)
        os.chown(home, uid, GROUP)
        variables = {
            "HOME": str(home),
            "PATH": "/usr/bin:/bin",
            "XSCHED_SOCKET": str(server.socket),
        }
        return {"user": uid, "group": GROUP, "extra_groups": [], "cwd": home, "env": variables}

    def usage(by):
        rows = json.loads(xsched("usage", "--since", "1h", "--by", by, "--json").stdout)
        return {row[by]: row for row in rows}

    profile = machine / "root/etc/profile.d/xsched.sh"
    login = ["sh", "-c", f'[ ! -e {profile} ] || . {profile}; exec "$@"', "sh"]
    build("opencl").chmod(0o755)

    # The ordinary user's job is running before there is a scheduler.
    outsider = start("opencl", wrapped=False, prefix=login, **as_user(ORDINARY))
    outsider.tell("busy")
    server.kill()
    configure(RULES, "root/etc")
    server.start()
    assert str(profile) in xsched("enable", "--system").stdout

    # The keeper finds it, cannot steer it, and has it started again.
    rows = json.loads(xsched("list", "--all", "--json").stdout)
    (row,) = [row for row in rows if row["pid"] == outsider.pid]
    assert (row["scheduled"], row["user"], row["name"]) == (False, ORDINARY, "opencl-tenant")
    assert "not started under xsched" in cli("suspend", "--pid", outsider.pid, status=1).err
    outsider.kill()
    batch = start("opencl", wrapped=False, prefix=login, **as_user(ORDINARY))
    server.queue_of(batch, user=ORDINARY, priority=0)

    # The favoured user's work goes first, by a rule, until the keeper steps in.
    urgent = hog(server, start("opencl", wrapped=False, prefix=login, **as_user(FAVOURED)))
    assert re.search(
        rf"{urgent.pid} +\S+ +{FAVOURED} +opencl-tenant +1 +priority 3", cli("rules").out
    )
    hold(server, batch)
    cli("suspend", "--user", FAVOURED)
    batch.expect()
    urgent.kill()

    # A script meets its cap, which the device gives as its size, and the keeper raises it.
    script = shutil.copy(Path(__file__).with_name("train.py"), machine)
    training = Tenant([*login, "python3", script], **as_user(ORDINARY))
    try:
        assert training.ask("") == f"4 {CL_MEM_OBJECT_ALLOCATION_FAILURE}"
        server.queue_of(training, name="train.py", memory_bytes=64 << 20)
        sizes = run(*login, "clinfo", "--raw", **as_user(ORDINARY)).stdout
        assert re.search(rf"CL_DEVICE_GLOBAL_MEM_SIZE +{64 << 20}\n", sizes)
        configure(RULES.replace("64MiB", "96MiB"), "root/etc")
        server.queue_of(training, memory_cap_bytes=96 << 20)
        assert training.ask("") == f"2 {CL_MEM_OBJECT_ALLOCATION_FAILURE}"
    finally:
        training.kill()

    # After a restart, the hour's usage has those who have gone, and the survivor once.
    before = server.queue_of(batch, state="idle")
    xsched("server", "--stop")
    server.process.wait()
    server.start()
    server.queue_of(batch, commands_completed=before["commands_completed"])
    after = server.queue_of(batch.do("batch"), state="idle")
    users = usage("user")
    assert users.keys() == {FAVOURED, ORDINARY} and users[FAVOURED]["busy_us"] > 0
    assert users[ORDINARY]["busy_us"] == pytest.approx(after["busy_us"], rel=0.02)
    assert users[ORDINARY]["waited_us"] == pytest.approx(after["waited_us"], rel=0.02)
    assert usage("command")["train.py"]["peak_memory_bytes"] == 96 << 20
    cli("usage")  # which loads modules that the user may not be able to read
    with acting_as(pwd.getpwnam(ORDINARY).pw_uid):
        assert "train.py" in cli("usage").out

    server.queue_of(
        spawn(*login, sys.executable, "-c", ASKS_FOR_ITSELF), priority=9, scheduler="LCL"
    )
    xsched("disable", "--system")
    later = start("opencl", wrapped=False, prefix=login, **as_user(FAVOURED)).do("batch")
    assert not server.queues(later.pid)
    batch.do("batch").finish()
    wait_until(lambda: not server.queues(batch.pid))
