"""Scales 4,096 int16 by a factor, and traces the core into the end of the output buffer."""

import argparse

import numpy as np
from aie.dialects.aie import *
from aie.dialects.aiex import *
from aie.extras.context import mlir_mod_ctx
from aie.iron.controlflow import range_
from aie.utils.trace import configure_simple_tracing_aie2

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--trace-bytes", type=int, default=8192)
options = parser.parse_args()

SIZE, OBJECT = 4096, 1024
vector_type = np.ndarray[(SIZE,), np.dtype[np.int16]]
object_type = np.ndarray[(OBJECT,), np.dtype[np.int16]]
factor_type = np.ndarray[(1,), np.dtype[np.int32]]

with mlir_mod_ctx() as context:

    @device(AIEDevice.npu1_1col)
    def design():
        scale = external_func("scale", inputs=[object_type, object_type, factor_type, np.int32])
        shim, worker = tile(0, 0), tile(0, 2)
        fifo_in = object_fifo("in", shim, worker, 2, object_type)
        fifo_factor = object_fifo("factor", shim, worker, 2, factor_type)
        fifo_out = object_fifo("out", worker, shim, 2, object_type)
        flow(worker, WireBundle.Trace, 0, shim, WireBundle.DMA, 1)

        @core(worker, "scale.o")
        def body():
            for _ in range_(0xFFFFFFFF):
                factor = fifo_factor.acquire(ObjectFifoPort.Consume, 1)
                for _ in range_(SIZE // OBJECT):
                    results = fifo_out.acquire(ObjectFifoPort.Produce, 1)
                    values = fifo_in.acquire(ObjectFifoPort.Consume, 1)
                    scale(values, results, factor, OBJECT)
                    fifo_in.release(ObjectFifoPort.Consume, 1)
                    fifo_out.release(ObjectFifoPort.Produce, 1)
                fifo_factor.release(ObjectFifoPort.Consume, 1)

        @runtime_sequence(vector_type, factor_type, vector_type)
        def sequence(source, factor, result):
            configure_simple_tracing_aie2(
                worker, shim, ddr_id=2, size=options.trace_bytes, offset=2 * SIZE
            )
            npu_dma_memcpy_nd(fifo_factor, bd_id=2, mem=factor, sizes=[1, 1, 1, 1])
            npu_dma_memcpy_nd(fifo_in, bd_id=1, mem=source, sizes=[1, 1, 1, SIZE])
            npu_dma_memcpy_nd(fifo_out, bd_id=0, mem=result, sizes=[1, 1, 1, SIZE])
            dma_wait(fifo_out)

    print(context.module)
