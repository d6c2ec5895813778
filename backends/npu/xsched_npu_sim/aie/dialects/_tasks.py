"""The long way to write a shim DMA task: configure it, then describe its one descriptor."""

from __future__ import annotations

import builtins
import contextlib
import math
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import numpy as np

from xsched_npu_sim._compiler.sequence import HostBuffer, Transfer
from xsched_npu_sim._compiler.source import dims_of, fifo_name, integer, mistake, refuse_options
from xsched_npu_sim._design import ArrayType
from xsched_npu_sim._hardware import SHIM, Tile
from xsched_npu_sim.aie.dialects import _dma
from xsched_npu_sim.aie.dialects._enums import DMAChannelDir
from xsched_npu_sim.aie.helpers.taplib import TensorAccessPattern

_NO_BUFFER = HostBuffer(0, ArrayType((1,), "int32"))


@dataclass(eq=False)
class _Task(Transfer):
    passes: int = 1


_described: ContextVar[_Task | None] = ContextVar("task", default=None)


def dma_configure_task_for(alloc: Any, repeat_count: int = 0, issue_token: bool = False) -> _Task:
    passes = 1 + integer(repeat_count, "repeat_count")
    return _Task(fifo_name(alloc), _NO_BUFFER, 0, [], issue_token, passes=passes)


def dma_configure_task(
    tile: Tile,
    direction: DMAChannelDir,
    channel: int,
    *,
    repeat_count: int = 0,
    issue_token: bool = False,
) -> _Task:
    name = f"channel {direction}.{channel} of {tile}"
    _dma.shim_dma_allocation(name, tile, direction, channel)
    return dma_configure_task_for(name, repeat_count, issue_token)


class _Blocks:
    def __getitem__(self, number: int) -> contextlib.AbstractContextManager[None]:
        if number:
            raise mistake("a task has one descriptor here: start a task for each")
        return contextlib.nullcontext()


@contextlib.contextmanager
def bds(task: _Task) -> Iterator[_Blocks]:
    token = _described.set(task)
    try:
        yield _Blocks()
    finally:
        _described.reset(token)


def dma_bd(buffer: Any, *arguments: Any, **options: Any) -> None:
    """Describe a descriptor, by `sizes, strides, offset, transfer_len` as since July 2026, or by
    `offset, len, dimensions`."""
    in_pairs = {"len", "dimensions"} & options.keys() or (arguments and np.isscalar(arguments[0]))
    (_describe if in_pairs else _describe_by_lists)(buffer, *arguments, **options)


def _describe_by_lists(
    buffer: Any,
    sizes: Sequence[int] | None = None,
    strides: Sequence[int] | None = None,
    offset: int | None = None,
    transfer_len: int | None = None,
    **options: Any,
) -> None:
    sizes = sizes or []
    strides = strides or [*[0] * (len(sizes) - 1), 1][: len(sizes)]
    if len(sizes) != len(strides):
        raise mistake("sizes and strides must have the same length")
    _describe(buffer, offset or 0, transfer_len, list(zip(sizes, strides, strict=True)), **options)


def _describe(
    buffer: Any,
    offset: int = 0,
    len: int | None = None,
    dimensions: Any = None,
    *,
    packet: Any = None,
    pad_dimensions: Any = None,
    iteration: Any = None,
    burst_length: int = 0,
    bd_id: int | None = None,
    **unsupported: Any,
) -> None:
    """In a task, a fourth, outermost dimension steps once for each of its repeats."""
    refuse_options("dma_bd", unsupported)
    if _dma.open_block.get():
        _dma.describe_block(buffer, offset, len, dims_of(dimensions), pad_dimensions, iteration)
        if packet:
            _dma.dma_bd_packet(*packet)
        return
    task = _described.get()
    if task is None or not isinstance(buffer, HostBuffer):
        raise mistake(
            "dma_bd belongs in a block of @mem, or under `with bds(task)` on a host buffer"
        )
    refuse_options("a task's dma_bd", {"pad_dimensions": pad_dimensions, "iteration": iteration})
    task.descriptor = bd_id
    dims = dims_of(dimensions) or [(len or buffer.type.size, 1)]
    size, stride = dims.pop(0) if builtins.len(dims) > SHIM.dimensions else (1, 0)
    if len not in (None, math.prod(size for size, _ in dims)):
        raise mistake(f"the length {len} is not the product of the three inner sizes")
    if size == 1 or not stride:
        outer = [(task.passes, 0)]
    elif task.passes <= size:
        outer = [(task.passes, stride)]
    else:
        raise mistake(f"the task runs {task.passes} times, and its outermost size is {size}")
    task.buffer, task.offset, task.dims = buffer, integer(offset, "an offset"), outer + dims
    task.packet = _dma.packet_of(packet)


def shim_dma_bd(
    mem: HostBuffer,
    offset: int | None = None,
    sizes: Sequence[int] | None = None,
    strides: Sequence[int] | None = None,
    transfer_len: int | None = None,
    *,
    tap: TensorAccessPattern | None = None,
    packet: Any = None,
    burst_length: int = 0,
) -> None:
    if tap is not None:
        offset, sizes, strides = tap.offset, tap.sizes, tap.strides
    _describe_by_lists(mem, sizes, strides, offset, transfer_len, packet=packet)


def EndOp() -> None:
    """Ends a descriptor's block."""
