"""NVIDIA's own libcuda.so.1, from conda-forge. With no GPU it loads, and `cuInit` fails."""

import os
import re
import shutil
import sys

import pytest
from xsched_cuda._locate import find_header

from tests.cuda.support import HERE, LAUNCH
from tests.support import ROOT, XSCHED, run

SCHEDULED = [XSCHED, "run", "--platform=cuda", "--"]
NEWEST = pytest.param(595, marks=pytest.mark.frameworks)
OLDER = [pytest.param(version, marks=pytest.mark.clients) for version in (575, 590)]
WATCHED = re.compile(
    rf"({LAUNCH.pattern}|cuCtx(Set|Push|Pop)Current|cuStream(Begin|End)Capture\w*|cuMemU?n?[Mm]ap)"
    r"(_v\d)?(_ptsz)?"
)
RUNTIME = """
import ctypes, sys
print(ctypes.CDLL(sys.argv[1]).cudaGetDeviceCount(ctypes.byref(ctypes.c_int())))
"""
# Each prints what it finds of a GPU, by way of the driver.
CLIENTS = {
    "torch": "import torch; print(torch._C._cuda_getDeviceCount())",
    "cupy": "import cupy; print(cupy.cuda.is_available())",
}


@pytest.fixture(autouse=True)
def without_a_gpu(on_stand_in, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")


def fetch(version):
    """Returns the driver's folder."""
    prefix = ROOT / "build" / "cuda-drivers" / str(version)
    if not (prefix / "cuda-compat" / "libcuda.so.1").exists():
        if not shutil.which("micromamba"):
            pytest.skip("NVIDIA's driver comes from conda-forge: install micromamba")
        options = ["--yes", "--no-deps", "--channel=conda-forge", "--prefix", prefix]
        run("micromamba", "create", *options, f"cuda-compat-impl={version}")
    return prefix / "cuda-compat"


def assert_same_look_ups(*prefix):
    command = [*prefix, sys.executable, HERE / "on_gpu" / "look_ups.py"]
    *bare, offered = run(*command).stdout.splitlines()
    result = run(*SCHEDULED, *command)
    *scheduled, round_the_shim = result.stdout.splitlines()
    assert [pair for pair in zip(bare, scheduled, strict=True) if pair[0] != pair[1]] == []
    assert len(bare) > 5000 and not result.stderr
    assert len(list(filter(WATCHED.fullmatch, offered.split()))) > 60
    assert list(filter(WATCHED.fullmatch, round_the_shim.split())) == []


def assert_starts_through_the_shim(*command):
    result = run(*SCHEDULED[:-1], "--trace-calls", "--", *command)
    assert result.stdout == run(*command).stdout
    assert "xsched: cuInit\n" in result.stderr


@pytest.mark.parametrize("version", [NEWEST, *OLDER])
def test_every_look_up_resolves_as_it_does_bare(server, monkeypatch, version):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(fetch(version)))
    assert_same_look_ups()


@pytest.mark.clients
def test_a_script_may_choose_a_newer_driver_whose_functions_have_more_variants(server, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(fetch(575)))
    assert_same_look_ups("env", f"LD_LIBRARY_PATH={fetch(595)}")


@pytest.mark.parametrize("version", [NEWEST])
def test_nvidias_runtime_takes_the_driver_as_it_does_bare(server, monkeypatch, version):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(fetch(version)))
    runtime = next(find_header().parents[1].glob("lib*/libcudart.so.*"))
    assert_starts_through_the_shim(sys.executable, "-c", RUNTIME, runtime)


@pytest.mark.clients
@pytest.mark.parametrize("name", CLIENTS)
def test_a_framework_loads_through_the_shim(server, monkeypatch, name):
    python = os.environ.get("CUDA_PYTHON", sys.executable)
    is_built_for_cuda = f"import {name} as m; assert {name != 'torch'} or m.version.cuda"
    if run(python, "-c", is_built_for_cuda, check=False).returncode:
        pytest.skip(f"set CUDA_PYTHON to a Python whose {name} is built for CUDA")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(fetch(595)))
    assert_starts_through_the_shim(python, "-c", CLIENTS[name])
