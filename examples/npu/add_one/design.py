"""Adds 1 to each int32, on one core or several. The placer chooses the tiles."""

import argparse

import numpy as np
from aie.iron import ObjectFifo, Program, Runtime, Worker
from aie.iron.controlflow import range_
from aie.iron.device import NPU1Col1, NPU2Col1
from aie.iron.placers import SequentialPlacer

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--device", choices=("npu1", "npu2"), default="npu1")
parser.add_argument("--cores", type=int, default=1)
parser.add_argument("--size", type=int, default=48, help="values in all")
parser.add_argument("--object", type=int, default=16, help="values that a core takes at a time")
options = parser.parse_args()

vector_type = np.ndarray[(options.size,), np.dtype[np.int32]]
whole_type = np.ndarray[(options.cores * options.object,), np.dtype[np.int32]]
part_type = np.ndarray[(options.object,), np.dtype[np.int32]]

fifo_in = ObjectFifo(whole_type, name="in")
if options.cores == 1:
    inputs = [fifo_in.cons().forward(name="in0")]
    outputs = [ObjectFifo(part_type, name="out0")]
    fifo_out = outputs[0].cons().forward(name="out")
else:
    offsets = [core * options.object for core in range(options.cores)]
    part_types = [part_type] * options.cores
    inputs = fifo_in.cons().split(offsets, obj_types=part_types)
    fifo_out = ObjectFifo(whole_type, name="out")
    outputs = fifo_out.prod().join(offsets, obj_types=part_types)


def add_one(source, sink):
    values = source.acquire(1)
    results = sink.acquire(1)
    for i in range_(options.object):
        results[i] = values[i] + 1
    source.release(1)
    sink.release(1)


workers = [Worker(add_one, [a.cons(), b.prod()]) for a, b in zip(inputs, outputs, strict=True)]

runtime = Runtime()
with runtime.sequence(vector_type, vector_type) as (source, result):
    runtime.start(*workers)
    runtime.fill(fifo_in.prod(), source)
    runtime.drain(fifo_out.cons(), result, wait=True)

device = NPU1Col1() if options.device == "npu1" else NPU2Col1()
print(Program(device, runtime).resolve_program(SequentialPlacer()))
