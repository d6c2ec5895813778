"""The firmware's part: runs a command's instruction stream against the array's registers."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from xsched_npu_sim import _hardware as hardware
from xsched_npu_sim import _insts as insts
from xsched_npu_sim._array.clock import Actor, Clock, Steps
from xsched_npu_sim._array.rings import Semaphore
from xsched_npu_sim._array.shim import ShimChannel, Task, host_address, read_descriptor
from xsched_npu_sim._array.tracing import TraceSink, TraceUnit, Window
from xsched_npu_sim._errors import NpuError
from xsched_npu_sim._hardware import COMPUTE, DIRECTION_NAMES, MEM_TILE, S2MM, SHIM, Tile
from xsched_npu_sim._trace import registers as trace
from xsched_npu_sim._words import Words

INSTRUCTION_CYCLES = 32

# The descriptors and task queues of the tiles whose DMA the design's FIFOs own.
_TILE_DMA_REGISTERS = {COMPUTE: range(0x1D000, 0x1E000), MEM_TILE: range(0xA0000, 0xA0660)}


@dataclass
class Targets:
    """What register writes can reach."""

    columns: int
    registers: dict[int, int] = field(default_factory=dict)
    channels: dict[tuple[Tile, int, int], ShimChannel | TraceSink] = field(default_factory=dict)
    units: dict[tuple[Tile, trace.UnitKind], TraceUnit] = field(default_factory=dict)
    locks: dict[int, Semaphore] = field(default_factory=dict)
    buffers: list[tuple[int, Words]] = field(default_factory=list)


class Controller(Actor):
    name = "the runtime sequence"

    def __init__(self, targets: Targets, clock: Clock) -> None:
        self.position = 0
        self.draining = False
        """Every instruction has run, and only transfers that nobody waited for remain."""
        self.stop_at_points = False
        self.point_level = 0
        self.warnings: list[str] = []
        self._targets = targets
        self._clock = clock
        self._arguments: Sequence[Words] = ()
        self._blocked_on: list[ShimChannel] = []
        self._purpose = ""

    @functools.cached_property
    def data_channels(self) -> list[ShimChannel]:
        return [c for c in self._targets.channels.values() if isinstance(c, ShimChannel)]

    def begin(self, instructions: list[insts.Instruction], arguments: Sequence[Words]) -> None:
        self._arguments, self.draining, self.warnings = arguments, False, []
        self._clock.start(self, self._run(instructions))

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)

    def _run(self, instructions: list[insts.Instruction]) -> Steps:
        for self.position, instruction in enumerate(instructions):
            yield INSTRUCTION_CYCLES
            try:
                yield from self._execute(instruction)
            except NpuError as error:
                raise NpuError(f"instruction {self.position}: {error}") from None
        self.draining = True
        for channel in self.data_channels:
            if channel.tasks and channel.direction == S2MM:
                self.warn(
                    f"the sequence ends with no wait for {channel.name} so on real hardware the "
                    "host may read that output before it is written"
                )
        while busy := [channel for channel in self.data_channels if channel.tasks]:
            self._blocked_on, self._purpose = busy, "has ended"
            yield None
        self._clock.halted = True

    def _execute(self, instruction: insts.Instruction) -> Steps:
        match instruction:
            case insts.Sync(column, row, direction, number, columns, _):
                for col in range(column, column + max(columns, 1)):
                    yield from self._sync(self._channel(Tile(col, row), direction, number))
            case insts.AddressPatch(register, argument, offset):
                address = host_address(argument, offset)
                yield from self._write(register, address & 0xFFFFFFFF, 0xFFFFFFFF)
                yield from self._write(register + 4, min(address >> 32, 0xFFFF), 0xFFFF)
            case insts.Preempt(level) if level:
                self.point_level = level
                self._clock.halted = self.stop_at_points
            case insts.LoadPdi():
                raise NpuError("load PDI is not simulated: a queue keeps the design of its xclbin")
            case _:
                for address, value, mask in insts.register_writes(instruction):
                    yield from self._write(address, value, mask)

    def _channel(self, tile: Tile, direction: int, number: int) -> ShimChannel | TraceSink:
        if channel := self._targets.channels.get((tile, direction, number)):
            return channel
        raise NpuError(
            f"the design routes no FIFO or trace through {DIRECTION_NAMES[direction]} {number} of "
            f"{tile}: do the instructions belong to this xclbin?"
        )

    def _wait(self, channel: ShimChannel, purpose: str, done: Callable[[], bool]) -> Steps:
        self._blocked_on, self._purpose = [channel], purpose
        while not done():
            yield None

    def _sync(self, channel: ShimChannel | TraceSink) -> Steps:
        # A trace ends with its command, so a wait for one has nothing to wait for.
        if isinstance(channel, ShimChannel):
            if not (channel.tokens or any(task.word.token for task in channel.tasks)):
                raise NpuError(
                    f"deadlock: the sequence waits on {channel.name} where no transfer issues a "
                    "token: pass issue_token=True"
                )
            yield from self._wait(channel, "waits for a transfer", lambda: channel.tokens > 0)
            channel.tokens -= 1

    def _write(self, address: int, value: int, mask: int) -> Steps:
        targets = self._targets
        tile, offset = hardware.split_address(address)
        if tile.col >= targets.columns or tile.row >= hardware.ROWS or offset % 4:
            raise NpuError(f"{address:#x} is no register of the design's {targets.columns} columns")
        if offset < tile.kind.memory_bytes:
            self._write_memory(address, value, mask)
            return
        value = targets.registers[address] = (
            targets.registers.get(address, 0) & ~mask | value & mask
        )
        if tile.kind is SHIM and offset in hardware.TASK_QUEUES:
            yield from self._push(tile, *hardware.TASK_QUEUES[offset], insts.TaskWord.unpack(value))
        elif (descriptor := hardware.descriptor_at(tile, offset)) is not None:
            for channel in self.data_channels:
                if channel.tile == tile and channel.will_read(descriptor):
                    raise NpuError(
                        f"descriptor {descriptor} is rewritten while {channel.name} has yet to "
                        "run it: wait for that transfer first, or use another bd_id"
                    )
        elif address in targets.locks:
            targets.locks[address].set(value & hardware.MAX_LOCK_VALUE)
        elif found := trace.unit_register(tile, offset):
            self._write_trace(tile, *found, value)
        elif offset in _TILE_DMA_REGISTERS.get(tile.kind, ()):
            raise NpuError(f"writing the DMA registers of {tile} is not simulated: use @mem")

    def _write_memory(self, address: int, value: int, mask: int) -> None:
        for start, words in self._targets.buffers:
            if 0 <= (index := (address - start) // 4) < len(words):
                words[index] = int(words[index]) & ~mask | value & mask
                return
        tile, offset = hardware.split_address(address)
        raise NpuError(f"the design has no buffer at {offset:#x} in the memory of {tile}")

    def _push(self, tile: Tile, direction: int, number: int, word: insts.TaskWord) -> Steps:
        if direction == S2MM and (tile, direction, number) not in self._targets.channels:
            self.warn(f"a transfer is started on S2MM {number} of {tile}, where nothing is routed")
            return
        channel = self._channel(tile, direction, number)
        if isinstance(channel, TraceSink):
            registers = self._targets.registers
            into = read_descriptor(registers, tile, word.descriptor, self._arguments)
            channel.add_window(Window(into.argument, into.memory, into.start, into.end))
            return
        if len(channel.tasks) > hardware.TASK_QUEUE_DEPTH:
            self.warn(
                f"{channel.name} was given a task with {hardware.TASK_QUEUE_DEPTH} already queued: "
                "real hardware may lose it, so wait for an earlier one first"
            )
            yield from self._wait(
                channel,
                "waits for room in a task queue",
                lambda: len(channel.tasks) <= hardware.TASK_QUEUE_DEPTH,
            )
        channel.push(Task(word, self._arguments))

    def _write_trace(self, tile: Tile, kind: trace.UnitKind, register: int, value: int) -> None:
        unit = self._targets.units.get((tile, kind))
        if register == trace.EVENT_GENERATE:
            self._fire(tile, kind, value & kind.event_mask)
        elif unit:
            unit.configure(register)
        elif register == trace.CONTROL_0:
            trace.check_mode(tile, kind, value)
            self.warn(f"the {kind.name} trace of {tile} is set up, but no flow routes it")

    def _fire(self, tile: Tile, kind: trace.UnitKind, event: int) -> None:
        units = self._targets.units
        if (tile, kind) in units:
            units[tile, kind].pulse(event)
        for line in range(trace.BROADCASTS):
            address = tile.address(kind.base + trace.BROADCAST + 4 * line)
            if event and self._targets.registers.get(address, 0) == event:
                for unit in units.values():
                    unit.pulse(unit.kind.first_broadcast + line)

    def awaited(self) -> Iterable[Actor]:
        return [channel.stream for channel in self._blocked_on]

    def explain(self) -> Iterator[str]:
        for channel in self._blocked_on:
            yield (
                f"{self.name} {self._purpose} at instruction {self.position}: "
                f"{channel.name} {channel.progress()}"
            )
