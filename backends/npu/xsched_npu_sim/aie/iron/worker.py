"""Workers, and what they are given beside FIFO handles: buffers and barriers."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from xsched_npu_sim._compiler import builder, cores, source
from xsched_npu_sim._compiler.source import mistake, where
from xsched_npu_sim._design import DTYPES, ArrayType
from xsched_npu_sim._errors import warn
from xsched_npu_sim._hardware import Tile
from xsched_npu_sim.aie.dialects import aie as placed
from xsched_npu_sim.aie.iron.dataflow import Endpoint, ObjectFifo, ObjectFifoHandle
from xsched_npu_sim.aie.iron.device import AnyComputeTile, PlacementTile
from xsched_npu_sim.aie.iron.kernel import Kernel

__all__ = ["Buffer", "GlobalBuffer", "Kernel", "LocalBuffer", "Worker", "WorkerRuntimeBarrier"]


def _buffer_type(type: Any, initial_value: Any) -> ArrayType:
    if type is not None:
        return source.array_type(type)
    if not isinstance(initial_value, np.ndarray):
        raise mistake("a buffer needs a type, or an array as its initial value")
    return ArrayType(initial_value.shape, source.dtype_name(initial_value.dtype))


class GlobalBuffer:
    """Memory on the tile of the first worker that is given it."""

    def __init__(
        self,
        type: Any = None,
        initial_value: Any = None,
        name: str | None = None,
        placement: PlacementTile | None = None,
        use_write_rtp: bool = False,
    ) -> None:
        self._type = _buffer_type(type, initial_value)
        self._initial_value, self._name, self._placement = initial_value, name, placement
        self._where = where()
        self._placed: placed.buffer | None = None
        self.shape, self.dtype = self._type.shape, DTYPES[self._type.dtype].type

    def resolve(self, tile: Tile) -> None:
        tile = self._placement if isinstance(self._placement, Tile) else tile
        with source.as_if_at(self._where):
            self._placed = placed.buffer(tile, self._type, self._name, None, self._initial_value)

    @property
    def _buffer(self) -> placed.buffer:
        if self._placed is None:
            raise mistake("this buffer is on no tile: pass it in a Worker's fn_args")
        return self._placed

    @property
    def number(self) -> int:
        return self._buffer.number

    def __getitem__(self, index: Any) -> cores.Value:
        return self._buffer[index]

    def __setitem__(self, index: Any, value: Any) -> None:
        if self._placed is None and builder.current().in_sequence:
            warn(f"{where()}: this writes to a buffer that no Worker was given, and has no effect")
        else:
            self._buffer[index] = value


Buffer = GlobalBuffer


class LocalBuffer(placed.buffer):
    """Memory of the core in whose function it is made."""

    def __init__(
        self, type: Any = None, initial_value: Any = None, name: str | None = None
    ) -> None:
        type = _buffer_type(type, initial_value)
        super().__init__(cores.current().tile, type, name, None, initial_value)


class WorkerRuntimeBarrier:
    """Holds workers until the sequence calls `set_barrier`. Each has a lock of its own."""

    def __init__(self, initial_value: int = 0) -> None:
        self.initial_value = initial_value
        self.locks: dict[Tile, placed.lock] = {}

    def _lock(self) -> placed.lock:
        if (tile := cores.current().tile) not in self.locks:
            raise mistake("pass the barrier in this Worker's fn_args")
        return self.locks[tile]

    def wait_for_value(self, value: int) -> None:
        placed.use_lock(self._lock(), placed.LockAction.Acquire, value=value)

    def release_with_value(self, value: int) -> None:
        placed.use_lock(self._lock(), placed.LockAction.Release, value=value)


def _flattened(items: Sequence[Any]) -> Iterator[Any]:
    for item in items:
        yield from _flattened(item) if type(item) in (list, tuple) else (item,)


class Worker(Endpoint):
    """A core that calls `core_fn(*fn_args)`, for ever unless `while_true` is false."""

    def __init__(
        self,
        core_fn: Callable[..., Any] | None,
        fn_args: Sequence[Any] = (),
        placement: PlacementTile | None = AnyComputeTile,
        while_true: bool = True,
        stack_size: int | None = None,
        allocation_scheme: str | None = None,
        trace: int | None = None,
        trace_events: Sequence[Any] | None = None,
    ) -> None:
        super().__init__(placement or AnyComputeTile)
        self.core_fn, self.fn_args, self.while_true = core_fn, list(fn_args), while_true
        self.stack_size, self.trace, self.trace_events = stack_size, trace, trace_events
        self.resources = list(_flattened(self.fn_args))
        for item in self.resources:
            if isinstance(item, ObjectFifo):
                raise mistake(f"a Worker takes a handle of {item.name!r}: use .prod() or .cons()")
            if isinstance(item, ObjectFifoHandle):
                self.attach(item)
