"""A 3 by 3 convolution on int8, with a sliding window of three image rows."""

import numpy as np
from aie.iron import Kernel, ObjectFifo, Program, Runtime, Worker
from aie.iron.controlflow import range_
from aie.iron.device import NPU1Col1
from aie.iron.placers import SequentialPlacer

HEIGHT, WIDTH, INPUTS, OUTPUTS, SHIFT = 16, 32, 16, 24, 7
TOP, MIDDLE, BOTTOM = 0, 1, 2


def int8s(count):
    return np.ndarray[(count,), np.dtype[np.int8]]


row_in, row_out = int8s(WIDTH * INPUTS), int8s(WIDTH * OUTPUTS)
weights_type = int8s(OUTPUTS * INPUTS * 3 * 3)
convolve = Kernel(
    "conv2dk3_i8", "conv2dk3.o", [row_in, row_in, row_in, weights_type, row_out, *[np.int32] * 8]
)

fifo_in = ObjectFifo(row_in, name="in")
fifo_rows = fifo_in.cons().forward(depth=4, name="rows")
fifo_weights = ObjectFifo(weights_type, depth=1, name="weights")
fifo_out = ObjectFifo(row_out, name="out")


def slide(rows, all_weights, results):
    weights = all_weights.acquire(1)

    def output_row(above, centre, below, edge):
        sizes = (WIDTH, INPUTS, OUTPUTS, 3, 3)
        convolve(above, centre, below, weights, results.acquire(1), *sizes, edge, SHIFT, 0)
        results.release(1)

    first, second = rows.acquire(2)
    output_row(first, first, second, TOP)
    for _ in range_(HEIGHT - 2):
        output_row(*rows.acquire(3), MIDDLE)
        rows.release(1)
    last_but_one, last = rows.acquire(2)
    output_row(last_but_one, last, last, BOTTOM)
    rows.release(2)
    all_weights.release(1)


worker = Worker(slide, [fifo_rows.cons(), fifo_weights.cons(), fifo_out.prod()])

runtime = Runtime()
image_in, image_out = int8s(HEIGHT * WIDTH * INPUTS), int8s(HEIGHT * WIDTH * OUTPUTS)
with runtime.sequence(image_in, weights_type, image_out) as (image, weights, result):
    runtime.start(worker)
    runtime.fill(fifo_in.prod(), image)
    runtime.fill(fifo_weights.prod(), weights)
    runtime.drain(fifo_out.cons(), result, wait=True)

print(Program(NPU1Col1(), runtime).resolve_program(SequentialPlacer()))
