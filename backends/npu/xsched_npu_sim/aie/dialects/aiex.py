"""The placed level's runtime sequence: what the firmware does for each command."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

from xsched_npu_sim import _hardware, _insts
from xsched_npu_sim._compiler import builder, source
from xsched_npu_sim._compiler.sequence import Emitter, HostBuffer, Transfer
from xsched_npu_sim._compiler.source import fifo_name, integer, mistake
from xsched_npu_sim._errors import lacking
from xsched_npu_sim._hardware import Tile
from xsched_npu_sim.aie.dialects._dma import packet_of
from xsched_npu_sim.aie.dialects._tasks import (
    EndOp,
    bds,
    dma_bd,
    dma_configure_task,
    dma_configure_task_for,
    shim_dma_bd,
)
from xsched_npu_sim.aie.dialects.aie import lock, npu_write_rtp, object_fifo
from xsched_npu_sim.aie.helpers.taplib import TensorAccessPattern
from xsched_npu_sim.aie.helpers.util import v8bfp16ebs8, v16bfp16ebs16

__all__ = [
    "EndOp",
    "FuncOp",
    "NpuWriteRTPOp",
    "bds",
    "dma_await_task",
    "dma_bd",
    "dma_configure_task",
    "dma_configure_task_for",
    "dma_free_task",
    "dma_start_task",
    "dma_wait",
    "npu_address_patch",
    "npu_dma_memcpy_nd",
    "npu_dma_wait",
    "npu_maskwrite32",
    "npu_preempt",
    "npu_push_queue",
    "npu_rtp_write",
    "npu_sync",
    "npu_write32",
    "npu_writebd",
    "npu_writebd_shimtile",
    "runtime_sequence",
    "set_lock",
    "set_lock_value",
    "shim_dma_bd",
    "shim_dma_single_bd_task",
    "v8bfp16ebs8",
    "v16bfp16ebs16",
]

npu_rtp_write = NpuWriteRTPOp = npu_write_rtp


def runtime_sequence(
    *types: Any, sym_name: str | None = None
) -> Callable[[Callable[..., Any]], None]:
    """Runs the function at once, with a stand-in for each of the host's buffers."""

    def record(body: Callable[..., Any]) -> None:
        design = builder.current()
        if design.sequence is not None:
            raise mistake("a design has one runtime sequence")
        design.sequence, design.in_sequence = [], True
        if not all(map(source.is_array_type, types)):
            raise mistake(lacking("arguments of a runtime sequence other than buffers"))
        design.host_types = list(map(source.array_type, types))
        body(*itertools.starmap(HostBuffer, enumerate(design.host_types)))
        for end in design.sequence_ending:
            end()
        design.in_sequence = False

    return record


FuncOp = SimpleNamespace(from_py_func=runtime_sequence)
"""How older designs declare the runtime sequence."""


def _emit(instruction: _insts.Instruction) -> None:
    builder.defer(lambda emitter: emitter.add(instruction))


def _unsigned(value: Any, what: str, bits: int = 32) -> int:
    number = integer(value, what)
    if not 0 <= number < 1 << bits:
        raise mistake(f"{what} is 0 to {(1 << bits) - 1}, not {number}")
    return number


def _word(value: Any) -> int:
    number = integer(value, "a register's value")
    return _unsigned(number + (1 << 32) if -(1 << 31) <= number < 0 else number, "a value")


def _address(address: int, column: int | None, row: int | None) -> int:
    if column is None and row is None:
        return _unsigned(address, "an address")
    tile = Tile(_unsigned(column or 0, "a column", 7), _unsigned(row or 0, "a row", 5))
    return tile.address(_unsigned(address, "an address") & 0xFFFFF)


def _transfer(
    fifo: object_fifo | str,
    mem: HostBuffer,
    tap: TensorAccessPattern | None,
    offsets: Sequence[int] | None,
    sizes: Sequence[int] | None,
    strides: Sequence[int] | None,
    token: bool | None,
) -> Transfer:
    if not isinstance(mem, HostBuffer):
        raise mistake("a transfer's memory must be an argument of the runtime sequence")
    if tap is not None:
        if (offsets, sizes, strides) != (None, None, None):
            raise mistake("give a tap, or offsets, sizes and strides, but not both")
        return Transfer(fifo_name(fifo), mem, tap.offset, tap.transformation_dims, token)
    sizes = [mem.type.size] if sizes is None else sizes
    strides = [0] * (len(sizes) - 1) if strides is None else strides
    if len(strides) == len(sizes) - 1:  # the older form leaves out the innermost
        strides = [*strides, 1]
    offsets = [0] * len(sizes) if offsets is None else offsets
    if not len(offsets) == len(sizes) == len(strides) > 0:
        raise mistake("offsets, sizes and strides must have the same length")
    dims = source.dims_of(list(zip(sizes, strides, strict=True)))
    steps = zip(offsets, dims, strict=True)
    offset = sum(integer(count, "an offset") * stride for count, (_, stride) in steps)
    return Transfer(fifo_name(fifo), mem, offset, dims, token)


def npu_dma_memcpy_nd(
    metadata: object_fifo | str,
    bd_id: int,
    mem: HostBuffer,
    tap: TensorAccessPattern | None = None,
    offsets: Sequence[int] | None = None,
    sizes: Sequence[int] | None = None,
    strides: Sequence[int] | None = None,
    issue_token: bool | None = None,
    burst_length: int = 0,
    packet: Any = None,
) -> None:
    """Starts a transfer between `mem` and a FIFO. Sizes count elements, outermost first."""
    transfer = _transfer(metadata, mem, tap, offsets, sizes, strides, issue_token)
    transfer.descriptor, transfer.packet = integer(bd_id, "bd_id"), packet_of(packet)
    dma_start_task(transfer)


def dma_wait(*fifos: object_fifo | str) -> None:
    if not fifos:
        raise mistake("dma_wait needs at least one FIFO")
    names = [fifo_name(fifo) for fifo in fifos]

    def emit(emitter: Emitter) -> None:
        for name in names:
            emitter.wait(name)

    builder.defer(emit)


npu_dma_wait = dma_wait


def shim_dma_single_bd_task(
    alloc: object_fifo | str,
    mem: HostBuffer,
    tap: TensorAccessPattern | None = None,
    offset: int | None = None,
    sizes: Sequence[int] | None = None,
    strides: Sequence[int] | None = None,
    transfer_len: int | None = None,
    issue_token: bool = False,
    burst_length: int = 0,
    packet: Any = None,
) -> Transfer:
    """A transfer that gets a free descriptor when `dma_start_task` starts it."""
    if sizes is None and transfer_len is not None:
        sizes = [transfer_len]
    transfer = _transfer(alloc, mem, tap, None, sizes, strides, issue_token)
    transfer.offset += integer(offset or 0, "an offset")
    transfer.packet = packet_of(packet)
    return transfer


def _for_each(tasks: Sequence[Transfer], *actions: Callable[[Emitter, Transfer], None]) -> None:
    if not all(isinstance(task, Transfer) and task.dims for task in tasks):
        raise mistake("expected tasks from shim_dma_single_bd_task, or configured with a dma_bd")

    def emit(emitter: Emitter) -> None:
        for task in tasks:
            for action in actions:
                action(emitter, task)

    builder.defer(emit)


def dma_start_task(*tasks: Transfer) -> None:
    _for_each(tasks, Emitter.start)


def dma_await_task(*tasks: Transfer) -> None:
    _for_each(tasks, lambda emitter, task: emitter.wait(task.fifo, task.shim), Emitter.free)


def dma_free_task(*tasks: Transfer) -> None:
    _for_each(tasks, Emitter.free)


def npu_sync(
    column: int, row: int, direction: int, channel: int, column_num: int = 1, row_num: int = 1
) -> None:
    fields = (column, row, _unsigned(direction, "a direction", 1), channel, column_num, row_num)
    _emit(_insts.Sync(*(_unsigned(field, "a field of a sync", 8) for field in fields)))


def npu_write32(
    address: int, value: int, *, column: int | None = None, row: int | None = None
) -> None:
    _emit(_insts.Write(_address(address, column, row), _word(value)))


def npu_maskwrite32(
    address: int, value: int, mask: int, *, column: int | None = None, row: int | None = None
) -> None:
    _emit(_insts.MaskWrite(_address(address, column, row), _word(value), _word(mask)))


def npu_push_queue(
    column: int,
    row: int,
    direction: int,
    channel: int,
    issue_token: bool,
    repeat_count: int,
    bd_id: int,
) -> None:
    source.refuse_options("npu_push_queue", {"row": row})
    queue = _hardware.task_queue(
        _unsigned(direction, "a direction", 1), _unsigned(channel, "a channel", 1)
    )
    task = _insts.TaskWord(
        _unsigned(bd_id, "bd_id", 4), _unsigned(repeat_count, "repeat_count", 8), bool(issue_token)
    )
    npu_write32(queue, task.pack(), column=column, row=0)


def npu_address_patch(addr: int, arg_idx: int, arg_plus: int) -> None:
    argument, offset = _unsigned(arg_idx, "arg_idx", 8), _unsigned(arg_plus, "arg_plus")
    _emit(_insts.AddressPatch(_unsigned(addr, "an address"), argument, offset))


def npu_preempt(level: int) -> None:
    """A point where Level 2 may stop the command. The level says how much state is live: 0 makes
    it a no-op, 1 is mem tiles, 2 compute tiles too, and 3 their registers too."""
    _emit(_insts.Preempt(_unsigned(level, "a preempt level", 2)))


def npu_writebd(
    *,
    bd_id: int,
    column: int = 0,
    row: int = 0,
    column_num: int = 1,
    ddr_id: int | None = None,
    burst_length: int = 0,
    d2_size: int = 0,
    valid_bd: int = 1,
    **fields: int,
) -> None:
    """Writes a shim descriptor's fields as they are: lengths count 32-bit words, and strides hold
    one less than they mean. With `ddr_id`, it also points the descriptor at that host buffer."""
    known = {k: integer(v, k) for k, v in fields.items() if k in _insts.DESCRIPTOR_FIELDS}
    others = {name: value for name, value in fields.items() if name not in known}
    source.refuse_options("npu_writebd", {**others, "row": row})
    tile, number = Tile(_unsigned(column, "a column", 7), 0), integer(bd_id, "bd_id")
    argument = None if ddr_id is None else _unsigned(ddr_id, "ddr_id", 8)

    def emit(emitter: Emitter) -> None:
        register = emitter.write_descriptor(tile, number, {**known, "valid_bd": int(valid_bd)})
        if argument is not None:
            emitter.add(_insts.AddressPatch(register, argument, known.get("buffer_offset", 0)))

    builder.defer(emit)


npu_writebd_shimtile = npu_writebd


def set_lock_value(lock: lock, value: int) -> None:
    amount = _unsigned(value, "a lock's value", 6)

    def emit(emitter: Emitter) -> None:
        address = _hardware.lock_address(lock.tile, emitter.layout.lock_ids[lock.number])
        emitter.add(_insts.Write(address, amount))

    builder.defer(emit)


set_lock = set_lock_value
