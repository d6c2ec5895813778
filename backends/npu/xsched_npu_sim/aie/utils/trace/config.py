"""Saves a trace on the host."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from xsched_npu_sim._compiler import module_text
from xsched_npu_sim._compiler.source import refuse_options
from xsched_npu_sim._errors import NpuError
from xsched_npu_sim._trace.encode import PACKET_WORDS
from xsched_npu_sim._words import (
    MAX_TRACE_WORDS,
    FileName,
    Words,
    format_words,
    read_words,
    replacing,
)
from xsched_npu_sim.aie.utils.trace.parse import write_json

__all__ = ["TraceConfig", "extract_trace", "write_out_trace"]


@dataclass
class TraceConfig:
    """Where a host script wants its trace: in a buffer of its own, or after the last one's data."""

    trace_size: int
    trace_file: FileName = "trace.txt"
    reuse_output_buffer: bool = False
    enable_ctrl_pkts: bool = False
    last_tensor_shape: Any = None
    last_tensor_dtype: Any = None
    trace_after_last_tensor: bool = field(default=False, kw_only=True)
    ddr_id: int | None = field(default=None, kw_only=True)
    physical_mlir_path: str | None = field(default=None, init=False)
    """After a call of a jit function, a file with the module that `trace_to_json` needs."""

    def __post_init__(self) -> None:
        refuse_options("TraceConfig", {"enable_ctrl_pkts": self.enable_ctrl_pkts})
        # Upstream has had three names for the one choice.
        self.reuse_output_buffer = self.trace_after_last_tensor = (
            self.reuse_output_buffer or self.trace_after_last_tensor or self.ddr_id == -1
        )

    def write_trace(self, trace: ArrayLike) -> None:
        write_out_trace(trace, self.trace_file)

    def read_trace(self) -> Words:
        return read_words(self.trace_file, MAX_TRACE_WORDS)

    def trace_to_json(self, mlir_file: FileName, output_name: FileName = "trace.json") -> None:
        """Decode the saved trace for Perfetto, by the module of the design that wrote it."""
        instructions = module_text.read(Path(mlir_file))[1]
        with replacing(Path(output_name), "w") as file:
            write_json(self.read_trace(), instructions, file)


def extract_trace(
    out_buf: NDArray[Any], out_buf_shape: Any, out_buf_dtype: DTypeLike, trace_size: int
) -> tuple[NDArray[Any], Words]:
    """The output, and the words of the last `trace_size` bytes."""
    content = np.ascontiguousarray(out_buf).reshape(-1).view(np.uint8)
    output_bytes = int(np.prod(out_buf_shape)) * np.dtype(out_buf_dtype).itemsize
    if trace_size < 0 or trace_size % 4 or output_bytes + trace_size > len(content):
        raise NpuError(
            f"a buffer of {len(content)} bytes does not hold an output of {output_bytes} and a "
            f"trace of {trace_size} in whole words"
        )
    output = content[:output_bytes].view(out_buf_dtype).reshape(out_buf_shape)
    return output, content[len(content) - trace_size :].view(np.uint32)


def write_out_trace(trace: ArrayLike, file_name: FileName) -> None:
    """Leaves out the unused end of the buffer, but no zero word inside a packet."""
    words = np.asarray(trace).reshape(-1)
    words = words.view(np.uint32) if words.dtype == np.uint8 else words
    used = len(np.trim_zeros(words, "b"))
    Path(file_name).write_text(format_words(words[: used + -used % PACKET_WORDS]))
