"""Folders and sockets that cannot be used: one line says why, and the program runs."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.faults.tenants import build, hog, hold
from tests.support import ROOT, run, wait_until, xsched
from xsched._server.choice import PolicyChoice
from xsched._server.client import is_listening

PRIVATE_MOUNTS = ["unshare", "--user", "--map-root-user", "--mount"]

pytestmark = pytest.mark.long


def with_mount(options, folder):
    if subprocess.run([*PRIVATE_MOUNTS, "true"], capture_output=True).returncode:
        pytest.skip("this user may not make namespaces")
    script = f'mount -t tmpfs -o {options} tmpfs {folder} && exec "$@"'
    return [*PRIVATE_MOUNTS, "sh", "-c", script, "sh"]


@pytest.mark.parametrize(
    ("options", "cause"), [("ro", "Read-only"), ("size=4k", "No space left"), ("noexec", "noexec")]
)
def test_an_unusable_cache_is_named(server, start, tmp_path, options, cause):
    environment = os.environ | {"XSCHED_CACHE_DIR": str(tmp_path / "cache")}
    tenant = start("opencl", prefix=with_mount(options, tmp_path), env=environment).do("batch")
    assert cause in tenant.errors
    assert "XSCHED_CACHE_DIR" in tenant.errors
    assert tenant.errors.count("\n") == 1
    assert server.request("status")["fallbacks"]["no_shim"] == 1


def test_a_read_only_home_is_named(server, start, tmp_path, monkeypatch):
    monkeypatch.delenv("XSCHED_CACHE_DIR")
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setenv("POCL_CACHE_DIR", f"{tmp_path}-pocl")
    monkeypatch.setenv("HOME", str(tmp_path))
    tenant = start("opencl", prefix=with_mount("ro", tmp_path)).do("batch")
    assert "Read-only file system: set XSCHED_CACHE_DIR" in tenant.errors
    assert tenant.errors.count("\n") == 1


def test_a_shim_replaces_a_stale_socket(server, start, platform):
    lines = xsched("env", "--platform", platform).stdout.splitlines()
    server.process.kill()
    server.process.wait()
    assert server.socket.is_socket()
    environment = os.environ | dict(line.split("=", 1) for line in lines)
    tenant = start(platform, wrapped=False, env=environment)
    server.queue_of(tenant)


def test_a_cache_that_became_read_only_still_serves(server, start):
    start("opencl").finish()
    cache = os.environ["XSCHED_CACHE_DIR"]
    prefix = with_mount("ro", cache)
    prefix[-2] = f'mount --bind -o ro {cache} {cache} && exec "$@"'
    tenant = start("opencl", prefix=prefix)
    server.queue_of(tenant)
    assert tenant.errors == ""


@pytest.mark.parametrize(("name", "cause"), [("long" * 30, "too long"), ("file", "not a socket")])
def test_an_unusable_socket_is_named(start, platform, socket_path, name, cause):
    socket_path.with_name("file").write_text("precious")
    environment = os.environ | {"XSCHED_SOCKET": str(socket_path.with_name(name))}
    tenant = start(platform, env=environment).do("batch")
    assert cause in tenant.errors
    assert tenant.errors.count("\n") == 1
    assert socket_path.with_name("file").read_text() == "precious"


def test_a_link_beside_the_socket_is_not_followed(socket_path, tmp_path):
    target = tmp_path / "precious"
    target.write_text("precious")
    socket_path.with_name("socket.log").symlink_to(target)
    assert "socket.log" in xsched("run", "--", "true").stderr
    assert target.read_text() == "precious"


def test_the_simulators_shims_came_with_the_installation(server, start, tmp_path):
    environment = os.environ | {"XSCHED_CACHE_DIR": str(tmp_path), "CC": "no-such-cc"}
    environment.pop("XSCHED_CFLAGS", None)
    server.queue_of(start("systolic", env=environment))
    assert xsched("run", "--platform", "npu", "true", env=environment).stderr == ""


def test_a_user_with_no_home_leaves_nothing_in_the_working_folder(socket_path, tmp_path):
    if ROOT.is_relative_to("/tmp"):
        pytest.skip("the test hides /tmp, where this checkout is")
    nobody = ["unshare", "--user", "--map-root-user", "--mount", "sh", "-c"]
    script = "mount -t tmpfs tmpfs /tmp && mkdir /tmp/here && cd /tmp/here && "
    script += "unshare --user --map-user=54321 --map-group=54321 xsched env --platform=systolic"
    with_mount("ro", tmp_path)  # which skips where there are no namespaces
    for home in ({}, {"HOME": "/nonexistent"}, {"HOME": "relative"}):
        lines = run(*nobody, f"{script} && ls -A", env={"PATH": os.environ["PATH"]} | home).stdout
        assert "XSCHED_SIM_TOOLS=/tmp/xsched-54321/" in lines
        assert all("=" in line for line in lines.splitlines())


def test_the_lines_of_env_outlast_the_cache(server, start, tmp_path, monkeypatch):
    start("opencl").finish()  # which fills the cache that is copied
    cache = tmp_path / "cache"
    for entry in Path(os.environ["XSCHED_CACHE_DIR"]).glob("opencl-" + "?" * 20):
        shutil.copytree(entry, cache / entry.name)
    monkeypatch.setenv("XSCHED_CACHE_DIR", str(cache))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    lines = xsched("env", "--platform", "opencl").stdout.splitlines()
    environment = os.environ | dict(line.split("=", 1) for line in lines)
    nested = ["run", "--platform", "opencl", "--", "printenv", "OPENCL_LAYERS"]
    assert xsched(*nested, env=environment).stdout.count("opencl.so") == 1
    shutil.rmtree(cache)
    server.queue_of(start("opencl", wrapped=False, env=environment))


@pytest.mark.parametrize("offset_s", [100_000, -1])
def test_priority_holds_across_time_namespaces(server, start, platform, offset_s):
    shifted = [*PRIVATE_MOUNTS, "--time", f"--monotonic={offset_s}", "--fork", "--kill-child"]
    if subprocess.run([*shifted, "true"], capture_output=True).returncode:
        pytest.skip("this user may not make time namespaces")
    tenant = start(platform)
    urgent = start(platform, "--priority", 1, prefix=shifted).do("hog")
    wait_until(lambda: any(queue["state"] == "running" for queue in server.queues()))
    hold(server, tenant)
    assert urgent.errors == ""
    urgent.kill()
    tenant.expect()


def test_a_clock_that_cannot_be_matched_is_named(server, start):
    lines = xsched("env", "--platform", "systolic").stdout.splitlines()
    environment = os.environ | dict(line.split("=", 1) for line in lines)
    start("systolic", wrapped=False)  # which starts the device
    without_proc = with_mount("ro", "/proc")
    without_proc[1:1] = ["--time", "--monotonic=1000", "--fork", "--kill-child"]
    tenant = start("systolic", wrapped=False, env=environment, prefix=without_proc).do("batch")
    assert "another time namespace" in tenant.errors


@pytest.mark.parametrize("removed", ["files", "folder"])
def test_a_socket_that_a_cleaner_removed_is_made_again(server, start, removed):
    server.request("policy", name="HPF")
    tenant = start("opencl")
    for path in server.socket.parent.iterdir():
        path.unlink()
    if removed == "folder":
        server.socket.parent.rmdir()
    wait_until(lambda: is_listening(server.socket), "the socket to return")
    hog(server, start("opencl", "--priority", 1))
    hold(server, tenant)
    assert "xsched_sockets_restored_total 1\n" in xsched("metrics").stdout
    assert PolicyChoice(server.socket).recall() == "HPF"


def test_a_server_whose_socket_was_taken_leaves_its_clients_to_the_new_one(server, start):
    tenant, old = start("opencl", "--priority", 3), server.process
    old.send_signal(signal.SIGSTOP)
    try:
        for path in server.socket.parent.iterdir():
            path.unlink()
        server.start()
        old.send_signal(signal.SIGCONT)
        assert old.wait(60) == 0
    finally:
        old.kill()
    server.queue_of(tenant, priority=3)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_a_program_that_no_shim_can_reach_is_named(server, tmp_path):
    program = Path(shutil.copy("/bin/true", tmp_path))
    os.chown(program, 0, 54320)
    program.chmod(0o2755)
    (line,) = xsched("run", "-p", 1, "--", program).stderr.splitlines()
    assert "gains privileges" in line


def test_a_driver_that_a_script_chooses_is_scheduled(server, tmp_path):
    script = f"OCL_ICD_VENDORS=/etc/OpenCL/vendors exec {build('opencl')}"
    without = os.environ | {"OCL_ICD_VENDORS": str(tmp_path)}
    result = xsched("run", "--verbose", "--", "sh", "-c", script, env=without, input="")
    assert "scheduling opencl queue" in result.stderr


def test_a_driver_that_is_chosen_by_its_file_is_found_and_scheduled(server):
    chosen = os.environ | {"OCL_ICD_VENDORS": str(next(Path("/etc/OpenCL/vendors").glob("pocl*")))}
    code = "import pyopencl as cl; cl.CommandQueue(cl.create_some_context(False))"
    result = xsched("run", "--verbose", "--", sys.executable, "-c", code, env=chosen)
    assert "scheduling opencl queue" in result.stderr
