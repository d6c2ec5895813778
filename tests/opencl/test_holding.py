"""What the shim holds back, through each kind of loader."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
from xsched_opencl._locate import SONAME, find_loader

from tests.core.test_watcher import await_a_look
from tests.faults.tenants import hog, hold
from tests.support import ROOT, XSCHED, run, wait_until, xsched

ONE_QUEUE = """
import ctypes, sys
cl, handle = ctypes.CDLL(sys.argv[1]), ctypes.c_void_p
platform, device = handle(), handle()
cl.clGetPlatformIDs(1, ctypes.byref(platform), None)
cl.clGetDeviceIDs(platform, ctypes.c_uint64(0xFFFFFFFF), 1, ctypes.byref(device), None)
cl.clCreateContext.restype = handle
context = handle(cl.clCreateContext(None, 1, ctypes.byref(device), None, None, None))
cl.clCreateCommandQueue(context, device, ctypes.c_uint64(0), None)
"""
PYOPENCL = "import pyopencl as cl; q = cl.CommandQueue(cl.create_some_context(False))"


@pytest.fixture(scope="module")
def layerless():
    """The system's loader, made deaf to the variable that names layers."""
    folder = ROOT / "build" / "layerless"
    folder.mkdir(parents=True, exist_ok=True)
    deaf = find_loader().read_bytes().replace(b"OPENCL_LAYERS", b"OPENCL_UNUSED")
    (folder / SONAME).write_bytes(deaf)
    return folder / SONAME


def queues_taken(*command, **variables):
    result = xsched("run", "--verbose", "--", *command, env=os.environ | variables)
    return result.stderr.count("xsched: scheduling opencl queue")


@pytest.mark.parametrize("has_layers", [True, False])
def test_every_kind_of_work_is_held(server, spawn, compile_c, layerless, monkeypatch, has_layers):
    if not has_layers:
        monkeypatch.setenv("LD_LIBRARY_PATH", str(layerless.parent))
    program = spawn(XSCHED, "run", "--", compile_c(Path(__file__).with_name("every_enqueue.c")))
    assert program.stdout.readline() == "ready\n"

    def kinds_that_are(state):
        print(file=program.stdin, flush=True)
        states = dict(item.split("=") for item in program.stdout.readline().split())
        assert len(states) >= 26
        return [kind for kind in states if states[kind] == state]

    xsched("hint", "--pid", program.pid, "--priority", -256)
    kinds_that_are("ended")
    time.sleep(0.3)
    assert kinds_that_are("ended") == []
    xsched("hint", "--pid", program.pid, "--priority", 0)
    wait_until(lambda: not kinds_that_are("pending"), "every command to end")


def test_a_batch_program_waits_for_an_urgent_one(server, start):
    urgent, batch = start("opencl", "--priority", 1), start("opencl")
    hog(server, urgent)
    hold(server, batch)
    urgent.kill()
    batch.expect()


@pytest.mark.parametrize("has_layers", [True, False])
@pytest.mark.parametrize("way", ["soname", "full path", "pyopencl", "nested"])
@pytest.mark.long
def test_a_queue_is_taken_once_however_the_loader_is_found(server, layerless, way, has_layers):
    loader = find_loader() if has_layers else layerless
    by_soname = [sys.executable, "-c", ONE_QUEUE, SONAME]
    command = {
        "soname": by_soname,
        "full path": [sys.executable, "-c", ONE_QUEUE, loader],
        "pyopencl": [sys.executable, "-c", PYOPENCL],
        "nested": [XSCHED, "run", "--", *by_soname],
    }[way]
    assert queues_taken(*command, LD_LIBRARY_PATH=str(loader.parent)) == 1


@pytest.mark.long
def test_a_program_that_brings_its_own_loader_is_scheduled(server, compile_c, layerless):
    habits = ROOT / "benchmarks/yardstick/habits.c"
    expected = queues_taken(compile_c(habits), "marker")
    assert expected > 0
    assert queues_taken(compile_c(habits, f"-Wl,-rpath,{layerless.parent}"), "marker") == expected
    assert queues_taken(compile_c(habits), "marker", XSCHED_OPENCL_LIB=str(layerless)) == expected


def test_a_loader_that_arrives_unseen_is_named_with_the_cure(server, spawn, layerless):
    command = ["--", sys.executable, "-c", f"{ONE_QUEUE}\nprint(flush=True); input()", layerless]
    job = spawn(XSCHED, "run", *command, stderr=subprocess.PIPE)
    job.stdout.readline()
    await_a_look(job)
    assert "takes no layers, set XSCHED_OPENCL_LIB" in job.communicate("\n")[1]
    by_path = [sys.executable, "-c", ONE_QUEUE, layerless]
    assert queues_taken(*by_path, XSCHED_OPENCL_LIB=str(layerless)) == 1


def test_clinfo_sees_the_same_devices(server):
    def steady_lines(*prefix):
        lines = run(*prefix, "clinfo", "--raw").stdout.splitlines()
        return [line for line in lines if "_MEM_" not in line and "CLOCK" not in line]

    assert steady_lines(XSCHED, "run", "--") == steady_lines() != []
