"""Mixes two grey images and thresholds the mix, on two cores and with ready-made kernels.

It runs and checks itself. With --xclbin-path and --insts-path, it writes those files instead.
"""

import argparse

import aie.iron as iron
import numpy as np
from aie.iron import CompileTime, In, ObjectFifo, Out, Program, Runtime, TaskGroup, Worker, kernels
from aie.utils.hostruntime.argparse import add_compile_args
from aie.utils.hostruntime.cli import run_design_cli
from aie.utils.verify import assert_pass

HALF = 1 << 13  # a weight has 14 fractional bits
BINARY = 0


@iron.jit
def bright_parts(
    first: In, second: In, mask: Out, *, width: CompileTime[int], height: CompileTime[int]
):
    line = np.ndarray[(width,), np.dtype[np.uint8]]
    image = np.ndarray[(height, width), np.dtype[np.uint8]]
    firsts, seconds, mixed, masks = (ObjectFifo(line) for _ in range(4))

    def mix(left, right, out, add_weighted):
        add_weighted(left.acquire(1), right.acquire(1), out.acquire(1), width, HALF, HALF, 0)
        for end in (left, right, out):
            end.release(1)

    def cut(source, out, threshold):
        threshold(source.acquire(1), out.acquire(1), width, 127, 255, BINARY)
        source.release(1)
        out.release(1)

    workers = [
        Worker(mix, [firsts.cons(), seconds.cons(), mixed.prod(), kernels.add_weighted(width)]),
        Worker(cut, [mixed.cons(), masks.prod(), kernels.threshold(width)]),
    ]

    def sequence(a, b, result, a_in, b_in, way_out):
        group = TaskGroup()
        a_in.fill(a, group=group)
        b_in.fill(b, group=group)
        way_out.drain(result, wait=True, group=group)
        group.finish()

    runtime = Runtime(sequence, [image, image, image, firsts.prod(), seconds.prod(), masks.cons()])
    return Program(iron.get_current_device(), runtime, workers).resolve_program()


def sizes(options):
    return {"width": options.width, "height": options.height}


def run_and_verify(options):
    shape = (options.height, options.width)
    first, second = (iron.randint(0, 256, shape, dtype=np.uint8) for _ in range(2))
    mask = iron.zeros_like(first)
    bright_parts(first, second, mask, **sizes(options))
    mean = (first.numpy().astype(int) + second.numpy()) // 2
    assert_pass(mask.numpy(), np.where(mean > 127, 255, 0))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    add_compile_args(parser, with_emit_mlir=True)
    parser.add_argument("--width", type=int, default=640)
    parser.add_argument("--height", type=int, default=48)
    options = parser.parse_args()
    run_design_cli(bright_parts, options, compile_kwargs=sizes, run_and_verify=run_and_verify)
