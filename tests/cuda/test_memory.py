import os
import sys

import pytest

from tests.cuda.support import HERE, KEY, OTHER_KEY
from tests.support import XSCHED, run

ALLOCATE = """
from xsched_cuda._driver import call, current, handle_from
call("cuInit", 0)
for device, size in enumerate([5 << 20, 2 << 20]):
    with current(handle_from("cuDevicePrimaryCtxRetain", device)):
        handle_from("cuMemAlloc_v2", size)
print(flush=True)
input()
"""
# As Ollama does, it asks in one process what another has left, and never starts CUDA itself.
PLAN = f"""
import pynvml, subprocess, sys
runner = subprocess.Popen([sys.executable, "-c", {ALLOCATE!r}], stdin=-1, stdout=-1)
runner.stdout.readline()
pynvml.nvmlInit()
for device in map(pynvml.nvmlDeviceGetHandleByIndex, range(2)):
    old = pynvml.nvmlDeviceGetMemoryInfo(device)
    new = pynvml.nvmlDeviceGetMemoryInfo(device, pynvml.nvmlMemory_v2)
    assert (old.total, old.free, old.used) == (new.total, new.free, new.used + new.reserved)
    print(old.total >> 20, old.free >> 20, old.used >> 20, new.reserved >> 20)
try:
    pynvml.nvmlDeviceGetMemoryInfo(pynvml.nvmlDeviceGetHandleByIndex(2))
except pynvml.NVMLError_InvalidArgument:
    runner.communicate(b"\\n")
"""


@pytest.mark.long
@pytest.mark.parametrize(
    "variables", [{}, {"CUDA_PYTHON_CUDA_PER_THREAD_DEFAULT_STREAM": "1", "STAND_IN_HIDES": "1"}]
)
def test_memory_is_capped_and_shown_for_each_gpu(server, spawn, variables):
    command = [XSCHED, "run", "--platform=cuda", "--memory=32MiB", "--", sys.executable]
    program = spawn(*command, HERE / "memory_program.py", env=os.environ | variables)
    assert program.stdout.readline() == "right\n"
    shown = {row["device"]: row["memory_bytes"] >> 20 for row in server.request("list")["memory"]}
    assert shown == {KEY: 5, OTHER_KEY: 1}


@pytest.mark.parametrize(
    ("options", "sizes"),
    [
        (["--memory=32MiB"], ["32 27 5 0", "32 30 2 0"]),
        (["--memory=900MiB"], ["900 768 132 0"] * 2),  # which has more room than the GPU
        ([], ["1024 768 256 1"] * 2),
    ],
)
def test_nvml_gives_the_cap_as_the_size_and_what_the_job_has_left(server, options, sizes):
    result = run(XSCHED, "run", "--platform=cuda", *options, "--", sys.executable, "-c", PLAN)
    assert (result.stdout.splitlines(), result.stderr) == (sizes, "")
