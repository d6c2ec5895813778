"""How the shim is found and turned on, and what is said when it can't be."""

import json
import os
import shlex
import shutil
import sys

import pytest
from xsched_cuda import _locate

from tests.cuda.support import HERE, KEY, OTHER_KEY, build
from tests.support import ROOT, XSCHED, run, xsched
from xsched import XschedError

TINY = (1, 2, 10, 0)
KEYS = """
from xsched_cuda._driver import call, current, handle_from
from xsched_cuda.hal import CudaQueue
call("cuInit", 0)
for device in 0, 1:
    with current(handle_from("cuDevicePrimaryCtxRetain", device)):
        print(CudaQueue().device)
        call("cuMemsetD32Async", 0, 0, 0, 0)
"""


def row(**variables):
    rows = json.loads(xsched("platforms", "--json", env=os.environ | variables).stdout)
    return next(row for row in rows if row["name"] == "cuda")


def test_it_is_off_unless_it_is_named(server, cutask):
    assert "scheduling cuda" not in xsched("run", "--verbose", "--", cutask, *TINY).stderr
    assert "/cuda-" not in xsched("env").stdout
    named = xsched("run", "--verbose", "--platform=cuda", "--", cutask, *TINY)
    assert f"on {KEY} at Level 1" in named.stderr
    assert "cuda runs only under --platform: it has met only a stand-in driver" in (
        xsched("platforms").stdout
    )


def test_a_run_inside_a_run_schedules_once(server, cutask):
    prefix = [XSCHED, "run", "--verbose", "--platform=cuda", "--"]
    assert run(*prefix, *prefix, cutask, *TINY).stderr.count("scheduling cuda") == 1


@pytest.mark.parametrize("script", ["{load}", "{load}; {task}; {load}"])
def test_a_process_that_only_loads_the_driver_raises_no_alarm(server, cutask, script):
    code = "import ctypes, time; ctypes.CDLL('libcuda.so.1'); time.sleep(0.1)"
    load = shlex.join([sys.executable, "-c", code])
    script = script.format(load=load, task=f"{cutask} 1 2 10 0")
    assert xsched("run", "--platform=cuda", "--", "sh", "-c", script).stderr == ""


def test_a_script_that_drops_the_shim_is_told(server, cutask):
    result = xsched("run", "--platform=cuda", "--", "env", "LD_PRELOAD=", cutask, 1, 2, 10, 0.3)
    assert "no work reached its shim: keep xsched's entries in LD_PRELOAD" in result.stderr


def test_a_script_may_put_the_drivers_folder_first(server, cutask, driver, tmp_path):
    for folder in driver, shutil.copytree(driver, tmp_path / "compat"):
        script = f'LD_LIBRARY_PATH="{folder}:$LD_LIBRARY_PATH" {cutask} 1 2 10 0'
        result = xsched("run", "--platform=cuda", "--verbose", "--", "sh", "-c", script)
        assert "scheduling cuda queue" in result.stderr


def test_each_device_has_its_uuid_as_its_key(server):
    result = xsched("run", "--verbose", "--platform=cuda", "--", sys.executable, "-c", KEYS)
    assert result.stdout.split() == [KEY, OTHER_KEY]
    assert [word for word in result.stderr.split() if "uuid:" in word] == result.stdout.split()


def test_doctor(socket_path):
    assert f"a tiny program was scheduled on {KEY}" in xsched("doctor", "--platform=cuda").stdout


def test_platforms_says_what_is_missing(tmp_path):
    (old := tmp_path / "cuda.h").write_text("#define CUDA_VERSION 11080\n")
    assert "not the cuda.h of CUDA 12 or later" in row(XSCHED_CUDA_HEADER=str(old))["reason"]


def test_a_missing_driver_and_header_are_named(monkeypatch):
    monkeypatch.setattr(_locate, "library_paths", lambda *_: [])
    monkeypatch.setattr(_locate, "_TOOLKITS", ["/nonexistent"])
    monkeypatch.setattr(sys, "path", [])
    for name in ("CUDA_HOME", "CUDA_PATH", "CPATH"):
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(XschedError, match="install NVIDIA's driver"):
        _locate.find_driver()
    with pytest.raises(XschedError, match="pip install nvidia-cuda-runtime"):
        _locate.find_header()


def test_a_program_written_for_xsched_suspends_its_stream(server, tmp_path):
    flags = shlex.split(xsched("config", "--cflags", "--libs").stdout)
    result = xsched("run", "--platform=cuda", "--", build(HERE / "xqueues.c", tmp_path, *flags))
    assert result.stdout == "the second has run\nthe first has run\n"


@pytest.mark.clients
def test_nvidias_compilers_take_our_header_and_our_ptx(tmp_path):
    if not (nvcc := shutil.which("nvcc", path=f"{os.environ['PATH']}:/usr/local/cuda/bin")):
        pytest.skip("nvcc is not installed")
    (source := tmp_path / "app.cu").write_text(
        '#include "xsched/xsched.h"\n#include "xsched/cuda/hal.h"\n'
        f'#include "{ROOT}/benchmarks/yardstick/cukernels.h"\n'
        "int main(int count, char **) { HwQueueHandle queue; cudaStream_t stream = 0;\n"
        "  return puts(PTX), count > 1 && CudaQueueCreate(&queue, stream); }\n"
    )
    run(
        nvcc, "-o", tmp_path / "app", source, *xsched("config", "--cflags", "--libs").stdout.split()
    )
    (tmp_path / "kernels.ptx").write_text(run(tmp_path / "app").stdout)
    run(nvcc, "-cubin", "-o", tmp_path / "kernels.cubin", tmp_path / "kernels.ptx")
