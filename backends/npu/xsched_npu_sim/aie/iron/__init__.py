"""The high level: FIFOs, workers and a runtime, which a placer puts on tiles."""

from xsched_npu_sim.aie.iron._jit import jit
from xsched_npu_sim.aie.iron.dataflow import ObjectFifo, ObjectFifoHandle
from xsched_npu_sim.aie.iron.dtype import dtype_to_str, str_to_dtype
from xsched_npu_sim.aie.iron.kernel import ExternalFunction, Kernel
from xsched_npu_sim.aie.iron.program import Program
from xsched_npu_sim.aie.iron.runtime import Runtime
from xsched_npu_sim.aie.iron.worker import (
    Buffer,
    GlobalBuffer,
    LocalBuffer,
    Worker,
    WorkerRuntimeBarrier,
)
from xsched_npu_sim.aie.utils.hostruntime import get_current_device, set_current_device
from xsched_npu_sim.aie.utils.tensors import (
    Tensor,
    arange,
    ones,
    rand,
    randint,
    tensor,
    zeros,
    zeros_like,
)

__all__ = [
    "Buffer",
    "ExternalFunction",
    "GlobalBuffer",
    "Kernel",
    "LocalBuffer",
    "ObjectFifo",
    "ObjectFifoHandle",
    "Program",
    "Runtime",
    "Tensor",
    "Worker",
    "WorkerRuntimeBarrier",
    "arange",
    "dtype_to_str",
    "get_current_device",
    "jit",
    "ones",
    "rand",
    "randint",
    "set_current_device",
    "str_to_dtype",
    "tensor",
    "zeros",
    "zeros_like",
]
