"""`xsched enable` and `disable`, in a home and a root of the test's own."""

import errno
import json
import os
import re
import shutil
from pathlib import Path

import pytest

from tests.faults.tenants import build
from tests.support import XSCHED, run, wait_until
from xsched._launch.enable import startup
from xsched._launch.enable.record import folder_for
from xsched._server import history
from xsched.build import LIBRARY

LAYERS = {"OPENCL_LAYERS"}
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
    monkeypatch.setenv("SHELL", "/bin/sh")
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
    assert [path for path in home.rglob("*") if path.is_file() and path.suffix != ".json"] == [
        profile
    ]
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


READERS = {
    "sh": ["sh", "-lc"],
    "bash": ["bash", "-ic"],
    "zsh": ["zsh", "-c"],
    "fish": ["fish", "-c"],
}


def changed_names(before, after):
    names = {name for name, _ in before.items() ^ after.items()}
    return {name for name in names if not name.startswith("XSCHED_")}


@pytest.mark.parametrize("reader", READERS)
def test_each_shell_adds_the_layers_and_changes_nothing_else(home, cli, reader):
    def seen(command, **more):
        words = [*READERS[reader], command]
        return run(*words, env=bare(**more), start_new_session=True).stdout.splitlines()

    def settings(**more):
        return dict(line.split("=", 1) for line in seen("env", **more))

    def libraries():
        return {line.split()[-1] for line in seen("cat /proc/self/maps") if ".so" in line}

    if not shutil.which(reader):
        pytest.skip(f"{reader} is not installed")
    (home / ".config/fish").mkdir(parents=True)
    for name in (".bashrc", ".zshrc"):
        (home / name).touch()
    before, loaded = settings(), libraries()
    cli("enable")
    assert (changed_names(before, settings()), libraries()) == (LAYERS, loaded)
    layer = folder_for(False) / "shims/opencl/libxsched_opencl.so"
    found = settings(OPENCL_LAYERS="theirs.so", XSCHED_PYTHON="/own")
    assert (found["OPENCL_LAYERS"], found["XSCHED_PYTHON"]) == (f"{layer}:theirs.so", "/own")
    assert settings(OPENCL_LAYERS=found["OPENCL_LAYERS"])["OPENCL_LAYERS"].count(str(layer)) == 1


@pytest.mark.skipif(not GENERATOR.exists(), reason="systemd is not installed")
def test_systemds_generator_adds_the_layers_and_changes_nothing_else(home, cli):
    before = variables(GENERATOR, env=bare())
    cli("enable")
    found = variables(GENERATOR, env=bare(OPENCL_LAYERS="theirs.so"))
    assert changed_names(before, found) == LAYERS
    assert found["OPENCL_LAYERS"].strip('"').endswith("/libxsched_opencl.so:theirs.so")


@pytest.mark.parametrize(
    ("shell", "file", "text", "complaint"),
    [
        ("sh", ".profile", "# mine\nreturn\n", None),
        ("zsh", ".zshenv", "export ZDOTDIR=$HOME/zsh\n", None),
        ("sh", ".profile", "unset OPENCL_LAYERS\n", "a login with /bin/sh lacks OPENCL_LAYERS="),
        ("bash", ".bashrc", "OPENCL_LAYERS=/own\n", "a terminal with /bin/bash lacks"),
        ("sh", ".profile", "exec true\n", "ran no command"),
        ("sh", ".profile", "export XSCHED_PYTHON=/bin/false\n", "cannot start a server"),
        ("sh", ".profile", "export XDG_DATA_HOME=/data\n", "has XDG_DATA_HOME=/data"),
        ("odd", "odd", "#!/bin/sh\nexec env -0\n", "not ones that xsched knows"),
    ],
)
def test_it_tries_the_shell(home, cli, monkeypatch, shell, file, text, complaint):
    (home / file).write_text(text)
    (home / file).chmod(0o755)
    (home / "zsh").mkdir()
    (home / "zsh/.zshrc").touch()
    if not (path := shutil.which(shell, path=f"/bin:{home}")):
        pytest.skip(f"{shell} is not installed")
    monkeypatch.setenv("SHELL", path)
    if shell == "zsh":
        monkeypatch.setenv("ZDOTDIR", str(home / "zsh"))
    said = cli("enable")
    assert ("Programs are scheduled" in said.out) == (not complaint)
    assert complaint in said.err if complaint else said.err == ""


def test_doctor_tries_the_shell_and_names_a_damaged_history(server, home, cli):
    def report(status):
        return cli("doctor", "--platform=systolic", status=status).out

    cli("enable")
    assert "a login with /bin/sh has xsched's variables; this shell lacks" in report(0)
    server.kill()
    with (home / ".profile").open("a") as file:
        file.write("unset OPENCL_LAYERS\n")
    (state := Path(os.environ["XSCHED_STATE_DIR"])).mkdir(exist_ok=True)
    (path := state / history.FILE_NAME).touch()
    history.record(path, [])
    path.write_bytes(path.read_bytes()[:8192].ljust(path.stat().st_size, b"x"))
    failures = dict(re.findall(r"FAIL +(\w+) +(.*)", report(1)))
    assert "lacks OPENCL_LAYERS" in failures["enable"] and "move it away" in failures["history"]


def test_a_copied_home_is_disabled_and_the_original_is_not(home, cli, monkeypatch):
    (home / "dotfiles").touch()
    (home / ".bashrc").symlink_to(home / "dotfiles")
    cli("enable")
    before, copy = snapshot(home), shutil.copytree(home, home.with_name("copy"), symlinks=True)
    monkeypatch.setenv("HOME", str(copy))
    cli("disable")
    assert snapshot(home) == before
    assert {path.name for path in copy.rglob("*")} == {".bashrc", "dotfiles"}


def test_links_owners_and_lines_inside_the_block_are_kept(home, cli):
    (profile := home / ".profile").write_text("a=1\n")
    os.link(profile, home / "tracked")
    if os.geteuid() == 0:
        os.chown(profile, 54321, 54321)
    before = profile.stat()
    cli("enable")
    own = "export XSCHED_PYTHON=/opt/xsched/bin/python\nif true; then\n  b=2\nfi\n"
    profile.write_text(profile.read_text().replace("# <<<", f"{own}# <<<"))
    cli("enable")
    cli("disable")
    assert (home / "tracked").read_text() == f"{own}a=1\n"
    assert profile.stat()[:6] == before[:6]


def test_a_file_that_cannot_be_written_does_not_stop_the_rest(home, cli, monkeypatch):
    def refuse_the_profile(path, text):
        if path.name == ".profile":
            raise OSError(errno.EROFS, "Read-only file system")
        write(path, text)

    (home / ".bashrc").touch()
    cli("enable")
    write = startup._write
    with monkeypatch.context() as patch:  # root may write a file whatever its mode
        patch.setattr(startup, "_write", refuse_the_profile)
        assert ".profile (Read-only file system)" in cli("disable", status=1).err
    assert (home / ".bashrc").read_text() == ""
    cli("disable")
    assert list(home.iterdir()) == [home / ".bashrc"]


@pytest.mark.parametrize("is_renewed", [False, True])
def test_what_version_1_wrote_is_renewed_and_undone_in_a_moved_home(home, cli, is_renewed):
    saved = json.loads(Path(__file__).with_name("enabled_version_1.json").read_text())
    own = {".profile": "if true; then\n  b=2\nfi\n", ".config/fish/conf.d/xsched.fish": "set b 2\n"}
    for name, text in saved.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(re.sub("(?m)^(?=fi$|end$)", own.get(name, ""), text))
    if is_renewed:
        cli("enable", "--renew")
        found = variables(*login("env"), env=bare())
        assert "XDG_CONFIG_DIRS" not in found and Path(found["OPENCL_LAYERS"]).exists()
    cli("disable")
    left = {str(p.relative_to(home)): p.read_text() for p in home.rglob("*") if p.is_file()}
    assert left == own | {".profile": f"a=1\n{own['.profile']}"}


def test_the_systems_files_keep_what_was_there(machine, cli):
    (etc := machine / "root/etc").mkdir()
    (etc / "environment").write_text('OPENCL_LAYERS="theirs.so"\n')
    cli("enable", "--system", "--platform", "opencl")
    found = variables("sh", "-ac", f". {etc}/environment; env", env=bare())
    assert found["OPENCL_LAYERS"].endswith("/libxsched_opencl.so:theirs.so")
