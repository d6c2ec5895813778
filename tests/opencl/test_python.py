"""OpenCL programs that use xsched's Python API."""

import sys

import pytest

from tests.faults.tenants import hog
from tests.support import XSCHED, run, xsched

SETUP = """
import select, sys, numpy as np, pyopencl as cl, xsched
context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
source = "kernel void scale(global int *x, int by) { x[get_global_id(0)] *= by; }"
scale = cl.Kernel(cl.Program(context, source).build(), "scale")
numbers = np.arange(256, dtype=np.int32)
buffer = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=numbers)
"""
SERVICE = """
print("ready", flush=True)
input()
with xsched.priority(5):
    urgent = scale(queue, (256,), None, buffer, np.int32(2))
urgent.wait()
print("urgent request done", flush=True)
while not select.select([sys.stdin], [], [], 0)[0]:  # until the server has taken the priority back
    scale(queue, (256,), None, buffer, np.int32(1)).wait()
scale(queue, (256,), None, buffer, np.int32(3))
cl.enqueue_copy(queue, numbers, buffer)
print(numbers[255], flush=True)
"""
UNDER_AN_XQUEUE = """
from xsched_opencl.hal import Kernel, OpenCLQueue, Read, Write
result, factor = np.zeros_like(numbers), np.array(1, np.int32)
with OpenCLQueue(queue) as hw_queue, xsched.XQueue(hw_queue) as xqueue:
    xqueue.suspend()
    xqueue.submit(Write(hw_queue, buffer, numbers + 1))
    for factor[()] in (2, 3, 5):
        xqueue.submit(Kernel(hw_queue, scale, [256], [16], [buffer, factor]))
    xqueue.submit(Read(hw_queue, buffer, result))
    queue.finish()
    assert not result.any()
    xqueue.resume()
print((result == 30 * (numbers + 1)).all())
"""


def test_one_request_of_a_service_can_be_urgent(server, start, spawn):
    service = spawn(XSCHED, "run", "--", sys.executable, "-c", SETUP + SERVICE)
    assert service.stdout.readline() == "ready\n"
    middle = hog(server, start("opencl", "--priority", 1))
    print(file=service.stdin, flush=True)
    assert service.stdout.readline() == "urgent request done\n"
    server.queue_of(service, state="waiting", priority=0)
    print(file=service.stdin, flush=True)
    middle.kill()
    assert service.stdout.readline() == f"{255 * 6}\n"


@pytest.mark.parametrize("wrapped", [False, True])
def test_an_xqueue_holds_opencl_commands_with_their_arguments(server, wrapped):
    command = [sys.executable, "-c", SETUP + UNDER_AN_XQUEUE]
    assert (xsched("run", "--", *command) if wrapped else run(*command)).stdout == "True\n"


BESIDE_A_PARKED_KERNEL = """
from xsched_opencl.hal import Kernel, OpenCLQueue
source = "kernel void spin(volatile global int *x) { x[get_global_id(0) + 1] = 1; while (!*x); }"
flags, cores = np.zeros(1024, np.int32), context.devices[0].max_compute_units
shared = cl.Buffer(context, cl.mem_flags.USE_HOST_PTR, hostbuf=flags)
spinning = cl.Kernel(cl.Program(context, source).build(), "spin")(queue, (cores,), (1,), shared)
while not flags[1]:
    pass
hw = OpenCLQueue(cl.CommandQueue(context))
with xsched.XQueue(hw, priority=5, level=LEVEL) as urgent:
    done = urgent.submit(Kernel(hw, scale, [256], [16], [buffer, np.int32(2)]))
    print("submitted", flush=True)
    input()
    flags[0] = 1
    urgent.wait(done)
spinning.wait()
print("done")
"""


@pytest.mark.parametrize("level", [1, 3])
@pytest.mark.long
def test_an_urgent_xqueue_does_not_park_the_workers_that_it_needs(server, spawn, level):
    script = SETUP + BESIDE_A_PARKED_KERNEL.replace("LEVEL", str(level))
    program = spawn(XSCHED, "run", "--level=3", "--", sys.executable, "-c", script)
    assert program.stdout.readline() == "submitted\n"
    assert server.queue_of(program, priority=0, preemptions=1)
    assert program.communicate("\n", timeout=100)[0] == "done\n"
