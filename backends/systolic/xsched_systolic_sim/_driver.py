"""libsystolic.so for Python. native/systolic.h describes each call."""

from __future__ import annotations

import dataclasses
import functools
import os
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from xsched_sim_transport import use_this_python

from xsched_systolic_sim._array import Array, Counters, Words
from xsched_systolic_sim._case import Case, Instructions, Layer, Result, stride_table
from xsched_systolic_sim._compiler import as_words
from xsched_systolic_sim._errors import SystolicError
from xsched_systolic_sim._native import NATIVE_FOLDER, read_header

_ffi = read_header("systolic.h")


@functools.cache
def _library() -> Any:
    # By its soname first, as a C program would, so that a library that wraps it is found.
    try:
        return _ffi.dlopen("libsystolic.so")
    except OSError:
        return _ffi.dlopen(str(NATIVE_FOLDER / "libsystolic.so"))


def _check(status: int) -> None:
    if status:
        raise SystolicError(os.fsdecode(_ffi.string(_library().systolic_error())))


def _call(name: str, *arguments: object) -> None:
    try:
        _check(getattr(_library(), f"systolic_{name}")(*arguments))
    except OverflowError:
        raise SystolicError(f"systolic_{name}: a number is negative or too large") from None


def _release(name: str, pointer: object, owner_pid: int, parent: Context | None) -> None:
    """Holding `parent` until now kept the collector from closing it first."""
    if os.getpid() == owner_pid:  # a forked child must not destroy what its parent still uses
        getattr(_library(), f"systolic_{name}")(pointer)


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


class _Handle:
    """An object of the driver's. It is destroyed by `close`, a `with` block, or the collector."""

    def __init__(self, kind: str, parent: Context | None, *arguments: object) -> None:
        create, destroy = (f"{kind}_create", f"{kind}_destroy") if parent else ("open", "close")
        created = _ffi.new(f"systolic_{kind} *")
        _call(create, *arguments, created)
        self._kind, self._raw = kind, created[0]
        self._finalizer = weakref.finalize(self, _release, destroy, self._raw, os.getpid(), parent)
        self._finalizer.atexit = False  # other threads may still use it, and the device cleans up

    @property
    def _pointer(self) -> Any:
        if not self._finalizer.alive:
            raise SystolicError(f"the {self._kind} is closed")
        return self._raw

    def close(self) -> None:
        self._finalizer()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class Context(_Handle):
    """A program's share of the device with these parameters, which is started if need be."""

    def __init__(self, array: Array) -> None:
        use_this_python()
        self.array = array
        config = _ffi.new("systolic_config *", dataclasses.asdict(array))
        super().__init__("context", None, config)
        self._children: weakref.WeakSet[_Child] = weakref.WeakSet()

    def close(self) -> None:
        for child in list(self._children):
            child.close()
        super().close()

    def step(self, cycles: int | None) -> None:
        """Let the whole device run this many cycles and no more. None lets it run freely."""
        _call("step", self._pointer, 2**64 - 1 if cycles is None else cycles)


class _Child(_Handle):
    def __init__(self, context: Context, kind: str, *arguments: object) -> None:
        super().__init__(kind, context, context._pointer, *arguments)
        self.context = context
        context._children.add(self)


class Memory(_Child):
    """A DRAM of zeros."""

    def __init__(self, context: Context, words: int) -> None:
        super().__init__(context, "memory", words)
        self.words = words


class Program(_Child):
    def __init__(
        self, context: Context, instructions: Instructions, layers: Sequence[Layer]
    ) -> None:
        words = _ffi.from_buffer("uint32_t[]", np.ascontiguousarray(instructions, np.uint32).data)
        table = _ffi.from_buffer("systolic_layer[]", stride_table(layers).data)
        super().__init__(context, "program", words, len(words), table, len(table))
        self.instruction_count = len(words)


class Queue(_Child):
    """Runs launches in order. A launch's fault is raised by the next call that waits."""

    def __init__(self, context: Context) -> None:
        super().__init__(context, "queue")

    @property
    def device(self) -> str:
        return os.fsdecode(_ffi.string(_library().systolic_queue_device(self._pointer)))

    @property
    def handle(self) -> int:
        return int(_ffi.cast("uintptr_t", self._pointer))

    @property
    def stats(self) -> Stats:
        stats = _ffi.new("systolic_stats *")
        _call("queue_stats", self._pointer, stats)
        return Stats(**{name: getattr(stats, name) for name in dir(stats)})

    def launch(self, program: Program, memory: Memory) -> None:
        _call("launch", self._pointer, program._pointer, memory._pointer)

    def synchronize(self) -> None:
        _call("synchronize", self._pointer)

    def is_idle(self) -> bool:
        status = _library().systolic_query(self._pointer)
        if status == _library().SYSTOLIC_BUSY:
            return False
        _check(status)
        return True

    def write(self, memory: Memory, words: ArrayLike, address: int = 0) -> None:
        source = as_words(self.context.array, words, "the data").ravel()
        data = _ffi.from_buffer(source.data)
        _call("write", self._pointer, memory._pointer, address, data, len(source))

    def read(self, memory: Memory, address: int = 0, count: int | None = None) -> Words:
        """Read `count` words, or up to the end."""
        count = memory.words - address if count is None else count
        # The driver refuses a count that doesn't fit before it copies anything.
        words = np.empty(max(0, min(count, memory.words)), self.context.array.dtype)
        _call("read", self._pointer, memory._pointer, address, _ffi.from_buffer(words.data), count)
        return words

    def run(self, case: Case) -> Result:
        """Write a case's DRAM, run its program, and read all of DRAM back."""
        if case.array != self.context.array:
            raise SystolicError(f"the case is for {case.array}, not {self.context.array}")
        with (
            Memory(self.context, len(case.dram)) as memory,
            Program(self.context, case.instructions, case.layers) as program,
        ):
            before = self.stats
            self.write(memory, case.dram)
            self.launch(program, memory)
            return Result(self.read(memory), self.stats - before)

    def deactivate(self) -> None:
        _call("deactivate", self._pointer)

    def reactivate(self) -> None:
        _call("reactivate", self._pointer)

    def interrupt(self) -> None:
        _call("interrupt", self._pointer)

    def restore(self) -> None:
        _call("restore", self._pointer)
