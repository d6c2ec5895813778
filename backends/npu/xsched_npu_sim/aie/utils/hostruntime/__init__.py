"""The host runtime, and the command lines of scripts that use it."""

from xsched_npu_sim.aie.utils.hostruntime.hostruntime import (
    DefaultNPURuntime,
    HostRuntime,
    HostRuntimeError,
    KernelHandle,
    KernelResult,
    NPUKernel,
    bfloat16_safe_allclose,
    cleanup_npu_runtime,
    ensure_current_device,
    get_current_device,
    set_current_device,
)
from xsched_npu_sim.aie.utils.tensors import NpuTensor, Tensor

__all__ = [
    "DefaultNPURuntime",
    "HostRuntime",
    "HostRuntimeError",
    "KernelHandle",
    "KernelResult",
    "NPUKernel",
    "NpuTensor",
    "Tensor",
    "bfloat16_safe_allclose",
    "cleanup_npu_runtime",
    "ensure_current_device",
    "get_current_device",
    "set_current_device",
]
