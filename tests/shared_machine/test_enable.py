"""`xsched enable` and `disable`, in a home and a root of the test's own."""

import json
import os
import shutil
from pathlib import Path

import pytest

from tests.faults.tenants import build
from tests.support import XSCHED, run, wait_until
from xsched._launch.enable.record import folder_for
from xsched.build import LIBRARY

GENERATOR = Path("/usr/lib/systemd/user-environment-generators/30-systemd-environment-d-generator")


def snapshot(*folders):
    paths = (path for folder in folders for path in folder.rglob("*"))
    return {path: (path.lstat().st_mode, path.is_file() and path.read_bytes()) for path in paths}


def variables(*command, **options):
    return dict(line.split("=", 1) for line in run(*command, **options).stdout.splitlines())


def login(*command):
    return ["sh", "-c", '. ~/.profile && exec "$@"', "sh", *command]


def bare(**more):
    return {"HOME": os.environ["HOME"], "PATH": os.environ["PATH"], **more}


@pytest.fixture
def home(machine, monkeypatch):
    (home := machine / "home" / "my home").mkdir()
    monkeypatch.setenv("HOME", str(home))
    return home


@pytest.mark.parametrize("scope", [[], ["--system"]])
def test_it_says_what_it_wrote_and_undoes_exactly_that(machine, home, cli, scope):
    (machine / "root/etc/systemd").mkdir(parents=True)
    (machine / "root/etc/environment").write_text("LANG=C\n")
    (home / "dotfiles").write_bytes(b"# caf\xe9\r\nalias l=ls")
    (home / "dotfiles").chmod(0o640)
    (home / ".bashrc").symlink_to("dotfiles")
    (home / ".zshenv").touch()
    before = snapshot(home, machine / "root")
    said = cli("enable", *scope).out
    once = snapshot(home, machine / "root")
    changed = {path for path in once if once[path] != before.get(path) and path.is_file()}
    outside = {path for path in changed if not path.is_relative_to(folder_for(bool(scope)))}
    assert len(outside) >= 3
    assert {path.name for path in outside if str(path) not in said} <= {"dotfiles"}
    cli("enable", *scope)
    assert all(path.read_bytes() == once[path][1] for path in outside)
    cli("disable", *scope)
    assert snapshot(home, machine / "root") == before
    assert "not enabled" in cli("disable", *scope).out


def test_later_edits_outlast_disable_and_a_lost_record_does_not_prevent_it(home, cli):
    cli("enable")
    profile = home / ".profile"
    profile.write_text(f"above\n{profile.read_text()}below\n")
    shutil.rmtree(folder_for(False))
    cli("disable")
    assert [path for path in home.rglob("*") if path.is_file()] == [profile]
    assert profile.read_text() == "above\nbelow\n"


def test_a_failure_leaves_nothing_behind(home, cli, monkeypatch):
    assert "simulated" in cli("enable", "--platform", "systolic", status=1).err
    monkeypatch.setenv("XDG_DATA_HOME", str(home / "$(date)"))
    assert "cannot hold" in cli("enable", status=1).err
    assert not list(home.iterdir())


def test_later_programs_are_scheduled_with_neither_prefix_nor_cache(server, home, start, cli):
    cli("enable")
    tenant = start("opencl", wrapped=False, prefix=login()).do("batch")
    server.queue_of(tenant)
    mapped = Path(f"/proc/{tenant.pid}/maps").read_text()
    assert os.environ["XSCHED_CACHE_DIR"] not in mapped and str(LIBRARY) not in mapped

    added = variables(*login("env"), env=bare())
    assert not {"LD_LIBRARY_PATH", "LD_PRELOAD"} & added.keys()
    assert "xsched/enabled" not in run(*login("cat", "/proc/self/maps")).stdout
    # Whichever comes first, a program gets the layer once.
    run_it = [XSCHED, "run", "--"]
    for command in (login(*run_it), [*run_it, *login()], login(*login())):
        assert run(*command, "printenv", "OPENCL_LAYERS").stdout.count("opencl.so") == 1


def test_a_server_renews_the_copies_after_an_upgrade(home, cli):
    def stamp():
        return json.loads(record.read_text())["stamp"]

    cli("enable")
    record, copy = folder_for(False) / "record.json", folder_for(False) / "shims" / LIBRARY.name
    assert cli("enable", "--renew").out == ""
    present, profile = stamp(), (home / ".profile").read_text()
    record.write_text(record.read_text().replace(present, "an earlier installation"))
    with copy.open("ab") as file:
        file.write(b"an earlier library")
    result = run(*login(build("opencl")), input="step\n", env=os.environ | {"XSCHED_VERBOSE": "1"})
    assert "scheduling opencl queue" in result.stderr  # by a server that it started itself
    wait_until(lambda: stamp() == present)
    assert copy.read_bytes() == LIBRARY.read_bytes()
    assert (home / ".profile").read_text() == profile


@pytest.mark.parametrize("reader", ["bash", "zsh", "fish", "systemd"])
def test_each_reader_puts_the_shims_before_what_was_there(home, cli, reader):
    commands = {"bash": ["bash", "--noprofile", "-ic", "env"], "systemd": [GENERATOR]}
    command = commands.get(reader, [reader, "-c", "env"])
    if not shutil.which(command[0]):
        pytest.skip(f"{reader} is not installed")
    (home / ".config/fish").mkdir(parents=True)
    for name in (".bashrc", ".zshrc"):
        (home / name).touch()
    cli("enable")
    layer = folder_for(False) / "shims/opencl/libxsched_opencl.so"
    found = variables(*command, env=bare(OPENCL_LAYERS="theirs.so"), start_new_session=True)
    assert found["OPENCL_LAYERS"].strip('"') == f"{layer}:theirs.so"
    assert found["OCL_ICD_FILENAMES"].strip('"') == str(layer)


def test_the_systems_files_keep_what_was_there(machine, cli):
    (etc := machine / "root/etc").mkdir()
    (etc / "environment").write_text('OPENCL_LAYERS="theirs.so"\n')
    cli("enable", "--system", "--platform", "opencl")
    found = variables("sh", "-ac", f". {etc}/environment; env", env=bare())
    assert found["OPENCL_LAYERS"].endswith("/libxsched_opencl.so:theirs.so")
