"""Real Podman, with the CDI file of `xsched cdi`, and an image that is older than the machine."""

import json
import re
import shutil

import pytest

from tests.engines import support
from tests.engines.support import MIB, WORK, Watcher, background, log_of, section, shell, write
from tests.support import run, wait_until, xsched

DOCS = section("Containers")
SETTINGS = """
[containers]
cgroups = "disabled"
netns = "none"
default_sysctls = []
default_ulimits = ["nofile=1024:1024", "nproc=1024:1024"]
[engine]
cgroup_manager = "cgroupfs"
events_logger = "none"
runtime = "crun"
"""
STORAGE = """
[storage]
driver = "vfs"
runroot = "/run/containers/storage"
graphroot = "/var/lib/containers/storage"
"""
IMAGE = "localhost/trainer:1"
containers = Watcher("container")


@pytest.fixture(scope="module", autouse=True)
def machine():
    support.install()
    write("/etc/containers/containers.conf", SETTINGS)
    write("/etc/containers/storage.conf", STORAGE)
    run("podman", "load", "--input", support.image(support.old_root(), IMAGE, ["/job"]))
    more = "[class.major]\npriority = -1\nutilization = 75\nmemory = '48MiB'\n"
    write("/etc/xsched/config.toml", DOCS["toml"][0].replace("2GiB", "32MiB") + more)
    start_server()


def start_server():
    background("server", "xsched", "server", "--group", "xsched")
    wait_until(lambda: support.succeeds("xsched", "server", "--status"))


def start(name, class_name, *options):
    device = f"xsched.local/class={class_name}"
    run("podman", "run", "--detach", "--name", name, "--device", device, *options, IMAGE)


def test_two_containers_get_their_priority_share_and_cap_under_their_names():
    shell(DOCS["console"][0].replace("IMAGE", IMAGE))
    start("serve", "major", "--user", "4321")
    cap = {"job_memory_bytes": 32 * MIB, "memory_cap_bytes": 32 * MIB}
    containers.job("train", priority=-1, utilization=25, job="train", **cap)
    containers.job("serve", priority=-1, utilization=75, uid=4321, job_memory_bytes=48 * MIB)
    output = run("podman", "logs", "train")
    assert sum(map(int, re.findall(r"got (\d+) MiB", output.stdout))) == 32
    assert output.stderr == ""
    containers.expect_shares("serve", "train")

    start("first", "urgent")
    containers.job("first", priority=1)
    containers.expect_first("first", "serve", "train")
    run("podman", "rm", "--force", "first", "serve")
    assert "train#" in xsched("top", "--interval", 0.1).stdout
    assert 'container="train"' in xsched("metrics").stdout
    usage = json.loads(xsched("usage", "--json", "--by", "job").stdout)
    assert {row["job"] for row in usage} == {"train", "serve", "first"}


def test_root_in_a_container_cannot_lift_its_class_or_remove_the_socket():
    variables = ["XSCHED_AUTO_XQUEUE_PRIORITY=9", "XSCHED_MEMORY=1GiB"]
    start("greedy", "batch", *(f"--env={variable}" for variable in variables))
    containers.job("greedy", uid=0, priority=-1, job_memory_bytes=32 * MIB)
    assert "using priority -1" in run("podman", "logs", "greedy").stderr
    removal = run("podman", "exec", "greedy", "/busybox", "rm", "/run/xsched/socket", check=False)
    assert "Read-only file system" in removal.stderr
    run("podman", "rm", "--force", "greedy")


def test_a_container_joins_the_next_server_and_runs_without_one():
    xsched("server", "--stop")
    command = ["podman", "run", "--rm", "--device", "xsched.local/class=batch", IMAGE, "/job", "1"]
    alone = run(*command)
    assert "running unscheduled" in alone.stderr and alone.stdout.count("got") == 2
    start_server()
    containers.job("train", priority=-1, utilization=25)
    assert "cannot" not in log_of("server")


def test_an_image_that_cannot_load_the_shims_still_runs():
    """One has musl for its C library, and the other none."""
    (root := WORK / "musl-root" / "lib").mkdir(parents=True)
    (musl,) = (support.ENGINES / "root/usr/lib").glob("*-linux-musl/libc.so")
    shutil.copy(musl, root / "ld-musl.so.1")
    shutil.copy("/usr/bin/busybox", root.parent)
    write(WORK / "exit.c", "void _exit(int); void _start(void) { _exit(7); }")
    linking = [
        "-nostdlib",
        f"-L{musl.parent}",
        "-l:libc.so",
        "-Wl,--dynamic-linker=/lib/ld-musl.so.1",
    ]
    run("cc", "-o", root.parent / "exit", WORK / "exit.c", *linking)
    start = [
        "podman",
        "run",
        "--rm",
        "--device",
        "xsched.local/class=batch",
        "--rootfs",
        root.parent,
    ]
    assert run(*start, "/busybox", "echo", "fine").stdout == "fine\n"
    ended = run(*start, "/exit", check=False)
    assert (ended.returncode, ended.stderr) == (7, "")
