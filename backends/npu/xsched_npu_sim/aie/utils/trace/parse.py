"""Decodes a trace by the module of the design that wrote it."""

from __future__ import annotations

import io
import json
from typing import IO, Any

import numpy as np
from numpy.typing import ArrayLike

from xsched_npu_sim import _insts
from xsched_npu_sim._compiler import module_text
from xsched_npu_sim._errors import warn
from xsched_npu_sim._trace.decode import write_perfetto
from xsched_npu_sim._trace.units import units_from_insts

__all__ = ["parse_trace"]


def write_json(trace: ArrayLike, instructions: list[int], out: IO[str]) -> None:
    units = units_from_insts(_insts.decode(instructions))
    for warning in write_perfetto(np.asarray(trace, np.uint32), units, out).warnings:
        warn(warning)


def parse_trace(trace_buffer: ArrayLike, mlir_module_str: str, colshift: Any = None) -> Any:
    """Return Perfetto's records. A shift of the columns is found without being told."""
    out = io.StringIO()
    write_json(trace_buffer, module_text.decode(mlir_module_str, "the module")[1], out)
    return json.loads(out.getvalue())
