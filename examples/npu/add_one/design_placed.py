"""Adds 1 to each int32, on one core or several, with every tile chosen by hand."""

import argparse

import numpy as np
from aie.dialects.aie import *
from aie.dialects.aiex import *
from aie.extras.context import mlir_mod_ctx
from aie.iron.controlflow import range_

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--device", choices=("npu1", "npu2"), default="npu1")
parser.add_argument("--cores", type=int, default=1)
parser.add_argument("--size", type=int, default=48, help="values in all")
parser.add_argument("--object", type=int, default=16, help="values that a core takes at a time")
options = parser.parse_args()

vector_type = np.ndarray[(options.size,), np.dtype[np.int32]]
whole_type = np.ndarray[(options.cores * options.object,), np.dtype[np.int32]]
part_type = np.ndarray[(options.object,), np.dtype[np.int32]]


def add_one(place, source, sink):
    @core(place)
    def body():
        for _ in range_(0xFFFFFFFF):
            values = source.acquire(ObjectFifoPort.Consume, 1)
            results = sink.acquire(ObjectFifoPort.Produce, 1)
            for i in range_(options.object):
                results[i] = values[i] + 1
            source.release(ObjectFifoPort.Consume, 1)
            sink.release(ObjectFifoPort.Produce, 1)


with mlir_mod_ctx() as context:

    @device(AIEDevice[f"{options.device}_1col"])
    def design():
        shim, memory = tile(0, 0), tile(0, 1)
        fifo_in = object_fifo("in", shim, memory, 2, whole_type)
        fifo_out = object_fifo("out", memory, shim, 2, whole_type)
        inputs, outputs = [], []
        for number in range(options.cores):
            place = tile(0, 2 + number)
            inputs.append(object_fifo(f"in{number}", memory, place, 2, part_type))
            outputs.append(object_fifo(f"out{number}", place, memory, 2, part_type))
            add_one(place, inputs[-1], outputs[-1])
        offsets = [number * options.object for number in range(options.cores)]
        object_fifo_link(fifo_in, inputs, [], offsets)
        object_fifo_link(outputs, fifo_out, offsets, [])

        @runtime_sequence(vector_type, vector_type)
        def sequence(source, result):
            npu_dma_memcpy_nd(fifo_in, bd_id=1, mem=source, sizes=[1, 1, 1, options.size])
            npu_dma_memcpy_nd(fifo_out, bd_id=0, mem=result, sizes=[1, 1, 1, options.size])
            dma_wait(fifo_out)

    print(context.module)
