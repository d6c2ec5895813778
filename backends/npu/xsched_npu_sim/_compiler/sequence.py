"""Turns a runtime sequence into instructions, and refuses descriptors that clash."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from xsched_npu_sim import _hardware as hardware
from xsched_npu_sim import _insts as insts
from xsched_npu_sim._design import DTYPES, ArrayType, Dims
from xsched_npu_sim._errors import DesignError, NpuError, warn
from xsched_npu_sim._hardware import DIRECTION_NAMES, GENERATIONS, MM2S, S2MM, SHIM, Tile
from xsched_npu_sim._layout import Layout
from xsched_npu_sim._patterns import MAX_DIMENSION_SIZE, MAX_ITERATIONS, word_dims
from xsched_npu_sim._trace import registers as trace

MAX_REPEATS = 256
MAX_STRIDE_WORDS = 1 << 20

Deferred = Callable[["Emitter"], None]


class HostBuffer(NamedTuple):
    """An argument of the runtime sequence."""

    argument: int
    type: ArrayType

    @property
    def shape(self) -> tuple[int, ...]:
        return self.type.shape

    @property
    def dtype(self) -> Any:
        return DTYPES[self.type.dtype]

    @property
    def op(self) -> HostBuffer:
        """Upstream's high level wraps the placed level's argument. Here the two are one."""
        return self

    @property
    def arr_type(self) -> ArrayType:
        return self.type


class ShimChannel(NamedTuple):
    tile: Tile
    direction: int
    number: int


@dataclass(eq=False)
class Transfer:
    fifo: str
    buffer: HostBuffer
    offset: int
    dims: Dims
    token: bool | None
    """None means the hardware's habit: only transfers to the host issue one."""
    descriptor: int | None = None
    shim: Tile | None = None
    """Which end, for a FIFO with several on shim tiles."""
    packet: tuple[int, int] | None = None


class _Started(NamedTuple):
    where: str
    channel: ShimChannel
    endless: bool


class Emitter:
    def __init__(self, layout: Layout, named_channels: dict[str, ShimChannel]) -> None:
        self.layout = layout
        self._named_channels = named_channels
        self._unawaited_output: str | None = None
        self._instructions: list[insts.Instruction] = []
        self._where = ""
        self._started: dict[tuple[Tile, int], _Started] = {}
        self._allocated: dict[Transfer, tuple[Tile, int]] = {}
        self._data_channels = {
            ShimChannel(end.tile, S2MM if number else MM2S, end.channel)
            for (_, number), end in layout.attachments.items()
            if end.tile.kind is SHIM and end.channel is not None
        } | {
            ShimChannel(port.tile, direction, port.channel)
            for flow in layout.design.flows
            for port, direction in ((flow.source, MM2S), (flow.target, S2MM))
        }

    def run(self, sequence: list[tuple[str, Deferred]]) -> insts.InstructionStream:
        for self._where, emit in sequence:
            try:
                emit(self)
            except DesignError:
                raise
            except NpuError as error:
                raise DesignError(self._where, str(error)) from None
        if self._unawaited_output:
            warn(
                f"{self._unawaited_output}: the sequence ends with no wait for this output, so on "
                "real hardware the host may read it before it is written"
            )
        design = self.layout.design
        generation = GENERATIONS[design.generation]
        return insts.InstructionStream(generation, design.columns, self._instructions)

    def add(self, instruction: insts.Instruction) -> None:
        for write in insts.register_writes(instruction):
            self._check_write(write)
        if isinstance(instruction, insts.Sync):
            # Any wait may imply that an earlier transfer has ended. The device checks exactly.
            self._started = {key: use for key, use in self._started.items() if use.endless}
            self._unawaited_output = None
        self._instructions.append(instruction)

    def _check_write(self, write: insts.MaskWrite) -> None:
        tile, offset = hardware.split_address(write.address)
        if tile.col >= self.layout.design.columns or tile.row >= hardware.ROWS:
            raise NpuError(f"tile ({tile.col},{tile.row}) is outside the device")
        if (descriptor := hardware.descriptor_at(tile, offset)) is not None:
            self._check_unused(tile, descriptor, None)
        elif tile.kind is SHIM and offset in hardware.TASK_QUEUES:
            channel = ShimChannel(tile, *hardware.TASK_QUEUES[offset])
            descriptor = insts.TaskWord.unpack(write.value).descriptor
            self._check_unused(tile, descriptor, channel)
            endless = channel not in self._data_channels
            self._started[tile, descriptor] = _Started(self._where, channel, endless)
            if channel.direction == S2MM and not endless:
                self._unawaited_output = self._where
        elif (found := trace.unit_register(tile, offset)) and found[1] == trace.CONTROL_0:
            trace.check_mode(tile, found[0], write.value & write.mask)

    def _check_unused(self, tile: Tile, descriptor: int, allowed: ShimChannel | None) -> None:
        use = self._started.get((tile, descriptor))
        if use and use.channel != allowed:
            channel = f"{DIRECTION_NAMES[use.channel.direction]} {use.channel.number}"
            raise NpuError(
                f"descriptor {descriptor} of {tile} clashes with the "
                f"{'trace' if use.endless else 'transfer'} on {channel} that {use.where} started, "
                "and which may still be running: use another bd_id"
            )

    def channel(self, fifo: str, shim: Tile | None = None) -> ShimChannel:
        if fifo in self._named_channels:
            return self._named_channels[fifo]
        if fifo not in self.layout.fifos:
            raise NpuError(f"there is no FIFO named {fifo!r}")
        for number in range(len(self.layout.fifos[fifo].ends)):
            end = self.layout.attachments[fifo, number]
            if end.tile.kind is SHIM and end.channel is not None and shim in (None, end.tile):
                return ShimChannel(end.tile, S2MM if number else MM2S, end.channel)
        raise NpuError(f"{fifo!r} has no end on a shim tile, so the host cannot reach it")

    def write_descriptor(self, tile: Tile, number: int, fields: dict[str, int]) -> int:
        """Returns the register that an address patch must set."""
        if not 0 <= number < SHIM.descriptors:
            raise NpuError(f"{tile} has descriptors 0-{SHIM.descriptors - 1}, not {number}")
        base = tile.address(hardware.SHIM_DESCRIPTORS + number * hardware.DESCRIPTOR_BYTES)
        self.add(insts.BlockWrite(base, insts.pack_descriptor(fields)))
        return base + 4

    def start(self, transfer: Transfer) -> None:
        tile, direction, number = self.channel(transfer.fifo, transfer.shim)
        descriptor = transfer.descriptor
        if descriptor is None:
            descriptor = self._allocate(transfer, tile)
        offset = transfer.offset * transfer.buffer.type.itemsize
        if offset % 4 or not 0 <= offset < 1 << 32:
            raise NpuError(
                f"a transfer starts on a 32-bit word of its buffer, not at byte {offset}"
            )
        fields, repeat = _descriptor(word_dims(transfer.dims, transfer.buffer.type, self._where))
        if transfer.packet:
            kind, packet_id = transfer.packet
            fields |= {"enable_packet": 1, "packet_type": kind, "packet_id": packet_id}
        register = self.write_descriptor(tile, descriptor, {**fields, "buffer_offset": offset})
        self.add(insts.AddressPatch(register, transfer.buffer.argument, offset))
        token = direction == S2MM if transfer.token is None else transfer.token
        task = insts.TaskWord(descriptor, repeat, token)
        self.add(insts.Write(tile.address(hardware.task_queue(direction, number)), task.pack()))

    def wait(self, fifo: str, shim: Tile | None = None) -> None:
        tile, direction, number = self.channel(fifo, shim)
        self.add(insts.Sync(tile.col, tile.row, direction, number))

    def free(self, transfer: Transfer) -> None:
        self._allocated.pop(transfer, None)

    def free_descriptors(self, tile: Tile) -> list[int]:
        taken = {*self._allocated.values(), *self._started}
        return [number for number in range(SHIM.descriptors) if (tile, number) not in taken]

    def _allocate(self, transfer: Transfer, tile: Tile) -> int:
        if not (free := self.free_descriptors(tile)):
            raise NpuError(
                f"all {SHIM.descriptors} descriptors of {tile} are in use: wait for earlier "
                "transfers and free them first, as with a task group"
            )
        self._allocated[transfer] = (tile, free[0])
        return free[0]


def _descriptor(dims: Dims) -> tuple[dict[str, int], int]:
    """The fields and the repeat count of a transfer. Its fourth dimension is the iteration."""
    fields = {"valid_bd": 1}
    passes = 1
    if dims[0][1] == 0:
        passes, dims = dims[0][0], dims[1:] or [(1, 1)]
        if passes > MAX_REPEATS:
            raise NpuError(f"a transfer repeats at most {MAX_REPEATS} times, not {passes}")
    if _is_linear(dims):
        return {**fields, "buffer_length": math.prod(size for size, _ in dims)}, passes - 1
    if not all(1 <= stride <= MAX_STRIDE_WORDS for _, stride in dims):
        raise NpuError(
            f"strides are 1 to {MAX_STRIDE_WORDS} words; only the outermost may be 0, to repeat"
        )
    if len(dims) + (passes > 1) > SHIM.dimensions + 1:
        raise NpuError(f"a transfer has at most {SHIM.dimensions + 1} dimensions")
    if len(dims) > SHIM.dimensions:
        (passes, stride), *dims = dims
        if passes > MAX_ITERATIONS:
            raise NpuError(f"the outermost of 4 sizes is at most {MAX_ITERATIONS}, not {passes}")
        fields |= {"iteration_size": passes - 1, "iteration_stride": stride - 1}
    fields["buffer_length"] = math.prod(size for size, _ in dims)
    for level, (size, stride) in enumerate(reversed(dims)):
        fields[f"d{level}_stride"] = stride - 1
        if level < len(dims) - 1:  # the outermost ends with the length
            if size > MAX_DIMENSION_SIZE:
                raise NpuError(f"an inner size is at most {MAX_DIMENSION_SIZE} words, not {size}")
            fields[f"d{level}_size"] = size
    return fields, passes - 1


def _is_linear(dims: Dims) -> bool:
    expected = 1
    for size, stride in reversed(dims):
        if stride != expected:
            return False
        expected *= size
    return True
