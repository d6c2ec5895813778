"""A real systemd, as the first process of a machine, with our unit and `xsched enable --system`."""

import json
import os
import shutil
from pathlib import Path

import pytest

from tests.engines import support
from tests.engines.support import JOB, MIB, Watcher, background, section, write
from tests.support import ROOT, run, wait_until

DOCS = section("Services")
UNITS = "/etc/systemd/only-these"
MORE_RULES = """
[[rule]]
cgroup = "serve.service"
priority = -1
utilization = 75
memory = "48MiB"
"""


@pytest.fixture(scope="module")
def inside():
    """The words that run a command on the machine whose first process is systemd."""
    support.install()
    write("/etc/xsched/config.toml", DOCS["toml"][0].replace("2GiB", "32MiB") + MORE_RULES)
    run("xsched", "enable", "--system", "--platform", "opencl", check=False)
    # None of the machine's own units may start.
    for target in ("default", "sysinit", "basic", "multi-user", "shutdown"):
        write(f"{UNITS}/{target}.target", "[Unit]\n")
    shutil.copy(ROOT / "packaging" / "xsched.service", UNITS)
    # This installation may be in a home, which the unit would hide.
    write(f"{UNITS}/xsched.service.d/test.conf", "[Service]\nProtectHome=no\nExecStartPre=\n")
    run("useradd", "--system", "--groups", "xsched", "worker")
    for name in ("render", "serve", "first"):
        service = (
            f"[Service]\nUser=worker\nExecStart={JOB}\nStandardOutput=file:/var/tmp/{name}.log"
        )
        service += f"\nEnvironment=POCL_CACHE_DIR=/var/tmp/{name}"
        write(f"{UNITS}/{name}.service", service)
    variables = {
        "container": "xsched-test",
        "SYSTEMD_UNIT_PATH": UNITS,
        "SYSTEMD_GENERATOR_PATH": "/none",
    }
    machine = ["unshare", "--pid", "--fork", "--mount-proc", "/lib/systemd/systemd"]
    outer = background("systemd", *machine, env=variables | {"PATH": os.environ["PATH"]})
    children = Path(f"/proc/{outer.pid}/task/{outer.pid}/children")
    prefix = ["nsenter", "--target", wait_until(children.read_text).strip(), "--pid", "--mount"]
    wait_until(lambda: support.succeeds(*prefix, "systemctl", "is-active", "default.target"))
    return prefix


def test_two_services_get_their_priority_share_and_cap_under_their_names(inside):
    units = Watcher("unit", inside)
    run(*inside, "systemctl", "start", "xsched")
    wait_until(lambda: support.succeeds(*inside, "xsched", "server", "--status"))
    run(*inside, "bash", "-ec", DOCS["console"][0].replace("# ", ""))
    run(*inside, "systemctl", "start", "serve")
    cap = {"job_memory_bytes": 32 * MIB, "memory_cap_bytes": 32 * MIB}
    units.job("render.service", user="worker", priority=-1, utilization=25, **cap)
    units.job("serve.service", priority=-1, utilization=75, job_memory_bytes=48 * MIB)
    units.expect_shares("serve.service", "render.service")

    run(*inside, "systemctl", "start", "first")
    units.job("first.service", priority=0)
    units.expect_first("first.service", "serve.service", "render.service")
    run(*inside, "systemctl", "stop", "first", "serve")
    usage = json.loads(units.xsched("usage", "--json", "--by", "job").stdout)
    assert {row["job"] for row in usage} == {"render.service", "serve.service", "first.service"}


def test_services_join_the_server_whichever_starts_first(inside):
    units = Watcher("unit", inside)
    run(*inside, "systemctl", "restart", "xsched")
    units.job("render.service", utilization=25)
    run(*inside, "systemctl", "stop", "xsched", "render")
    run(*inside, "systemctl", "start", "serve")
    run(*inside, "systemctl", "start", "xsched")
    units.job("serve.service", utilization=75)
