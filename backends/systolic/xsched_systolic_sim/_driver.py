"""libsystolic.so for Python. native/systolic.h describes each call."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from xsched_sim_transport._binding import BaseContext, BaseQueue, Handle, Library

from xsched_systolic_sim._array import Array, Counters, Peaks, Words
from xsched_systolic_sim._case import Case, Instructions, Layer, Result, stride_table
from xsched_systolic_sim._compiler import as_words
from xsched_systolic_sim._errors import SystolicError
from xsched_systolic_sim._native import NATIVE_FOLDER


@dataclass(frozen=True)
class Stats(Counters):
    """A queue's totals: `systolic_stats`."""

    clock: int = 0
    submitted: int = 0
    completed: int = 0
    failed: int = 0
    wait_cycles: int = 0
    preemptions: int = 0
    switch_cycles: int = 0
    preemption_delay: int = 0
    last_start: int = 0
    last_end: int = 0
    held_level: int = 0


class _Handle(Handle):
    _library = Library(NATIVE_FOLDER, "systolic", SystolicError)


_ffi = _Handle._library.ffi


class MemoryInfo(NamedTuple):
    """The bytes of a device, which all processes share."""

    total: int
    free: int


def swap_out() -> None:
    """Move this process's memories and programs to the host. Its launches wait for `swap_in`."""
    _Handle._library.call("swap_out")


def swap_in() -> None:
    """Bring back all that `swap_out` moved, or raise and leave all of it on the host."""
    _Handle._library.call("swap_in")


class Context(_Handle, BaseContext):
    """A program's share of the device with these parameters, which is started if need be."""

    def __init__(self, array: Array) -> None:
        self.array = array
        super().__init__(_ffi.new("systolic_config *", dataclasses.asdict(array)))

    def memory_info(self) -> MemoryInfo:
        sizes = _ffi.new("uint64_t[2]")
        self._call("memory_info", sizes, sizes + 1)
        return MemoryInfo(*sizes)


class Memory(_Handle):
    """A DRAM of zeros."""

    def __init__(self, context: Context, words: int) -> None:
        super().__init__("memory", context, words)
        self.words = words


class Program(_Handle):
    def __init__(
        self, context: Context, instructions: Instructions, layers: Sequence[Layer]
    ) -> None:
        words = _ffi.from_buffer("uint32_t[]", np.ascontiguousarray(instructions, np.uint32).data)
        table = _ffi.from_buffer("systolic_layer[]", stride_table(layers).data)
        super().__init__("program", context, words, len(words), table, len(table))
        self.instruction_count = len(words)


class Queue(_Handle, BaseQueue):
    """Runs launches in order. A launch's fault is raised by the next call that waits."""

    def __init__(self, context: Context) -> None:
        super().__init__("queue", context)
        self.context = context

    @property
    def peaks(self) -> Peaks:
        return self.context.array.peaks

    def stats(self) -> Stats:
        return Stats(**self._read_stats())

    def launch(self, program: Program, memory: Memory) -> None:
        self._call("launch", program._pointer, memory._pointer)

    def write(self, memory: Memory, words: ArrayLike, address: int = 0) -> None:
        source = as_words(self.context.array, words, "the data").ravel()
        data = _ffi.from_buffer(source.data)
        self._call("write", memory._pointer, address, data, len(source))

    def read(self, memory: Memory, address: int = 0, count: int | None = None) -> Words:
        """Read `count` words, or up to the end."""
        count = memory.words - address if count is None else count
        # The driver refuses a count that doesn't fit before it copies anything.
        words = np.empty(max(0, min(count, memory.words)), self.context.array.dtype)
        self._call("read", memory._pointer, address, _ffi.from_buffer(words.data), count)
        return words

    def run(self, case: Case) -> Result:
        """Write a case's DRAM, run its program, and read all of DRAM back."""
        if case.array != self.context.array:
            raise SystolicError(f"the case is for {case.array}, not {self.context.array}")
        with (
            Memory(self.context, len(case.dram)) as memory,
            Program(self.context, case.instructions, case.layers) as program,
        ):
            before = self.stats()
            self.write(memory, case.dram)
            self.launch(program, memory)
            return Result(self.read(memory), self.stats() - before)
