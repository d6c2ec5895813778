"""`make test-gpu`, on the stand-in: what it makes of programs that fail, hang or cannot run."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from benchmarks.gpu import cuda, swap
from benchmarks.gpu.__main__ import play_all
from benchmarks.gpu.parts import Part
from benchmarks.gpu.report import check
from benchmarks.gpu.results import same_as_bare
from tests.support import ROOT, run, wait_until

pytestmark = pytest.mark.long


def rows_in(folder):
    text = (folder / "gpu-report.md").read_text()
    rows = re.findall(r"(?m)^\| (.*) \| (ok|MISSED|FAILED|SKIPPED) \| (.*) \|$", text)
    return {what: f"{verdict}: {found}" for what, verdict, found in rows}


def script(text):
    def rows(rig):
        yield check(text, lambda: rig.run("sh", "-c", text).stdout)

    return rows


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().split()[2] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def test_a_part_that_fails_or_hangs_loses_no_other(tmp_path):
    def broken(rig):
        yield check("so far", lambda: rows_in(tmp_path)["exit 3"])
        raise KeyError("a bug")

    hang = f"sleep 100 & echo $! >{tmp_path}/pid; wait"
    parts = [
        Part("cuda-failing", 60, script("exit 3")),
        Part("cuda-broken", 60, broken),
        Part("cuda-hanging", 1, script(hang)),
        Part("cuda-last", 60, script(r"printf 'a\033[2J\174<b>\n\377'")),
    ]
    assert play_all(parts, tmp_path, 100) == 1
    _, so_far, bug, hung, last = rows_in(tmp_path).values()
    assert so_far.startswith("ok: FAILED: status 3") and bug.startswith("FAILED: KeyError")
    assert hung == "FAILED: the part's time is up"
    assert last == "ok: a [2J/&lt;b> \ufffd"
    wait_until(lambda: not is_running(int((tmp_path / "pid").read_text())))


def test_what_the_run_has_no_time_for_is_skipped_and_that_is_no_success(tmp_path):
    assert play_all([Part("cuda-late", 60, script("true"))], tmp_path, 0) == 2
    assert rows_in(tmp_path) == {"this part": "SKIPPED: the run's time is up"}


def test_a_client_is_judged_against_its_bare_run(tmp_path, cutask):
    work = f"{cutask} 1 2 10 0 >/dev/null"
    clients = {
        "same": f"{work}; echo one: 1",
        "changed": f"{work}; echo one: ${{LD_PRELOAD:+2}}",
        "unsteady": f"{work}; echo one: $$",
        "unscheduled": "echo one: 1",
        "broken": "exit 1",
        "partly broken": f"{work}; echo one: raised OSError",
    }

    def rows(rig):
        return (check(name, same_as_bare, rig, "sh", "-c", text) for name, text in clients.items())

    assert play_all([Part("cuda-clients", 200, rows)], tmp_path, 250) == 1
    verdicts = [text.partition(":")[0] for text in rows_in(tmp_path).values()]
    assert verdicts == ["ok", "FAILED", "SKIPPED", "FAILED", "SKIPPED", "SKIPPED"]


def test_a_launch_that_goes_round_the_shim_shows(tmp_path, launch_path):
    part = Part(
        "cuda-count", 200, lambda rig: cuda.count_launches(rig, launch_path, "counted_sections")
    )
    assert play_all([part], tmp_path, 250) == 1
    rows = rows_in(tmp_path)
    assert rows["public"] == "ok: the profiler saw 5 kernels and transfers, and xsched 5"
    assert rows["private"].startswith("FAILED") and "and xsched 4" in rows["private"]


@pytest.mark.long
def test_the_swap_part_passes_on_the_stand_in(tmp_path, driver, monkeypatch):
    monkeypatch.setenv("STAND_IN_MEMORY", str(tmp_path / "memory"))
    monkeypatch.setenv("PATH", str(driver), prepend=":")
    monkeypatch.setattr(swap, "MOST_FREE_MIB", 512)
    assert play_all([Part("cuda-swap", 200, swap.two_tenants)], tmp_path, 250) == 0
    assert len(rows_in(tmp_path)) == 3


def test_missing_clients_and_a_broken_nvcc_are_each_skipped(tmp_path, monkeypatch):
    (nvcc := tmp_path / "nvcc").write_text("#!/bin/sh\necho no host compiler >&2; exit 1\n")
    nvcc.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setattr(cuda, "PYTHON", "/nonexistent/python")
    assert play_all([Part("cuda-clients", 200, cuda.other_clients)], tmp_path, 250) == 2
    rows = list(rows_in(tmp_path).values())
    assert ["python is missing" in row for row in rows] == [True] * 3 + [False] * 2
    assert rows[3:] == ["SKIPPED: nvcc: status 1: no host compiler"] * 2


@pytest.mark.clients
def test_it_runs_from_the_kit_and_leaves_the_clients_their_environment(tmp_path, monkeypatch):
    tree = tmp_path / "tree"
    for name in run("git", "ls-files", "-z", cwd=ROOT).stdout.split("\0")[:-1]:
        (tree / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, tree / name)
    (tree / ".venv").symlink_to(sys.prefix)
    run(tree / "tools/make_gpu_kit.sh")
    (tree / ".venv").unlink()
    assert sum(path.stat().st_size for path in tree.rglob("*")) < 60 << 20

    (python := tmp_path / "python").write_text(f"#!/bin/sh\nenv >{tmp_path}/env; exit 1\n")
    python.chmod(0o755)
    monkeypatch.setenv("CUDA_PYTHON", str(python))
    names = "cuda-start", "cuda-torch", "cuda-caps"
    assert (
        run(
            tree / "tools/test_gpu.sh", tmp_path / "out", *names, check=False, timeout=280
        ).returncode
        == 2
    )
    passed = [what for what, text in rows_in(tmp_path / "out").items() if text.startswith("ok")]
    assert passed == ["a tiny program", "look-ups", "the driver API and NVML", "suspending cutask"]
    assert not re.search("(?m)^(PYTHONPATH|.*gpu-kit)", (tmp_path / "env").read_text())
