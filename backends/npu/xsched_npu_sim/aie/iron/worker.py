"""Workers, and the barriers that hold them for the runtime sequence."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import Any

from xsched_npu_sim import _hardware as hardware
from xsched_npu_sim._compiler import cores
from xsched_npu_sim._compiler.source import as_if_at, flattened, mistake, renamed
from xsched_npu_sim.aie.dialects import aie as placed
from xsched_npu_sim.aie.dialects import aiex
from xsched_npu_sim.aie.dialects.scf import for_
from xsched_npu_sim.aie.iron.buffer import Buffer
from xsched_npu_sim.aie.iron.dataflow import ObjectFifo, ObjectFifoEndpoint, ObjectFifoHandle
from xsched_npu_sim.aie.iron.device import AnyComputeTile, Tile, own_tile

__all__ = ["Worker", "WorkerRuntimeBarrier"]


class WorkerRuntimeBarrier:
    """Holds workers until the sequence sets it. Each has a lock of its own."""

    def __init__(self, initial_value: int = 0) -> None:
        self.initial_value = initial_value
        self.locks: dict[hardware.Tile, placed.lock] = {}

    def _lock(self) -> placed.lock:
        if (tile := cores.current().tile) not in self.locks:
            raise mistake("pass the barrier in this Worker's fn_args")
        return self.locks[tile]

    def wait_for_value(self, value: int) -> None:
        placed.use_lock(self._lock(), placed.LockAction.Acquire, value=value)

    def release_with_value(self, value: int) -> None:
        placed.use_lock(self._lock(), placed.LockAction.Release, value=value)

    def set(self, value: int) -> None:
        """Give every worker's lock the value, from the runtime sequence."""
        for lock in self.locks.values():
            aiex.set_lock_value(lock, value)


class Worker(ObjectFifoEndpoint):
    """A core that calls `core_fn(*fn_args)`, for ever unless `while_true` is false."""

    @renamed(placement="tile")
    def __init__(
        self,
        core_fn: Callable[..., Any] | None,
        fn_args: Sequence[Any] | None = None,
        tile: Tile | None = AnyComputeTile,
        while_true: bool = True,
        stack_size: int | None = None,
        allocation_scheme: str | None = None,
        trace: int | None = None,
        trace_events: Sequence[Any] | None = None,
        dynamic_objfifo_lowering: bool | None = None,
    ) -> None:
        # A design may give its locks and buffers the very tile that it gives the worker.
        is_shared = (
            isinstance(tile, Tile) and tile.tile_type is not None and tile is not AnyComputeTile
        )
        super().__init__(tile if tile and is_shared else own_tile(tile, AnyComputeTile))
        self.core_fn, self.fn_args, self.while_true = core_fn, list(fn_args or ()), while_true
        self.stack_size, self.trace, self.trace_events = stack_size, trace, trace_events
        self.cascades_to: list[Worker] = []
        self.flat_fn_args = list(flattened(self.fn_args))
        self.buffers = [item for item in self.flat_fn_args if isinstance(item, Buffer)]
        for buffer in self.buffers:
            buffer.owner = buffer.owner or self
        for item in self.flat_fn_args:
            if isinstance(item, ObjectFifo):
                raise mistake(f"a Worker takes a handle of {item.name!r}: use .prod() or .cons()")
            if isinstance(item, ObjectFifoHandle):
                item.endpoint = self

    @staticmethod
    def grid(rows: int, cols: int, factory: Callable[[int, int], Worker]) -> list[list[Worker]]:
        return [[factory(row, col) for col in range(cols)] for row in range(rows)]

    @property
    def fifos(self) -> list[ObjectFifoHandle]:
        return list(self.handles)

    def resolve(self) -> None:
        with as_if_at(self.where):
            tile = self.tile.op
            for item in self.flat_fn_args:
                if isinstance(item, WorkerRuntimeBarrier):
                    item.locks[tile] = placed.lock(tile, init=item.initial_value)
            for target in self.cascades_to:
                placed.cascade_flow(tile, target.tile.op)
            trace_core = placed.core(tile, stack_size=self.stack_size)
        trace_core(self._run)

    def _run(self) -> None:
        for _ in for_(sys.maxsize) if self.while_true else range(1):
            if self.core_fn:
                self.core_fn(*self.fn_args)
