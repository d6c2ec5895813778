"""`xsched run` starts a program as `env` does, and skips Python only while nothing has changed."""

import argparse
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from tests.support import ROOT, XSCHED, run, xsched
from xsched._cli.commands._options import add_program_options

PLUGIN = """
import os, pathlib, xsched
HERE, UNDECLARED = pathlib.Path(__file__).parent, False
print(file=open(HERE.parent / "asked", "a"))

class Abacus(xsched.Platform):
    name = "abacus"
    def why_unavailable(self):
        return "no beads" if (HERE.parent / "broken").exists() else None
    def inputs(self):
        beads = HERE.parent / "beads"
        return None if UNDECLARED else ["COLOUR", HERE.parent / "broken", beads, *beads.iterdir()]
    def shims(self):
        colour = os.environ.get("COLOUR", "plain")
        files = sorted(path.read_text() for path in (HERE.parent / "beads").iterdir())
        return [xsched.Shim("BEADS", pathlib.Path("-".join([colour, *files])))]

@xsched.hookimpl
def xsched_platforms():
    return [Abacus()]
"""


@pytest.fixture
def abacus(server, tmp_path, monkeypatch):
    """Starts a program under a plugin, and returns its BEADS and whether Python was asked."""
    (info := tmp_path / "site" / "abacus-1.dist-info").mkdir(parents=True)
    (info / "entry_points.txt").write_text("[xsched]\nabacus = abacus\n")
    (tmp_path / "site" / "abacus.py").write_text(PLUGIN)
    (tmp_path / "site" / "__pycache__").mkdir()
    (tmp_path / "beads").mkdir()
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    monkeypatch.setenv("XSCHED_CACHE_DIR", str(tmp_path / "cache"))

    def start(*flags):
        (tmp_path / "asked").unlink(missing_ok=True)
        result = xsched("run", "--platform=abacus", *flags, "--", "sh", "-c", "echo $BEADS")
        warnings = re.sub("xsched: nothing was scheduled.*", "", result.stderr)
        return (result.stdout + warnings).strip(), (tmp_path / "asked").exists()

    return start


def test_python_is_asked_again_only_when_a_declared_input_changes(abacus, tmp_path, monkeypatch):
    def settles_on(expected):
        assert abacus() == (expected, True)
        assert (expected, False) in (abacus() for _ in range(2))  # byte code may have been written

    settles_on("plain")
    monkeypatch.setenv("UNRELATED", "1")
    assert abacus() == ("plain", False)
    monkeypatch.setenv("COLOUR", "red")
    settles_on("red")
    (tmp_path / "beads" / "first").write_text("one")
    settles_on("red-one")
    (tmp_path / "beads" / "first").write_text("two")
    settles_on("red-two")
    (tmp_path / "site" / "abacus.py").write_text(PLUGIN.replace('"-"', '" + "'))
    settles_on("red + two")
    monkeypatch.setenv("BEADS", "own")
    settles_on("red + two:own")
    (plan,) = (tmp_path / "cache" / "plans").iterdir()
    for damaged in (b"", b"set\0", plan.read_bytes()[:-4], b"\0" * 99_999):
        plan.write_bytes(damaged)
        assert abacus() == ("red + two:own", True)
    os.utime(plan, (0, 0))
    assert abacus() == ("red + two:own", True)
    (tmp_path / "broken").touch()
    for _ in range(2):
        assert abacus() == ("own\nxsched: not scheduling abacus: no beads", True)


def test_a_plugin_that_declares_no_inputs_is_always_asked(abacus, tmp_path):
    (tmp_path / "site" / "abacus.py").write_text(PLUGIN.replace(", False", ", True"))
    assert [abacus() for _ in range(3)] == [("plain", True)] * 3


def test_a_plan_for_a_relative_path_holds_only_in_its_folder(socket_path, monkeypatch):
    monkeypatch.setenv("XSCHED_SCHEDULER", "APP")
    monkeypatch.setenv("XSCHED_SOCKET", "here")
    for folder in (socket_path.parent, socket_path.parent, Path("/usr")):
        result = xsched("run", "--", "printenv", "XSCHED_SOCKET", cwd=folder)
        assert result.stdout == f"{folder}/here\n"


def test_a_plan_still_hears_the_server_and_starts_one_that_has_gone(server, abacus):
    flags = ["--deadline", "5ms"]
    server.request("policy", name="KEDF")
    assert ("plain", False) in (abacus(*flags) for _ in range(3))
    server.process.send_signal(signal.SIGSTOP)
    assert abacus(*flags) == ("plain", False)
    server.process.send_signal(signal.SIGCONT)
    server.request("policy", name="HPF")
    assert "HPF ignores deadline" in abacus(*flags)[0]
    assert ("plain", False) in (abacus() for _ in range(2))
    server.kill()
    assert abacus() == ("plain", True)
    assert server.request("status")["pid"] != server.process.pid


def inherit_oddities():
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGCHLD, signal.SIGINT):
        signal.signal(ignored, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD, signal.SIGUSR1])
    os.close(0)
    os.close(2)


@pytest.mark.parametrize(
    "probe", [["grep", "-E", "^(Sig[PBI]|Shd|Umask)", "/proc/self/status"], ["ls", "/proc/self/fd"]]
)
def test_the_program_inherits_what_it_would_from_env(server, probe):
    def seen(*prefix):
        return subprocess.check_output([*prefix, *probe], preexec_fn=inherit_oddities)

    for _ in range(2):  # with Python, and by the plan
        assert seen(XSCHED, "run", "--") == seen("env")


def test_a_script_with_no_first_line_runs_as_under_env(server, tmp_path):
    (script := tmp_path / "script").write_text('echo "$@"')
    assert xsched("run", script, check=False).returncode == 126
    script.chmod(0o755)
    assert xsched("run", "--priority", -1, script, "--", "-x").stdout == "-- -x\n"


@pytest.mark.parametrize("variable", ["PYTHONHOME", "PYTHONPATH"])
def test_the_program_s_python_variables_are_its_own(socket_path, tmp_path, variable):
    for name in ("token", "argparse", "sitecustomize"):
        (tmp_path / f"{name}.py").write_text("print('not for xsched'); raise SystemExit(1)")
    own = os.environ | {variable: str(tmp_path), "odd name": "\udcff"}
    result = xsched("run", "--", "env", "--null", env=own, errors="surrogateescape")
    variables = dict(item.split("=", 1) for item in result.stdout.split("\0")[:-1])
    assert result.stderr == ""
    assert own.items() <= variables.items()
    added = {name for name in variables.keys() - own.keys() if name.startswith("XSCHED_")}
    ours = "JOB", "PYTHON", "PYTHON_CALLS", "SIM_TOOLS", "VULKAN_LAYER", "WATCHER"
    assert added == {f"XSCHED_{name}" for name in ours}


def test_a_program_runs_even_if_python_does_not(tmp_path):
    launcher = shutil.copy(XSCHED, tmp_path)
    (tmp_path / "xsched-python").symlink_to("/bin/false")
    result = run(launcher, "run", "--priority", 1, "--verbose", "echo", "ran")
    assert (result.stdout, result.stderr.count("running unscheduled")) == ("ran\n", 1)


def test_an_xsched_that_is_found_only_through_pythonpath_still_plans(server, tmp_path):
    launcher, python = shutil.copy(XSCHED, tmp_path), Path(f"{XSCHED}-python")
    needy = tmp_path / "xsched-python"
    needy.write_text(f'#!/bin/sh\ntest -n "$PYTHONPATH" && exec {python} "$@"\n')
    needy.chmod(0o755)
    command = [launcher, "run", "--priority=3", "printenv", "XSCHED_AUTO_XQUEUE_PRIORITY"]
    result = run(*command, env=os.environ | {"PYTHONPATH": str(tmp_path)})
    assert result.stdout == "3\n" and "running unscheduled" not in result.stderr


def test_the_launcher_knows_which_options_take_no_value():
    add_program_options(parser := argparse.ArgumentParser(add_help=False))
    names = (name for each in parser._actions if each.nargs == 0 for name in each.option_strings)
    switches = {name for name in names if name.startswith("--")}
    source = (ROOT / "tools" / "launcher" / "xsched.c").read_text()
    assert set(re.findall(r'"(--[a-z-]+)"', source)) == switches
    assert xsched("run", "--help", "echo", "ran").stdout.startswith("usage: xsched run")
