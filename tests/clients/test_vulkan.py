"""Real Vulkan programs give the same output scheduled as bare, on an old Mesa and a current one."""

import functools
import os
import sys

import pytest

from benchmarks.vulkan_programs import llama_command
from tests.clients.support import FETCHED, MARKS, require
from tests.support import ROOT, XSCHED, run
from tests.vulkan.support import HERE, VALIDATION, YARDSTICK, build, complaints, driver, lavapipe

pytestmark = MARKS

DRIVERS = {"debian": lavapipe(), "current": FETCHED / "mesa/share/vulkan/icd.d" / lavapipe().name}
MODES = {"alone": (), "always": (), "preempted": (), "level-2": ("--level=2",)}
FILTERS = "format=yuv420p,hwupload,gblur_vulkan,scale_vulkan=160:120,hwdownload,format=yuv420p"
FFMPEG = "ffmpeg -v error -init_hw_device vulkan=v:0 -filter_hw_device v -f lavfi"
FFMPEG += f" -i testsrc2=size=320x240:rate=25:duration=0.24 -vf {FILTERS} -f framemd5 -"
COMMANDS = {
    "ffmpeg": FFMPEG.split,
    "llama.cpp": lambda: [*llama_command(), 8],
    "ncnn": lambda: [sys.executable, "-m", "benchmarks.vulkan_programs", "ncnn"],
    "wgpu": lambda: [sys.executable, "-m", "benchmarks.vulkan_programs", "wgpu"],
}


@pytest.fixture(params=DRIVERS)
def mesa(request, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(tmp_path))
    for name, value in driver(require(DRIVERS[request.param])).items():
        monkeypatch.setenv(name, value)
    if request.param == "current":
        monkeypatch.setenv("PATH", f"{FETCHED}/mesa/bin:{os.environ['PATH']}")
        monkeypatch.setenv("VULKAN_SDK", str(FETCHED / "mesa"))
        # Or a program that has loaded the system's could not load this Mesa.
        monkeypatch.setenv("LD_PRELOAD", str(FETCHED / "mesa/lib/libxcb-dri3.so.0"))
    return request.param


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("vulkan")


@pytest.fixture(params=MODES)
def schedule(request, mesa, server, spawn, folder):
    """Runs a command in one mode, and checks that it was scheduled, and cut where it must be."""
    mode = request.param
    if mode in ("preempted", "level-2"):
        urgent = [build(YARDSTICK / "vktask.c", folder), 2, 64, 100, 1e6, "p"]
        rival = spawn(XSCHED, "run", "--priority=1", "--", *urgent)
        assert rival.stdout.readline() == "ready\n"

    def scheduled(*command, computes=True):
        cut = {"XSCHED_VULKAN_CUT": "always" if mode == "always" else "auto"}
        result = run(XSCHED, "run", *MODES[mode], "--", *command, env=os.environ | cut, cwd=ROOT)
        assert "xsched: " not in result.stdout + result.stderr
        queues = [q for q in server.request("names")["queues"] if "vktask" not in q["command"]]
        assert sum(queue["commands_completed"] for queue in queues)
        is_cut = any(queue["launches_sliced"] for queue in queues)
        assert is_cut == (computes and mode in ("always", "level-2")), queues
        return result.stdout

    return scheduled


@functools.cache
def bare(mesa, *command):
    return run(*command, cwd=ROOT).stdout


@pytest.mark.parametrize("name", COMMANDS)
def test_output_is_the_same_bit_for_bit(mesa, schedule, name):
    command = COMMANDS[name]()
    assert schedule(*command) == bare(mesa, *command) != ""


def test_habits(mesa, schedule, folder):
    cases = build(HERE / "cases.c", folder)
    assert schedule(cases) == bare(mesa, cases)


def test_vkcube_renders(schedule):
    schedule("xvfb-run", "-a", "vkcube", "--c", 30, computes=False)


@pytest.mark.parametrize("name", COMMANDS)
def test_validation_reports_nothing_new(server, name, tmp_path):
    variables = driver(lavapipe()) | VALIDATION | {"XDG_RUNTIME_DIR": str(tmp_path)}
    options = {"env": os.environ | variables | {"XSCHED_VULKAN_CUT": "always"}, "cwd": ROOT}
    without = run(*COMMANDS[name](), check=False, **options)
    ours = run(XSCHED, "run", "--", *COMMANDS[name](), check=False, **options)
    assert ours.returncode == without.returncode
    assert complaints(ours.stdout + ours.stderr) <= complaints(without.stdout + without.stderr)
    assert any(queue["launches_sliced"] for queue in server.request("names")["queues"])
