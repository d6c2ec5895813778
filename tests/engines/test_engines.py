"""Runs the tests of each real engine in a box of its own, and looks for what that left behind."""

import os
import sys
from pathlib import Path

import pytest

from tests.support import ROOT, run

HERE = Path(__file__).parent
pytestmark = [
    pytest.mark.engines,
    pytest.mark.skipif(os.geteuid() != 0, reason="the engines need root"),
]


def traces():
    places = ["/etc", "/etc/systemd/system", "/usr/local/bin", "/var/lib", "/var/log", "/opt"]
    groups = Path("/sys/fs/cgroup")
    return {
        "files": [sorted(os.listdir(place)) for place in places],
        "sockets": [path for path in ("/run/xsched", "/run/containerd") if os.path.exists(path)],
        "groups": [*groups.glob("xsched-engines-*"), *groups.glob("*/xsched-engines-*")],
        "mounts": Path("/proc/self/mountinfo").read_text(),
        "links": sorted(os.listdir("/sys/class/net")),
        "users": Path("/etc/passwd").read_text(),
    }


@pytest.mark.timeout(600)
@pytest.mark.parametrize("engine", ["podman", "systemd", "slurm", "kubernetes"])
def test_an_engine(engine):
    # The box is a machine of its own, on which xsched has its usual places.
    environment = {name: os.environ[name] for name in ("PATH", "XSCHED_CACHE_DIR")}
    inside = HERE / f"inside_{engine}.py"
    tests = [
        sys.executable,
        "-m",
        "pytest",
        "-qx",
        "--noconftest",
        "-p",
        "no:cacheprovider",
        inside,
    ]
    before = traces()
    # Should it hang, this signal lets the box clear itself away.
    command = ["timeout", "560", HERE / "box.sh", *tests]
    output = run(*command, cwd=ROOT, env=environment, timeout=590).stdout
    assert f"\n{inside.read_text().count('def test_')} passed" in output, output
    assert traces() == before
