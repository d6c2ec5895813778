"""Tasks for other projects' libraries, which know nothing of xsched.

usage: python -m benchmarks.real_programs TASK PERIOD_S
It works for as many seconds as each line of its stdin says, and prints the tasks' durations. With a
period of 0 it never rests.
"""

import ctypes
import json
import os
import random
import sys
import time

import numpy as np

from benchmarks.vulkan_programs import ncnn


def tinygrad(rows=32):
    os.environ["DEV"] = "CL"
    from tinygrad import Tensor, TinyJit

    def noise(*shape):
        return Tensor(np.random.default_rng(0).standard_normal(shape, np.float32)).realize()

    layers, inputs = [noise(512, 512) for _ in range(8)], noise(rows, 512)

    @TinyJit
    def forward(x):
        for weights in layers:
            x = (x @ weights / 16).relu()
        return x.realize()

    return lambda: forward(inputs).numpy()


def clblast(side=512):
    import pyopencl as cl

    context = cl.create_some_context(interactive=False)
    queue, ones = cl.CommandQueue(context), np.ones((side, side), np.float32)
    buffers = [cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=ones) for _ in range(3)]
    size, scalar, row_major, as_is = ctypes.c_size_t, ctypes.c_float, 101, 111
    a, b, c = ((size(buffer.int_ptr), size(0), size(side)) for buffer in buffers)
    sgemm = ctypes.CDLL("libclblast.so.1").CLBlastSgemm
    arguments = [row_major, as_is, as_is, *[size(side)] * 3, scalar(1), *a, *b, scalar(0), *c]

    def multiply():
        status = sgemm(*arguments, ctypes.byref(size(queue.int_ptr)), None)
        product = np.empty_like(ones)
        cl.enqueue_copy(queue, product, buffers[2])
        assert status == 0 and (product == side).all()

    return multiply


def opencv(side=256):
    os.environ["OPENCV_OPENCL_DEVICE"] = ":CPU:"
    import cv2

    assert cv2.ocl.useOpenCL()
    frame = np.random.default_rng(0).integers(256, size=(side, side, 3), dtype=np.uint8)

    def find_edges():
        grey = cv2.cvtColor(cv2.UMat(frame), cv2.COLOR_BGR2GRAY)
        edges = cv2.Sobel(cv2.GaussianBlur(grey, (5, 5), 0), cv2.CV_8U, 1, 1)
        return cv2.dilate(cv2.threshold(edges, 8, 255, cv2.THRESH_BINARY)[1], None).get()

    return find_edges


def openmm(side=10, steps=2):
    import openmm as mm

    system, force = mm.System(), mm.NonbondedForce()
    for _ in range(side**3):  # argon
        system.addParticle(39.9)
        force.addParticle(0, 0.34, 0.99)
    system.addForce(force)
    integrator = mm.VerletIntegrator(0.002)
    context = mm.Context(system, integrator, mm.Platform.getPlatformByName("OpenCL"))
    context.setPositions(0.38 * np.indices([side] * 3).reshape(3, -1).T)

    def advance():
        integrator.step(steps)
        return context.getState(getPositions=True)

    return advance


TASKS = {
    "tinygrad": tinygrad,
    "tinygrad-batch": lambda: tinygrad(rows=256),
    "CLBlast": clblast,
    "OpenCV": opencv,
    "OpenMM": lambda: openmm(side=6, steps=12),
    "OpenMM-batch": openmm,
    "ncnn": ncnn,
}


def serve(task, period_s):
    for line in sys.stdin:
        end, durations = time.monotonic() + float(line), []
        while len(durations) < 3 or time.monotonic() < end:
            began = time.perf_counter()
            task()
            durations.append(time.perf_counter() - began)
            if period_s:
                time.sleep(max(0, period_s * random.uniform(0.75, 1.25) - durations[-1]))
        print(json.dumps(durations), flush=True)


if __name__ == "__main__":
    serve(TASKS[sys.argv[1]](), float(sys.argv[2]))
