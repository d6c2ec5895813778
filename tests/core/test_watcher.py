"""A job that was given a hint or a cap, and ends with nothing scheduled, says so in one line."""

import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.autogen.support import build_library, build_program
from tests.faults.tenants import build
from tests.support import XSCHED, run, wait_until, xsched

NO_DEVICE = "xsched: nothing was scheduled: sh was not seen to use a device\n"
pytestmark = pytest.mark.usefixtures("server")


def said(script, *flags):
    return xsched("run", *flags, "--", "sh", "-c", script, check=False).stderr


def watcher_of(process):
    """Its pid, while it has the job's FIFO open."""
    for name in Path("/proc").glob("[0-9]*/comm"):
        with contextlib.suppress(OSError):
            links = name.parent.glob("fd/*") if name.read_text() == "xsched\n" else ()
            is_ours = any(f"/jobs/{process.pid}-" in os.readlink(link) for link in links)
            if is_ours and os.getsid(pid := int(name.parent.name)) == pid:
                return pid
    return None


def await_a_look(process):
    def pauses():
        return int(status.read_text().split("\nvoluntary_ctxt_switches:")[1].split()[0])

    status = Path(f"/proc/{wait_until(lambda: watcher_of(process))}/status")
    before = pauses()
    wait_until(lambda: pauses() > before + 3, "the watcher to look at the job")


@pytest.mark.parametrize("flags", [["-p", -256], ["--memory", "1GiB"], ["--utilization", 5]])
def test_there_is_one_line_for_the_job_and_none_for_its_helpers(flags):
    assert said("/bin/true; /bin/true", *flags) == NO_DEVICE


def test_it_is_said_however_the_job_ends_and_once_when_runs_are_nested():
    assert said("kill -9 $$", "-p", 1) == NO_DEVICE
    assert said("xsched run -- sh -c :", "-p", 1) == NO_DEVICE


def test_nothing_is_said_without_cause():
    assert said(":") == ""
    assert said(f"/bin/true; {build('systolic')} </dev/null; /bin/true", "-p", 1) == ""
    assert said(f"{build('opencl')} </dev/null", "-p", 1) == ""
    assert xsched("run", "-p", 1, "no-such-program", check=False).stderr.count("\n") == 1


def test_a_job_that_goes_on_in_the_background_is_not_judged(tmp_path):
    os.mkfifo(gate := tmp_path / "gate")
    try:
        assert said(f"cat {gate} >/dev/null 2>&1 &", "-p", 1) == ""
    finally:
        gate.write_text("")


@pytest.mark.parametrize(
    ("library", "words"),
    [
        ("libcuda.so.1", "loaded cuda, which needs `xsched run --platform cuda`"),
        ("libEGL_mesa.so.0", "drew with OpenGL: with MESA_LOADER_DRIVER_OVERRIDE=zink"),
        ("flatpak", "ran in Flatpak's sandbox"),
    ],
)
def test_what_a_helper_loads_gives_the_cause(spawn, tmp_path, library, words):
    (tmp_path / "empty.c").write_text("int nothing(void) { return 0; }")
    path = build_library(tmp_path / library, tmp_path / "empty.c")
    code = f"import ctypes; ctypes.CDLL('{path}'); print(flush=True); input()"
    command = ["sh", "-c", '"$@"; :', "sh", sys.executable, "-Sc", code]
    job = spawn(XSCHED, "run", "-p", 1, "--", *command, stderr=subprocess.PIPE)
    job.stdout.readline()
    await_a_look(job)
    (line,) = job.communicate("\n")[1].splitlines()
    assert words in line


def test_a_linked_library_gives_the_cause_however_short_the_job(tmp_path):
    (tmp_path / "main.c").write_text("int main(void) { return 0; }")
    library = build_library(tmp_path / "libcuda.so.1", tmp_path / "main.c")
    flags = ["-Wl,--no-as-needed", library]
    program = build_program(tmp_path / "main", tmp_path / "main.c", library, *flags)
    assert "main loaded cuda, which needs" in xsched("run", "-p", 1, "--", program).stderr


def test_work_that_goes_round_a_layer_is_named_even_without_a_hint(spawn):
    # PoCL looks for its linker on the path, unless it has compiled the kernel before.
    emptied = ["env", "-i", f"PATH={os.environ['PATH']}"]
    job = spawn(XSCHED, "run", "--", *emptied, build("opencl"), stderr=subprocess.PIPE)
    assert job.stdout.readline() == "ready\n"
    await_a_look(job)
    assert "loaded opencl, but no work reached its shim" in job.communicate()[1]
    assert xsched("run", "--", "clinfo", "--list").stderr == ""


def test_the_watcher_is_no_child_takes_no_signal_and_leaves_with_the_first_queue(spawn):
    script = f"echo; read line; exec {build('systolic')}"
    job = spawn(XSCHED, "run", "-p", 1, "--", "sh", "-c", script)
    job.stdout.readline()
    await_a_look(job)
    watcher = watcher_of(job)
    assert f"PPid:\t{job.pid}\n" not in Path(f"/proc/{watcher}/status").read_text()
    assert "read line" not in Path(f"/proc/{watcher}/cmdline").read_text()
    os.kill(watcher, signal.SIGTERM)
    await_a_look(job)
    print(file=job.stdin, flush=True)
    wait_until(lambda: not watcher_of(job))
    assert job.poll() is None


def test_a_reader_sees_the_end_of_a_stream_that_the_job_has_closed(spawn):
    job = spawn(XSCHED, "run", "-p", 1, "sh", "-c", "exec 2>&-; read line", stderr=subprocess.PIPE)
    assert job.stderr.read() == ""
    assert job.poll() is None


def test_a_run_changes_only_the_variables_that_exist_to_add_layers():
    theirs = {"XDG_CONFIG_DIRS": "/etc/own", "VK_ICD_FILENAMES": "/one.json"}
    for environment in (dict(os.environ), os.environ | theirs):
        bare, ours = (
            set(run(*prefix, "env", "-0", env=environment).stdout.split("\0"))
            for prefix in ([], [XSCHED, "run", "-p", 1, "--"])
        )
        changed = {item.partition("=")[0] for item in bare ^ ours if not item.startswith("XSCHED_")}
        assert changed == {"LD_PRELOAD", "OPENCL_LAYERS"}
