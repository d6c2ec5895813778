"""A design loaded onto its columns. Its state lasts from one command to the next."""

from __future__ import annotations

import enum
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xsched_npu_sim import _hardware as hardware
from xsched_npu_sim._array.clock import Actor, Clock, stuck_with
from xsched_npu_sim._array.controller import Controller, Targets
from xsched_npu_sim._array.core import Core, CorePort
from xsched_npu_sim._array.rings import Buffers, Port, Semaphore
from xsched_npu_sim._array.shim import ShimChannel
from xsched_npu_sim._array.streams import Channel, Stream, TileChannel
from xsched_npu_sim._array.tracing import ChannelProbe, TraceSink, TraceUnit
from xsched_npu_sim._design import DTYPES, ArrayType, Design, Fifo
from xsched_npu_sim._errors import NpuError
from xsched_npu_sim._hardware import COMPUTE, GENERATIONS, MEM_TILE, MM2S, S2MM, SHIM, Tile
from xsched_npu_sim._insts import InstructionStream
from xsched_npu_sim._layout import Layout, Ring
from xsched_npu_sim._trace import registers as trace
from xsched_npu_sim._words import Words

SWITCH_CYCLES = 256
REGISTER_BYTES = 2048
WATCHDOG_S = 2
WATCHDOG_EVENTS = 1 << 22
_EVENTS_PER_CHECK = 1 << 11

_SAVED_AT_LEVEL = {1: (MEM_TILE,), 2: (MEM_TILE, COMPUTE)}


class Stop(enum.Enum):
    OUT_OF_CYCLES = enum.auto()
    PREEMPT_POINT = enum.auto()
    DONE = enum.auto()


def _typed(words: Words, type: ArrayType) -> NDArray[Any]:
    return words.view(DTYPES[type.dtype])[: type.size].reshape(type.shape)


class Partition:
    def __init__(self, design: Design) -> None:
        self.design = design
        self.generation = GENERATIONS[design.generation]
        self.clock = Clock()
        """It runs only during this partition's commands, so preemption changes no result."""
        self.counters: Counter[str] = Counter()
        self._counts_taken: Counter[str] = Counter()
        self._layout = Layout(design)
        self._targets = Targets(design.columns)
        self.controller = Controller(self._targets, self.clock)
        self._rings: dict[Ring, Buffers] = {}
        self._core_ports: dict[tuple[str, int], CorePort] = {}
        self._arguments: Sequence[Words] = ()
        self._events_unchecked = 0
        self._progress = (0, 0)
        self._progress_cycle = self._events_without_progress = 0

        self._load_trace_units()
        for fifo in design.fifos:
            self._load_fifo(fifo)
        self._load_cores()

    def begin(self, stream: InstructionStream, arguments: Sequence[Words]) -> None:
        if stream.generation is not self.generation:
            raise NpuError(
                f"the instructions are for {stream.generation.name}, "
                f"and the design is for {self.generation.name}"
            )
        self._arguments = arguments
        self._progress_cycle, self._events_without_progress = self.clock.now, 0
        self.controller.begin(stream.instructions, arguments)

    def run(self, cycles: int, *, stop_at_points: bool = False) -> Stop:
        """Go on with the command for at most `cycles`. After an error, load the design again."""
        self.controller.stop_at_points = stop_at_points
        try:
            with np.errstate(all="ignore"):  # cores wrap round and divide by zero in silence
                return self._run_until(self.clock.now + cycles)
        except NpuError:
            self._end_command()  # the trace shows what led up to the fault
            raise

    def _run_until(self, until: int) -> Stop:
        clock, controller = self.clock, self.controller
        while True:
            # Checks come at fixed counts of events, so they too ignore how a run is cut up.
            budget = _EVENTS_PER_CHECK - self._events_unchecked
            handled = clock.run(until, budget)
            self._events_unchecked = (self._events_unchecked + handled) % _EVENTS_PER_CHECK
            if controller.ended or ((clock.idle or handled == budget) and self._is_over()):
                self._end_command()
                return Stop.DONE
            if clock.halted:
                return Stop.PREEMPT_POINT
            if handled < budget:
                return Stop.OUT_OF_CYCLES

    def take_counts(self) -> Counter[str]:
        """What the counters have gained since the last call."""
        gained, self._counts_taken = self.counters - self._counts_taken, self.counters.copy()
        return gained

    def switch_cycles(self, level: int = 3) -> int:
        """The time to save or restore what is live at a preempt level: 1 mem tiles, 2 compute tiles
        too, 3 their registers too. Columns copy at once, each through both of its shim channels."""
        kinds = _SAVED_AT_LEVEL.get(level, _SAVED_AT_LEVEL[2])
        sizes = [0] * self.design.columns
        for col in range(self.design.columns):
            tiles = (Tile(col, row) for row in range(hardware.ROWS))
            sizes[col] = sum(self._layout.memory_used(t) for t in tiles if t.kind in kinds)
        for core in self.design.cores if level >= 3 else ():
            sizes[core.tile.col] += REGISTER_BYTES
        return SWITCH_CYCLES + -(-max(sizes) // (SHIM.channels * self._stream_width))

    @property
    def _stream_width(self) -> int:
        return self.generation.stream_bytes_per_cycle

    def _is_over(self) -> bool:
        """Raise if the command can never end. True if all that is stuck is unawaited transfers."""
        if chain := stuck_with(self.controller):
            if not self.controller.draining:
                raise NpuError(self._report("deadlock", chain))
            self.controller.warn(self._report("a transfer that nothing waits for is stuck", chain))
            self.controller.waiting = False
            return True
        moved = self.counters["link_read_bytes"] + self.counters["link_write_bytes"]
        self._events_without_progress += _EVENTS_PER_CHECK
        if (progress := (self.controller.position, moved)) != self._progress:
            self._progress, self._progress_cycle = progress, self.clock.now
            self._events_without_progress = 0
        cycles = self.clock.now - self._progress_cycle
        if (
            cycles > WATCHDOG_S * self.generation.clock_hz
            or self._events_without_progress > WATCHDOG_EVENTS
        ):
            title = f"hung: the array is busy, but has moved no host data for {cycles} cycles"
            raise NpuError(self._report(title, [self.controller]))
        return False

    def _report(self, title: str, chain: list[Actor]) -> str:
        others = [
            core for core in self._cores if core not in chain and (core.waiting or core.ended)
        ]
        # Cores first: they say the most, and a long report is cut short on its way to the host.
        actors = sorted([*chain, *others], key=lambda actor: isinstance(actor, Stream))
        return "\n  ".join([f"{title}:", *(line for actor in actors for line in actor.explain())])

    def _end_command(self) -> None:
        data = []
        for channel in self.controller.data_channels:
            data += [
                (argument, self._arguments[argument], start, end)
                for argument, start, end in sorted(channel.touched)
                if argument < len(self._arguments)
            ]
            channel.touched.clear()
            channel.tokens = 0  # or the next command's wait would end on this one's token
        for unit in self._targets.units.values():
            self.controller.warnings.extend(unit.end_command())
        for sink in self._targets.channels.values():
            if isinstance(sink, TraceSink):
                size, warning = sink.flush(data)
                self.counters["trace_bytes"] += size
                if warning:
                    self.controller.warn(warning)
        self._arguments = ()

    def _load_trace_units(self) -> None:
        targets = self._targets
        for route in self.design.trace_routes:
            sink = TraceSink(f"S2MM {route.channel} of {route.shim}")
            shared = targets.channels.setdefault((route.shim, S2MM, route.channel), sink)
            assert isinstance(shared, TraceSink)
            column = self.generation.first_column + route.tile.col
            unit = TraceUnit(route, column, shared, targets.registers, self.clock)
            targets.units[route.tile, unit.kind] = unit

    def _buffers(self, ring: Ring) -> Buffers:
        if ring not in self._rings:
            unit = self._targets.units.get((ring.tile, trace.kinds_on(ring.tile)[-1]))
            self._rings[ring] = Buffers(ring, self.clock, unit)
        return self._rings[ring]

    def _load_fifo(self, fifo: Fifo) -> None:
        channels: list[Channel] = []
        for end in range(len(fifo.ends)):
            attachment = self._layout.attachments[fifo.name, end]
            if attachment.ring and not attachment.linked:
                port = Port(self._buffers(attachment.ring), fifo.name, writes=end == 0)
                objects = [_typed(slot, fifo.type) for slot in port.buffers.slots]
                self._core_ports[fifo.name, end] = (port, objects)
            if attachment.channel is not None:
                channels.append(self._load_channel(fifo, end, attachment.channel))
        if channels:
            stream = Stream(fifo.name, channels, self._stream_width, self.clock, self.counters)
            for channel in channels:
                if isinstance(channel, TileChannel):
                    channel.port.owner = stream
                elif isinstance(channel, ShimChannel):
                    channel.stream, channel.controller = stream, self.controller

    def _load_channel(self, fifo: Fifo, end: int, number: int) -> Channel:
        attachment, targets = self._layout.attachments[fifo.name, end], self._targets
        tile, direction = attachment.tile, S2MM if end else MM2S
        channel: Channel
        if attachment.ring is None or attachment.words is None:
            channel = ShimChannel(tile, direction, number, fifo.name, targets.registers, self.clock)
            targets.channels[tile, direction, number] = channel
        else:
            buffers = self._buffers(attachment.ring)
            port = Port(buffers, fifo.name, writes=end > 0, lock_pair=attachment.lock_pair)
            channel = TileChannel(port, attachment.words, 1 if end else fifo.repeat)
        if units := [unit for (place, _), unit in targets.units.items() if place == tile]:
            channel.probe = ChannelProbe(units, tile, direction, number, self.clock)
        return channel

    def _load_cores(self) -> None:
        design, targets = self.design, self._targets
        buffers, locks = [], []
        for buffer, offset in zip(design.buffers, self._layout.buffer_addresses, strict=True):
            words = np.zeros(-(-buffer.type.nbytes // 4), np.uint32)
            words.view(np.uint8)[: len(buffer.initial)] = np.frombuffer(buffer.initial, np.uint8)
            targets.buffers.append((buffer.tile.address(offset), words))
            buffers.append(_typed(words, buffer.type))
        for lock, number in zip(design.locks, self._layout.lock_ids, strict=True):
            locks.append(Semaphore(lock.name, lock.initial, self.clock))
            locks[-1].users.append(self.controller)
            offset = hardware.CORE_LOCKS + number * hardware.LOCK_BYTES
            targets.locks[lock.tile.address(offset)] = locks[-1]
        self._cores = [
            Core(
                program,
                design.routines,
                self._core_ports,
                buffers,
                locks,
                targets.units.get((program.tile, trace.CORE)),
                self.clock,
                self.counters,
            )
            for program in design.cores
        ]
