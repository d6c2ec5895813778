"""NVIDIA's cuda.bindings: launches on each kind of stream, copies, a fill and a captured graph."""

import ctypes
import re
from pathlib import Path

from cuda.bindings import driver as cu

KERNELS = Path(__file__).parents[2] / "benchmarks" / "yardstick" / "cukernels.h"
PTX = "".join(re.findall(r'(?m)^    "(.*)"', KERNELS.read_text())).replace("\\n", "\n")


def check(results):
    assert results[0] == cu.CUresult.CUDA_SUCCESS, results[0]
    return results[-1]


def step(stream):
    for serial in range(20):
        types = (None, ctypes.c_uint, ctypes.c_uint, ctypes.c_uint)
        arguments = ((memory, 20001, 1664525, serial), types)
        check(cu.cuLaunchKernel(kernel, 1, 1, 1, 4, 1, 1, 0, stream, arguments, 0))


check(cu.cuInit(0))
check(cu.cuCtxSetCurrent(check(cu.cuDevicePrimaryCtxRetain(0))))
kernel = check(cu.cuModuleGetFunction(check(cu.cuModuleLoadData(PTX.encode())), b"step_all"))
memory, host = check(cu.cuMemAlloc(16)), (ctypes.c_uint * 4)()
check(cu.cuMemsetD32Async(memory, 1, 4, 0))
created = check(cu.cuStreamCreate(0))
for stream in 0, cu.CU_STREAM_PER_THREAD, created:
    step(stream)
    check(cu.cuMemcpyDtoHAsync(ctypes.addressof(host), memory, 16, stream))
    check(cu.cuStreamSynchronize(stream))
    print(*host)

check(cu.cuStreamBeginCapture(created, cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_GLOBAL))
step(created)
graph = check(cu.cuStreamEndCapture(created))
check(cu.cuGraphLaunch(check(cu.cuGraphInstantiate(graph, 0)), created))
check(cu.cuMemcpyDtoH(ctypes.addressof(host), memory, 16))
print(*host)
