"""The shared device: gives the transport's commands to the partitions that their queues hold."""

from __future__ import annotations

import enum
import mmap
import struct
import weakref

import numpy as np
from xsched_sim_transport import Command, Context, DeviceError, Job, Model, Outcome, Progress, Until

from xsched_npu_sim import _insts
from xsched_npu_sim._array import Partition, Stop
from xsched_npu_sim._design import Design, from_xclbin
from xsched_npu_sim._errors import NpuError
from xsched_npu_sim._hardware import GENERATIONS
from xsched_npu_sim._words import Words

_MOST_WARNINGS = 16
_MOST_WARNING_BYTES = 4095
_OUTCOMES = {
    Stop.OUT_OF_CYCLES: Outcome.RUNNING,
    Stop.PREEMPT_POINT: Outcome.STOPPED,
    Stop.DONE: Outcome.DONE,
}


class _Request(enum.IntEnum):
    """Agrees with native/driver.c."""

    LOAD_DESIGN = 0
    UNLOAD_DESIGN = 1
    CHECK_PROGRAM = 2
    TAKE_WARNINGS = 3


def _words(memory: mmap.mmap) -> Words:
    return np.frombuffer(memory, np.uint32, len(memory) // 4)


class _HardwareContext:
    def __init__(self, design: Design) -> None:
        self.partition = Partition(design)
        self.warnings: dict[str, None] = {}

    def reload(self) -> None:
        self.partition.close()
        self.partition = Partition(self.partition.design)

    def __del__(self) -> None:
        # A partition is full of cycles, and its processes must not wait for the collector.
        if hasattr(self, "partition"):
            self.partition.close()


class _Launch(Job):
    def __init__(
        self, owner: _HardwareContext, stream: _insts.InstructionStream, command: Command
    ) -> None:
        self.width = owner.partition.design.columns
        self._owner = owner
        self._counters = command.counters
        self._begun = False
        self._switch_cycles = 0
        # One view for a buffer that is passed twice, so that a trace sees the data beside it.
        views = {memory: _words(memory) for memory in command.buffers[1:]}
        owner.partition.begin(stream, [views[memory] for memory in command.buffers[1:]])

    def run(self, cycles: int, until: Until) -> Progress:
        partition = self._owner.partition
        if until is Until.INTERRUPTIBLE or (until is Until.PIECE_END and not self._begun):
            self._switch_cycles = partition.switch_cycles() if self._begun else 0
            return Progress(0, Outcome.STOPPED)
        self._begun = True
        start = partition.clock.now
        try:
            stop = partition.run(cycles, stop_at_points=until is Until.PIECE_END)
        except Exception as error:
            self._owner.reload()
            if not isinstance(error, NpuError):
                raise
            return Progress(partition.clock.now - start, Outcome.DONE, str(error))
        finally:
            self._counters.update(partition.take_counts())
        if stop is Stop.PREEMPT_POINT:
            self._switch_cycles = partition.switch_cycles(partition.controller.point_level)
        elif stop is Stop.DONE and len(self._owner.warnings) < _MOST_WARNINGS:
            self._owner.warnings.update(dict.fromkeys(partition.controller.warnings))
        return Progress(partition.clock.now - start, _OUTCOMES[stop])

    def save(self) -> int:
        return self._switch_cycles

    def restore(self) -> int:
        return self._switch_cycles


class NpuModel(Model):
    queues_share_state = False
    counter_names = (
        "operations",
        "memory_bytes",
        "link_read_bytes",
        "link_write_bytes",
        "trace_bytes",
    )

    def __init__(self, name: str) -> None:
        if name not in GENERATIONS:
            raise DeviceError(f"there is no NPU called {name}")
        self._name = name
        self.capacity = GENERATIONS[name].columns
        self._programs: weakref.WeakKeyDictionary[mmap.mmap, _insts.InstructionStream]
        self._programs = weakref.WeakKeyDictionary()

    def start(self, command: Command) -> Job:
        (queue,) = struct.unpack("=I", command.payload)
        try:
            return _Launch(
                command.context.state[queue], self._programs[command.buffers[0]], command
            )
        except NpuError as error:
            raise DeviceError(str(error)) from None

    def control(self, context: Context, request: bytes) -> bytes:
        kind, queue, buffer = struct.unpack("=III", request)
        queues: dict[int, _HardwareContext] = context.state or {}
        context.state = queues
        try:
            match _Request(kind):
                case _Request.LOAD_DESIGN:
                    queues[queue] = self._load(from_xclbin(context.buffer(buffer)[:]))
                case _Request.UNLOAD_DESIGN:
                    del queues[queue]
                case _Request.CHECK_PROGRAM:
                    memory = context.buffer(buffer)
                    words = _words(memory)[: _insts.MAX_WORDS + 1]
                    self._programs[memory] = _insts.decode(words.tolist())
                case _Request.TAKE_WARNINGS:
                    text = "".join(f"{warning}\n\n" for warning in queues[queue].warnings)
                    queues[queue].warnings.clear()
                    return text.encode(errors="replace")[:_MOST_WARNING_BYTES]
        except NpuError as error:
            raise DeviceError(str(error)) from None
        return b""

    def _load(self, design: Design) -> _HardwareContext:
        if design.generation != self._name:
            raise NpuError(f"the design is for {design.generation}, and this is {self._name}")
        try:
            return _HardwareContext(design)
        except (ArithmeticError, LookupError, TypeError, ValueError) as error:
            raise NpuError(f"the xclbin is damaged ({error}): build it again") from None
