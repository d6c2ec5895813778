"""Blends two images of 8-bit pixels, a line at a time, with the C++ kernel in blend.cc."""

import sys

import numpy as np
from aie.iron import Kernel, ObjectFifo, Program, Runtime, Worker
from aie.iron.device import NPU1Col1, NPU2Col1
from aie.iron.placers import SequentialPlacer

PIXELS, LINE, WEIGHT = 65536, 1024, 96
image_type = np.ndarray[(PIXELS,), np.dtype[np.uint8]]
line_type = np.ndarray[(LINE,), np.dtype[np.uint8]]


def blend_a_line(first, second, result, blend):
    blend(first.acquire(1), second.acquire(1), result.acquire(1), WEIGHT, LINE)
    for fifo in (first, second, result):
        fifo.release(1)


kernel = Kernel("blend", "blend.o", [line_type, line_type, line_type, np.int32, np.int32])
first, second, result = (ObjectFifo(line_type, name=name) for name in ("first", "second", "result"))
worker = Worker(blend_a_line, [first.cons(), second.cons(), result.prod(), kernel])

runtime = Runtime()
with runtime.sequence(image_type, image_type, image_type) as (a, b, out):
    runtime.start(worker)
    runtime.fill(first.prod(), a)
    runtime.fill(second.prod(), b)
    runtime.drain(result.cons(), out, wait=True)

device = NPU2Col1() if sys.argv[1:] == ["npu2"] else NPU1Col1()
print(Program(device, runtime).resolve_program(SequentialPlacer()))
