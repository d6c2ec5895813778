"""The host runtime of 2026, which runs a design on tensors."""

from __future__ import annotations

import functools
import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from xsched_npu_sim import _insts, driver, pyxrt
from xsched_npu_sim._design import from_xclbin
from xsched_npu_sim._errors import NpuError, warn
from xsched_npu_sim._words import FileName, Words, read_words
from xsched_npu_sim.aie.utils.tensors import Tensor
from xsched_npu_sim.aie.utils.trace.config import TraceConfig, extract_trace

HostRuntimeError = NpuError
_chosen_device: Any = None


def set_current_device(device: Any) -> None:
    global _chosen_device
    _chosen_device = device


def get_current_device(*, probe_runtime: bool = True) -> Any:
    """Unless one was set, NPU2=1 in the environment chooses, as it does in upstream's Makefiles."""
    from xsched_npu_sim.aie.iron import device  # the high level imports this module

    generation: Any = device.NPU2 if os.environ.get("NPU2") == "1" else device.NPU1
    return _chosen_device or generation()


def ensure_current_device(*, probe_runtime: bool = True) -> Any:
    set_current_device(get_current_device())
    return get_current_device()


def cleanup_npu_runtime() -> None:
    """Unload the designs that earlier runs left loaded."""
    _queue.cache_clear()


def bfloat16_safe_allclose(dtype: Any, arr1: Any, arr2: Any) -> bool:
    return bool(np.allclose(np.asarray(arr1).astype(float), np.asarray(arr2).astype(float)))


class _TraceBuffer(Tensor):
    """A buffer for a trace alone, which goes where the design's instructions look for it."""


@dataclass
class NPUKernel:
    xclbin_path: FileName
    insts_path: FileName
    device_index: int = 0
    kernel_name: str = "MLIR_AIE"
    trace_config: TraceConfig | None = None
    num_host_bos: int | None = None

    def __call__(self, *tensors: Tensor) -> tuple[KernelHandle, KernelResult]:
        return DefaultNPURuntime.load_and_run(self, list(tensors))


class KernelHandle(NamedTuple):
    xclbin: bytes
    instructions: Sequence[int]


class KernelResult(NamedTuple):
    npu_time: int
    """The simulation's own time, in nanoseconds."""

    def is_success(self) -> bool:
        """A run that fails raises."""
        return True


_context = functools.cache(driver.Context)


@functools.lru_cache(maxsize=8)
def _queue(xclbin: bytes) -> driver.Queue:
    """A design stays loaded, and so keeps its state, from one run to the next."""
    return driver.Queue(_context(from_xclbin(xclbin).generation), xclbin)


class HostRuntime:
    def device(self) -> Any:
        return get_current_device()

    def cleanup(self) -> None:
        cleanup_npu_runtime()

    @classmethod
    def read_insts(cls, insts_path: FileName) -> Words:
        return read_words(insts_path, _insts.MAX_WORDS)

    def load(self, npu_kernel: NPUKernel) -> KernelHandle:
        words = self.read_insts(npu_kernel.insts_path)
        return KernelHandle(pyxrt.xclbin(npu_kernel.xclbin_path).content, words.tolist())

    def run(
        self, kernel_handle: KernelHandle, args: Sequence[Any], trace_config: Any = None
    ) -> KernelResult:
        if not all(isinstance(item, Tensor) for item in args):
            raise NpuError("a design runs on tensors: make them with iron.tensor")
        if args and isinstance(args[-1], _TraceBuffer):
            used = _insts.buffers_used(_insts.decode(kernel_handle.instructions))
            if used < len(args):
                warn("a trace was asked for, and the design sends none to a buffer of its own")
            args = [*args[:-1], *(Tensor((1,)) for _ in range(len(args), used)), args[-1]]
        queue = _queue(kernel_handle.xclbin)
        program = driver.Program(queue.context, kernel_handle.instructions)
        # Whole words, since DMA moves nothing less.
        buffers = {
            item: driver.Buffer(queue.context, max(4, item.nbytes + -item.nbytes % 4))
            for item in args
        }
        for item, buffer in buffers.items():
            buffer.data[: item.nbytes] = _bytes(item)
        start = time.perf_counter_ns()
        pyxrt.run(queue, queue.launch(program, [buffers[item] for item in args])).wait2()
        elapsed = time.perf_counter_ns() - start
        for item, buffer in buffers.items():
            _bytes(item)[:] = buffer.data[: item.nbytes]
        return KernelResult(elapsed)

    def run_traced(
        self, handle: KernelHandle, args: Sequence[Tensor], config: TraceConfig | None
    ) -> KernelResult:
        """Runs, and writes the trace to its file if there is one."""
        if config is None:
            return self.run(handle, args)
        given = self.prepare_args_for_trace(list(args), config)
        result = self.run(handle, given)
        config.write_trace(self.extract_trace_from_args(given, config)[0])
        if config.reuse_output_buffer:
            args[-1][...] = given[-1]
        return result

    def load_and_run(
        self, npu_kernel: NPUKernel, run_args: Sequence[Tensor]
    ) -> tuple[KernelHandle, KernelResult]:
        handle = self.load(npu_kernel)
        return handle, self.run_traced(handle, run_args, npu_kernel.trace_config)

    def run_test(
        self,
        npu_kernel: NPUKernel,
        io_args: Sequence[Tensor],
        ref: Mapping[int, Any],
        verify: bool = True,
        verbosity: int = 0,
    ) -> int:
        """Returns 0 if each tensor that `ref` numbers is close to its expected values."""
        self.load_and_run(npu_kernel, io_args)
        wrong = self.verify_results(io_args, ref) if verify else 0
        if wrong:
            print(f"Failed: {wrong} values are wrong.")
        return int(wrong > 0)

    @classmethod
    def verify_results(
        cls, io_args: Sequence[Tensor], refs: Mapping[int, Any], verbosity: int = 0
    ) -> int:
        pairs = ((np.asarray(ref, float), np.asarray(io_args[n], float)) for n, ref in refs.items())
        return sum(int(np.count_nonzero(~np.isclose(*pair))) for pair in pairs)

    @classmethod
    def prepare_args_for_trace(cls, args: list[Any], trace_config: TraceConfig) -> list[Any]:
        """Makes room for the trace: after the last tensor's data, or in a buffer of its own."""
        if trace_config.reuse_output_buffer:
            last = args[-1]
            trace_config.last_tensor_shape, trace_config.last_tensor_dtype = last.shape, last.dtype
            args[-1] = Tensor(np.pad(_bytes(last), (0, trace_config.trace_size)), np.uint8)
        else:
            args.append(_TraceBuffer((trace_config.trace_size,), np.uint8))
        return args

    @classmethod
    def process_trace(
        cls, trace_buffer: Any, ctrl_buffer: None, trace_config: TraceConfig, verbosity: int = 0
    ) -> None:
        trace_config.write_trace(trace_buffer)

    @classmethod
    def extract_trace_from_args(
        cls, args: list[Any], trace_config: TraceConfig
    ) -> tuple[NDArray[Any], None]:
        if not trace_config.reuse_output_buffer:
            return _bytes(args[-1]).view(np.uint32), None
        output = (trace_config.last_tensor_shape, trace_config.last_tensor_dtype)
        args[-1], trace = extract_trace(args[-1].numpy(), *output, trace_config.trace_size)
        return trace, None


def _bytes(tensor: Tensor) -> NDArray[np.uint8]:
    return tensor.data.reshape(-1).view(np.uint8)


DefaultNPURuntime = HostRuntime()
