"""Runs a design from a host script, with NumPy arrays for buffers."""

from __future__ import annotations

import argparse
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from xsched_npu_sim import _insts, pyxrt
from xsched_npu_sim._errors import NpuError
from xsched_npu_sim._words import FileName, Words, read_words
from xsched_npu_sim.aie.utils.trace import extract_trace, write_out_trace

__all__ = [
    "AIE_Application",
    "AIE_Application_Error",
    "AIE_Buffer",
    "execute",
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
        try:
            words = read_insts(insts_path)
            instructions = _insts.decode(words.tolist()).instructions
            self.device = pyxrt.device(0)
            self.xclbin = pyxrt.xclbin(xclbin_path)
            self.context = pyxrt.hw_context(self.device, self.device.register_xclbin(self.xclbin))
            self.kernel = pyxrt.kernel(self.context, kernel_name)
        except NpuError as error:
            raise AIE_Application_Error(str(error)) from None
        patches = (item for item in instructions if isinstance(item, _insts.AddressPatch))
        self._arguments_used = max((patch.argument + 1 for patch in patches), default=0)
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
) -> AIE_Application:
    """Registers groups 3, 4 (if given) and 5. With a trace, 5 is bytes, and `trace_size` longer."""
    app = AIE_Application(xclbin_path, insts_path, kernel_name)
    for group, shape, dtype in ((3, in_0_shape, in_0_dtype), (4, in_1_shape, in_1_dtype)):
        if shape and dtype is not None:
            app.register_buffer(group, shape=shape, dtype=dtype)
    if enable_trace:
        output_bytes = int(np.prod(out_buf_shape)) * np.dtype(out_buf_dtype).itemsize
        out_buf_shape, out_buf_dtype = (output_bytes + int(trace_size),), np.uint8
    app.register_buffer(5, shape=out_buf_shape, dtype=out_buf_dtype)
    return app


def execute(
    app: AIE_Application, input_one: ArrayLike | None = None, input_two: ArrayLike | None = None
) -> NDArray[Any]:
    """Writes groups 3 and 4, runs the design, and returns group 5."""

    def registered(group: int) -> AIE_Buffer:
        if buffer := app.buffers[group]:
            return buffer
        raise AIE_Application_Error(f"no buffer is registered for group {group}")

    for group, content in ((3, input_one), (4, input_two)):
        if content is not None:
            registered(group).write(content)
    app.run()
    return registered(5).read()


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
) -> int:
    """A whole host test: returns 0 if the output equals `ref`. A trace has host buffer 4."""
    tensors = (in1_volume, in1_dtype, in2_volume, in2_dtype, out_volume, out_dtype)
    appended = opts.trace_size if trace_after_output else 0
    app = setup_aie(opts.xclbin, opts.instr, *tensors, True, opts.kernel, appended)
    own_buffer = opts.trace_size and not trace_after_output
    if own_buffer:
        # Gaps between groups are closed, so fill up to the trace's place.
        app.buffers += [None]
        for group in range(6, 8 if app.buffers[4] else 9):
            app.buffers[group] = AIE_Buffer(app, group, np.uint32, opts.trace_size // 4)
    full = execute(app, in1_data, in2_data if in2_volume else None)
    output, trace = extract_trace(full, out_volume, out_dtype, appended)
    if opts.trace_size:
        last = next(buffer for buffer in reversed(app.buffers) if buffer)
        write_out_trace(last.read() if own_buffer else trace, opts.trace_file)
    wrong = np.count_nonzero(output != np.reshape(ref, output.shape)) if opts.verify else 0
    print(f"Failed: {wrong} of {output.size} values are wrong." if wrong else "PASS!")
    return int(wrong > 0)
