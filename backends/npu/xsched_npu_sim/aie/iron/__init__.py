"""The high level: FIFOs, workers and a runtime, which a placer puts on tiles."""

from xsched_npu_sim.aie.iron.dataflow import ObjectFifo, ObjectFifoHandle
from xsched_npu_sim.aie.iron.dtype import dtype_to_str, str_to_dtype
from xsched_npu_sim.aie.iron.program import Program
from xsched_npu_sim.aie.iron.runtime import Runtime
from xsched_npu_sim.aie.iron.worker import (
    Buffer,
    GlobalBuffer,
    Kernel,
    LocalBuffer,
    Worker,
    WorkerRuntimeBarrier,
)

__all__ = [
    "Buffer",
    "GlobalBuffer",
    "Kernel",
    "LocalBuffer",
    "ObjectFifo",
    "ObjectFifoHandle",
    "Program",
    "Runtime",
    "Worker",
    "WorkerRuntimeBarrier",
    "dtype_to_str",
    "str_to_dtype",
]
