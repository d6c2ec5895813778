"""libnpu.so for Python. native/npu.h describes each call."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from xsched_sim_transport._binding import BaseContext, BaseQueue, Handle, Library

from xsched_npu_sim import NATIVE_FOLDER
from xsched_npu_sim import _hardware as hardware
from xsched_npu_sim._design import from_xclbin
from xsched_npu_sim._errors import DeviceError

__all__ = ["Buffer", "Context", "Peaks", "Program", "Queue", "Stats", "peaks"]

_WARNING_BYTES = 4096
# A wait in C cannot see Ctrl-C, so long waits come back to Python this often.
_WAIT_SLICE_MS = 500


class Peaks(NamedTuple):
    """Rates that no design exceeds: the roofs of a roofline."""

    operations_per_cycle: int
    """On int8. A multiplication and an addition count as two."""
    memory_bytes_per_cycle: int
    link_bytes_per_cycle: int
    """Reads and writes together. Each can have half."""
    clock_hz: int
    int16_operations_per_cycle: int
    bfloat16_operations_per_cycle: int
    scalar_operations_per_cycle: int
    """In a core's own code, outside kernels."""


def peaks(generation: str, columns: int | None = None) -> Peaks:
    """Of the whole of "npu1" or "npu2", or of some of its columns."""
    model = _generation(generation)
    columns = model.columns if columns is None else columns
    cores = columns * hardware.CORES_PER_COLUMN

    def dma(kind: hardware.TileKind) -> int:
        return 2 * kind.channels * model.stream_bytes_per_cycle

    core_memory = hardware.CORE_MEMORY_BYTES_PER_CYCLE + dma(hardware.COMPUTE)
    int8_operations = 2 * model.int8_macs_per_core * cores
    return Peaks(
        int8_operations,
        cores * core_memory + columns * dma(hardware.MEM_TILE),
        columns * dma(hardware.SHIM),
        model.clock_hz,
        int8_operations // hardware.MAC_SLOWDOWN["int16"],
        int8_operations // hardware.MAC_SLOWDOWN["bfloat16"],
        cores,
    )


def _generation(name: str) -> hardware.Generation:
    if name not in hardware.GENERATIONS:
        raise DeviceError(f"the generation is npu1 or npu2, not {name!r}")
    return hardware.GENERATIONS[name]


@dataclasses.dataclass(frozen=True)
class Stats:
    """A queue's totals: `npu_stats`. Subtract two for what lies between them."""

    clock: int
    cycles: int
    operations: int
    memory_bytes: int
    link_read_bytes: int
    link_write_bytes: int
    trace_bytes: int
    submitted: int
    completed: int
    failed: int
    wait_cycles: int
    preemptions: int
    switch_cycles: int
    preemption_delay: int
    last_start: int
    last_end: int
    held_level: int

    def __sub__(self, earlier: Stats) -> Stats:
        latest = ("preemption_delay", "last_start", "last_end", "held_level")
        totals = {k: v - getattr(earlier, k) for k, v in vars(self).items() if k not in latest}
        return dataclasses.replace(self, **totals)


class _Handle(Handle):
    _library = Library(NATIVE_FOLDER, "npu", DeviceError)


_ffi = _Handle._library.ffi


class Context(_Handle, BaseContext):
    """A program's share of "npu1" or "npu2", which is started if need be."""

    def __init__(self, generation: str = "npu1") -> None:
        self.generation = _generation(generation).name
        super().__init__(int(generation.removeprefix("npu")))


class Buffer(_Handle):
    def __init__(self, context: Context, size: int) -> None:
        super().__init__("buffer", context, size)
        self._size = size

    @property
    def __array_interface__(self) -> dict[str, Any]:
        address = int(_ffi.cast("uintptr_t", self._library.function("buffer_data")(self._pointer)))
        return {"version": 3, "shape": (self._size,), "typestr": "|u1", "data": (address, False)}

    @property
    def data(self) -> NDArray[np.uint8]:
        """The shared bytes. A view keeps the buffer from the collector, but not from `close`."""
        return np.asarray(self)


class Program(_Handle):
    """An instruction stream."""

    def __init__(self, context: Context, words: ArrayLike) -> None:
        content = np.ascontiguousarray(words, np.uint32)
        super().__init__("program", context, _ffi.from_buffer("uint32_t[]", content), content.size)


class Queue(_Handle, BaseQueue):
    """A hardware context, loaded with the contents of a final.xclbin."""

    def __init__(self, context: Context, xclbin: bytes) -> None:
        self.context = context
        self.columns = from_xclbin(xclbin).columns
        super().__init__("queue", context, xclbin, len(xclbin))

    @property
    def peaks(self) -> Peaks:
        """Of this design's columns."""
        return peaks(self.context.generation, self.columns)

    def launch(self, program: Program, buffers: Sequence[Buffer]) -> int:
        """Returns a ticket for `wait`."""
        ticket = _ffi.new("uint64_t *")
        pointers = [buffer._pointer for buffer in buffers]
        self._call("launch", program._pointer, pointers, len(pointers), ticket)
        return int(ticket[0])

    def wait(self, ticket: int, timeout_ms: int | None = None) -> bool:
        """Whether the launch has ended. Raises DeviceError if it failed."""
        if timeout_ms is not None:
            return self._call("wait", ticket, timeout_ms)
        while not self._call("wait", ticket, _WAIT_SLICE_MS):
            pass
        return True

    def stats(self) -> Stats:
        return Stats(**self._read_stats())

    def take_warnings(self) -> list[str]:
        text = _ffi.new("char[]", _WARNING_BYTES)
        self._call("queue_warnings", text, _WARNING_BYTES)
        content = bytes(_ffi.buffer(text)).partition(b"\0")[0].decode(errors="replace")
        return list(filter(None, content.split("\n\n")))
