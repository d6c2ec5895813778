"""libnpu.so for Python. native/npu.h describes each call."""

from __future__ import annotations

import dataclasses
import functools
import os
import re
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import cffi
import numpy as np
from numpy.typing import ArrayLike, NDArray
from xsched_sim_transport import use_this_python

from xsched_npu_sim import NATIVE_FOLDER
from xsched_npu_sim import _hardware as hardware
from xsched_npu_sim._design import from_xclbin
from xsched_npu_sim._errors import DeviceError

__all__ = ["Buffer", "Context", "Peaks", "Program", "Queue", "Stats", "peaks"]

_WARNING_BYTES = 4096
# A wait in C cannot see Ctrl-C, so long waits come back to Python this often.
_WAIT_SLICE_MS = 500

_ffi: Any = cffi.FFI()
_ffi.cdef(
    re.sub(r"(?m)#ifdef __cplusplus\n.*\n#endif|^#.*", "", (NATIVE_FOLDER / "npu.h").read_text())
)


@functools.cache
def _library() -> Any:
    # By its soname first, as a C program would, so that a library that wraps it is found.
    try:
        return _ffi.dlopen("libnpu.so")
    except OSError:
        return _ffi.dlopen(str(NATIVE_FOLDER / "libnpu.so"))


def _call(name: str, *arguments: object) -> bool:
    """False for NPU_BUSY."""
    library = _library()
    try:
        status = getattr(library, f"npu_{name}")(*arguments)
    except OverflowError:
        raise DeviceError(f"npu_{name}: a number is negative or too large") from None
    if status not in (library.NPU_OK, library.NPU_BUSY):
        raise DeviceError(_ffi.string(library.npu_error()).decode(errors="replace"))
    return bool(status == library.NPU_OK)


class Peaks(NamedTuple):
    """Rates that no design exceeds: the roofs of a roofline."""

    operations_per_cycle: int
    """On int8. A multiplication and an addition count as two."""
    memory_bytes_per_cycle: int
    host_bytes_per_cycle: int
    """Reads and writes together. Each can have half."""
    clock_hz: int


def peaks(generation: str, columns: int | None = None) -> Peaks:
    """Of the whole of "npu1" or "npu2", or of some of its columns."""
    model = _generation(generation)
    columns = model.columns if columns is None else columns
    cores = columns * hardware.CORES_PER_COLUMN

    def dma(kind: hardware.TileKind) -> int:
        return 2 * kind.channels * model.stream_bytes_per_cycle

    core_memory = hardware.CORE_MEMORY_BYTES_PER_CYCLE + dma(hardware.COMPUTE)
    return Peaks(
        2 * model.int8_macs_per_core * cores,
        cores * core_memory + columns * dma(hardware.MEM_TILE),
        columns * dma(hardware.SHIM),
        model.clock_hz,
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
    host_read_bytes: int
    host_write_bytes: int
    trace_bytes: int
    submitted: int
    completed: int
    failed: int
    preemptions: int
    switch_cycles: int
    preemption_delay: int
    last_start: int
    last_end: int

    def __sub__(self, earlier: Stats) -> Stats:
        latest = ("preemption_delay", "last_start", "last_end")
        totals = {k: v - getattr(earlier, k) for k, v in vars(self).items() if k not in latest}
        return dataclasses.replace(self, **totals)


def _destroy(name: str, pointer: object, owner_pid: int, context: Context | None) -> None:
    """Holding `context` until now kept the collector from closing it first."""
    if os.getpid() == owner_pid:  # a forked child must not destroy what its parent still uses
        getattr(_library(), f"npu_{name}")(pointer)


class _Handle:
    """An object of the driver's. It is destroyed by `close`, a `with` block, or the collector."""

    def __init__(self, kind: str, context: Context | None, *arguments: object) -> None:
        created = _ffi.new(f"npu_{kind} *")
        if context:
            _call(f"{kind}_create", context._pointer, *arguments, created)
        else:
            _call("open", *arguments, created)
        self._kind, self._raw = kind, created[0]
        destroy = f"{kind}_destroy" if context else "close"
        self._finalizer = weakref.finalize(self, _destroy, destroy, self._raw, os.getpid(), context)
        self._finalizer.atexit = False  # other threads may still use it, and the device cleans up
        if context:
            context._children.add(self)

    @property
    def _pointer(self) -> Any:
        if not self._finalizer.alive:
            raise DeviceError(f"the {self._kind} is closed")
        return self._raw

    def close(self) -> None:
        self._finalizer()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Context(_Handle):
    """A connection to "npu1" or "npu2"."""

    def __init__(self, generation: str = "npu1") -> None:
        self.generation = _generation(generation).name
        self._children: weakref.WeakSet[_Handle] = weakref.WeakSet()
        use_this_python()
        super().__init__("context", None, int(generation.removeprefix("npu")))

    def step(self, cycles: int | None) -> None:
        """Let the whole device run `cycles` more and then stand still. None lets it run freely."""
        _call("step", self._pointer, 2**64 - 1 if cycles is None else cycles)

    def close(self) -> None:
        """Closes its buffers, programs and queues too."""
        for child in sorted(self._children, key=lambda child: not isinstance(child, Queue)):
            child.close()
        super().close()


class Buffer(_Handle):
    def __init__(self, context: Context, size: int) -> None:
        super().__init__("buffer", context, size)
        self._size = size

    @property
    def __array_interface__(self) -> dict[str, Any]:
        address = int(_ffi.cast("uintptr_t", _library().npu_buffer_data(self._pointer)))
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


class Queue(_Handle):
    """A hardware context, loaded with the contents of a final.xclbin."""

    def __init__(self, context: Context, xclbin: bytes) -> None:
        self.context = context
        self.columns = from_xclbin(xclbin).columns
        super().__init__("queue", context, xclbin, len(xclbin))

    @property
    def device(self) -> str:
        return self.context.generation

    @property
    def handle(self) -> int:
        return int(_ffi.cast("uintptr_t", self._pointer))

    @property
    def peaks(self) -> Peaks:
        """Of this design's columns."""
        return peaks(self.device, self.columns)

    def launch(self, program: Program, buffers: Sequence[Buffer]) -> int:
        """Returns a ticket for `wait`."""
        ticket = _ffi.new("uint64_t *")
        pointers = [buffer._pointer for buffer in buffers]
        _call("launch", self._pointer, program._pointer, pointers, len(pointers), ticket)
        return int(ticket[0])

    def wait(self, ticket: int, timeout_ms: int | None = None) -> bool:
        """Whether the launch has ended. Raises DeviceError if it failed."""
        if timeout_ms is not None:
            return _call("wait", self._pointer, ticket, timeout_ms)
        while not _call("wait", self._pointer, ticket, _WAIT_SLICE_MS):
            pass
        return True

    def synchronize(self) -> None:
        _call("synchronize", self._pointer)

    def deactivate(self) -> None:
        _call("deactivate", self._pointer)

    def reactivate(self) -> None:
        _call("reactivate", self._pointer)

    def interrupt(self) -> None:
        _call("interrupt", self._pointer)

    def restore(self) -> None:
        _call("restore", self._pointer)

    def stats(self) -> Stats:
        stats = _ffi.new("npu_stats *")
        _call("queue_stats", self._pointer, stats)
        return Stats(*(getattr(stats, field.name) for field in dataclasses.fields(Stats)))

    def take_warnings(self) -> list[str]:
        text = _ffi.new("char[]", _WARNING_BYTES)
        _call("queue_warnings", self._pointer, text, _WARNING_BYTES)
        content = bytes(_ffi.buffer(text)).partition(b"\0")[0].decode(errors="replace")
        return list(filter(None, content.split("\n\n")))
