"""Folders and sockets that cannot be used: one line says why, and the program runs."""

import os
import subprocess

import pytest

from tests.support import xsched

PRIVATE_MOUNTS = ["unshare", "--user", "--map-root-user", "--mount"]


def with_mount(options, folder):
    if subprocess.run([*PRIVATE_MOUNTS, "true"], capture_output=True).returncode:
        pytest.skip("this user may not make namespaces")
    script = f'mount -t tmpfs -o {options} tmpfs {folder} && exec "$@"'
    return [*PRIVATE_MOUNTS, "sh", "-c", script, "sh"]


@pytest.mark.parametrize(("options", "cause"), [("ro", "Read-only"), ("size=4k", "No space left")])
def test_an_unusable_cache_is_named(server, start, platform, tmp_path, options, cause):
    environment = os.environ | {"XSCHED_CACHE_DIR": str(tmp_path / "cache")}
    tenant = start(platform, prefix=with_mount(options, tmp_path), env=environment).do("batch")
    assert cause in tenant.errors
    assert "XSCHED_CACHE_DIR" in tenant.errors
    assert tenant.errors.count("\n") == 1


def test_a_read_only_home_is_named(server, start, tmp_path, monkeypatch):
    start("systolic")  # the device, which needs no home, is not what is tested
    monkeypatch.delenv("XSCHED_CACHE_DIR")
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    tenant = start("systolic", prefix=with_mount("ro", tmp_path)).do("batch")
    assert "Read-only file system: set XSCHED_CACHE_DIR" in tenant.errors
    assert tenant.errors.count("\n") == 1


def test_a_shim_replaces_a_stale_socket(server, start, platform):
    lines = xsched("env", "--platform", platform).stdout.splitlines()
    server.kill()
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
