"""A design loaded onto its columns. Its state lasts from one command to the next."""

from __future__ import annotations

import enum
from collections import Counter
from collections.abc import Sequence

import numpy as np

from xsched_npu_sim import _hardware as hardware
from xsched_npu_sim._array.clock import Actor, Clock, stuck_with
from xsched_npu_sim._array.controller import Controller, Targets
from xsched_npu_sim._array.loader import Loader
from xsched_npu_sim._array.streams import Stream
from xsched_npu_sim._array.tracing import TraceSink
from xsched_npu_sim._design import Design
from xsched_npu_sim._errors import NpuError
from xsched_npu_sim._hardware import COMPUTE, GENERATIONS, MEM_TILE, SHIM, Tile
from xsched_npu_sim._insts import InstructionStream
from xsched_npu_sim._layout import Layout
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
        self._arguments: Sequence[Words] = ()
        self._events_unchecked = 0
        self._progress = (0, 0)
        self._progress_cycle = self._events_without_progress = 0

        loader = Loader(self._layout, self._targets, self.controller, self.clock, self.counters)
        self._cores = loader.load()

    def close(self) -> None:
        """End the processes of its kernels."""
        for core in self._cores:
            if core.process:
                core.process.close()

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
            core
            for core in self._cores
            if core not in chain and (core.waiting or core.ended or core.inside)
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
