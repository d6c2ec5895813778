"""Runs a design from a host script, with NumPy arrays for buffers."""

from __future__ import annotations

import argparse
import time
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from xsched_npu_sim import _insts, pyxrt
from xsched_npu_sim._compiler.source import refuse_options
from xsched_npu_sim._errors import NpuError
from xsched_npu_sim._words import FileName, Words, read_words
from xsched_npu_sim.aie.utils.trace.config import extract_trace, write_out_trace

__all__ = [
    "AIE_Application",
    "AIE_Application_Error",
    "AIE_Buffer",
    "execute",
    "execute_timed",
    "extract_trace",
    "read_insts",
    "read_insts_binary",
    "read_insts_sequence",
    "setup_aie",
    "setup_and_run_aie",
    "write_out_trace",
]

_OPCODE = 3
_FIRST_GROUP = 3
_GROUPS = 8
_TRACE_ARGUMENT = 4


class AIE_Application_Error(NpuError):
    pass


def read_insts(insts_path: FileName) -> Words:
    return read_words(insts_path, _insts.MAX_WORDS)


read_insts_binary = read_insts_sequence = read_insts


class AIE_Application:
    def __init__(
        self, xclbin_path: FileName, insts_path: FileName, kernel_name: str = "PP_FD_PRE"
    ) -> None:
        self.buffers: list[AIE_Buffer | None] = [None] * _GROUPS
        self.trace_buffer: AIE_Buffer | None = None
        try:
            words = read_insts(insts_path)
            self._arguments_used = _insts.buffers_used(_insts.decode(words.tolist()))
            self.device = pyxrt.device(0)
            self.xclbin = pyxrt.xclbin(xclbin_path)
            self.context = pyxrt.hw_context(self.device, self.device.register_xclbin(self.xclbin))
            self.kernel = pyxrt.kernel(self.context, kernel_name)
        except NpuError as error:
            raise AIE_Application_Error(str(error)) from None
        self.n_insts = len(words)
        self.insts_buffer = AIE_Buffer(self, 1, words.dtype, words.shape, pyxrt.bo.cacheable)
        self.insts_buffer.write(words)

    def register_buffer(self, group_id: int, *arguments: Any, **keywords: Any) -> None:
        if not 0 <= group_id < _GROUPS:
            raise AIE_Application_Error(f"a buffer's group is 3 to {_GROUPS - 1}, not {group_id}")
        self.buffers[group_id] = AIE_Buffer(self, group_id, *arguments, **keywords)

    def call(self) -> pyxrt.run:
        """Upstream closes the gaps between groups. If the design then lacks a buffer, each group
        keeps its place instead, so both (in, out) and (in, unused, out) run on groups 3 and 5."""
        buffers = [buffer.bo for buffer in self.buffers if buffer]
        groups = self.buffers[_FIRST_GROUP : _FIRST_GROUP + self._arguments_used]
        if len(buffers) < self._arguments_used and groups[-1]:
            buffers = [buffer.bo if buffer else pyxrt.bo(self.device, 1) for buffer in groups]
        return self.kernel(_OPCODE, self.insts_buffer.bo, self.n_insts, *buffers)

    def run(self) -> None:
        try:
            self.call().wait2()
        except NpuError as error:
            raise AIE_Application_Error(str(error)) from None


class AIE_Buffer:
    def __init__(
        self,
        application: AIE_Application,
        group_id: int,
        dtype: DTypeLike,
        shape: Any,
        flags: int = pyxrt.bo.host_only,
    ) -> None:
        self.dtype, self.shape = dtype, shape
        self.len_bytes = int(np.prod(shape)) * np.dtype(dtype).itemsize
        self.bo = pyxrt.bo(application.device, self.len_bytes, flags, group_id)

    def read(self) -> NDArray[Any]:
        return self.bo.read(self.len_bytes, 0).view(self.dtype).reshape(self.shape)

    def write(self, v: ArrayLike, offset: int = 0) -> None:
        """Copies the bytes of an array, to `offset` bytes into the buffer."""
        self.bo.write(v if isinstance(v, np.ndarray) else np.asarray(v, self.dtype), offset)

    def sync_to_device(self) -> None:
        self.bo.sync(pyxrt.xclBOSyncDirection.XCL_BO_SYNC_BO_TO_DEVICE)

    def sync_from_device(self) -> None:
        self.bo.sync(pyxrt.xclBOSyncDirection.XCL_BO_SYNC_BO_FROM_DEVICE)


def setup_aie(
    xclbin_path: FileName,
    insts_path: FileName,
    in_0_shape: Any,
    in_0_dtype: Any,
    in_1_shape: Any,
    in_1_dtype: Any,
    out_buf_shape: Any,
    out_buf_dtype: Any,
    enable_trace: bool = False,
    kernel_name: str = "MLIR_AIE",
    trace_size: int = 16384,
    verbosity: int = 0,
    trace_after_output: bool | None = None,
) -> AIE_Application:
    """Registers groups 3, 4 (if given) and 5. A trace has host buffer 4, or else follows the output
    in group 5, which is then bytes. Upstream's default has changed, so here the design decides."""
    app = AIE_Application(xclbin_path, insts_path, kernel_name)
    for group, shape, dtype in ((3, in_0_shape, in_0_dtype), (4, in_1_shape, in_1_dtype)):
        if shape and dtype is not None:
            app.register_buffer(group, shape=shape, dtype=dtype)
    if trace_after_output is None:
        trace_after_output = app._arguments_used <= _TRACE_ARGUMENT
    if enable_trace and trace_after_output:
        output_bytes = int(np.prod(out_buf_shape)) * np.dtype(out_buf_dtype).itemsize
        out_buf_shape, out_buf_dtype = (output_bytes + int(trace_size),), np.uint8
    app.register_buffer(5, shape=out_buf_shape, dtype=out_buf_dtype)
    if enable_trace and not trace_after_output:
        # Gaps between groups are closed, so fill up to the trace's place.
        app.buffers += [None]
        for group in range(6, 8 if app.buffers[4] else 9):
            app.buffers[group] = app.trace_buffer = AIE_Buffer(app, group, np.uint8, trace_size)
    return app


def execute(
    app: AIE_Application,
    input_one: ArrayLike | None = None,
    input_two: ArrayLike | None = None,
    enable_trace: bool = False,
    enable_ctrl_pkts: bool = False,
    trace_after_output: bool = False,
    verbosity: int = 0,
) -> Any:
    """Writes groups 3 and 4, runs the design, and returns group 5. With `enable_trace`, a trace
    that has a buffer of its own is returned after it."""
    refuse_options("execute", {"enable_ctrl_pkts": enable_ctrl_pkts})

    def registered(group: int) -> AIE_Buffer:
        if buffer := app.buffers[group]:
            return buffer
        raise AIE_Application_Error(f"no buffer is registered for group {group}")

    for group, content in ((3, input_one), (4, input_two)):
        if content is not None:
            registered(group).write(content)
    app.run()
    output = registered(5).read()
    return (output, app.trace_buffer.read()) if enable_trace and app.trace_buffer else output


def execute_timed(*arguments: Any, **keywords: Any) -> tuple[Any, ...]:
    """What `execute` returns, and then the simulation's own time in nanoseconds."""
    start = time.perf_counter_ns()
    returned = execute(*arguments, **keywords)
    return (
        *(returned if isinstance(returned, tuple) else [returned]),
        time.perf_counter_ns() - start,
    )


def setup_and_run_aie(
    in1_dtype: Any,
    in2_dtype: Any,
    out_dtype: Any,
    in1_data: Any,
    in2_data: Any,
    out_data: Any,
    in1_volume: Any,
    in2_volume: Any,
    out_volume: Any,
    ref: ArrayLike,
    opts: argparse.Namespace,
    trace_after_output: bool = False,
    enable_ctrl_pkts: bool = False,
) -> int:
    """A whole host test: returns 0 if the output equals `ref`. A trace has host buffer 4."""
    tensors = (in1_volume, in1_dtype, in2_volume, in2_dtype, out_volume, out_dtype)
    appended = opts.trace_size if trace_after_output else 0
    traced = bool(opts.trace_size)
    options = (opts.kernel, opts.trace_size, 0, trace_after_output)
    app = setup_aie(opts.xclbin, opts.instr, *tensors, traced, *options)
    full = execute(
        app, in1_data, in2_data if in2_volume else None, False, traced and enable_ctrl_pkts
    )
    output, trace = extract_trace(full, out_volume, out_dtype, appended)
    if traced:
        write_out_trace(app.trace_buffer.read() if app.trace_buffer else trace, opts.trace_file)
    wrong = np.count_nonzero(output != np.reshape(ref, output.shape)) if opts.verify else 0
    print(f"Failed: {wrong} of {output.size} values are wrong." if wrong else "PASS!")
    return int(wrong > 0)
