"""What a negative priority does to an OpenCL driver."""

import json
import os
import sys

import pytest

from tests.clients.test_drivers import variables_of
from tests.support import XSCHED, run

SCHEDULED = (XSCHED, "run", "--platform=opencl")
# It asks for a queue in each way, and prints the properties that it is told of, and the driver's.
PROGRAM = """
import ctypes as c, json
cl, word = c.CDLL("libOpenCL.so.1"), c.c_void_p
for name in ("Context", "CommandQueue", "CommandQueueWithProperties"):
    getattr(cl, f"clCreate{name}").restype = word
cl.clGetPlatformIDs(1, c.byref(platform := word()), None)
cl.clGetDeviceIDs(platform, c.c_uint64(0xFFFFFFFF), 1, c.byref(device := word()), None)
context = word(cl.clCreateContext(None, 1, c.byref(device), None, None, None))
queues = [cl.clCreateCommandQueue(context, device, c.c_uint64(flags), None) for flags in (0, 2)]
queues += [
    cl.clCreateCommandQueueWithProperties(context, device, given and (c.c_uint64 * 3)(*given), None)
    for given in (None, (0x1093, 2), (0x1096, 1))
]
def properties(ask, queue):
    found, size = (c.c_uint64 * 8)(), c.c_size_t()
    assert not ask(word(queue), 0x1098, c.c_size_t(64), found, c.byref(size))
    return found[: size.value // 8]
dispatch = c.cast(queues[0], c.POINTER(c.POINTER(word)))[0]
askers = [cl.clGetCommandQueueInfo, c.CFUNCTYPE(c.c_int)(dispatch[12])]
print(json.dumps([[properties(ask, queue) for queue in queues] for ask in askers]))
"""


@pytest.mark.parametrize("priority", [0, -1])
def test_pocls_workers_go_to_the_idle_class_and_no_other_thread_does(server, start, priority):
    tenant = start("opencl", "--priority", priority).do("batch")
    classes = [os.sched_getscheduler(int(each)) for each in os.listdir(f"/proc/{tenant.pid}/task")]
    assert classes.count(os.SCHED_IDLE) == (os.cpu_count() if priority else 0)
    assert os.sched_getscheduler(tenant.pid) == os.sched_getscheduler(0)


@pytest.mark.long
def test_intels_driver_is_asked_for_low_priority_and_the_program_is_not_told(server):
    environment = os.environ | {key: str(value) for key, value in variables_of("intel-gpu").items()}

    def properties(*prefix):
        return json.loads(run(*prefix, sys.executable, "-c", PROGRAM, env=environment).stdout)

    bare, _ = properties()
    assert properties(*SCHEDULED, "--") == [bare, bare]
    shown, real = properties(*SCHEDULED, "--priority=-1", "--")
    assert shown == bare
    assert [each[-3:] for each in real] == [[0x1096, 4, 0]] * 4 + [[0x1096, 1, 0]]
