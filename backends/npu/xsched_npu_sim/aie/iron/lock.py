"""Locks that a design declares itself, for its workers and its own DMA."""

from __future__ import annotations

from xsched_npu_sim.aie.dialects import aie as placed
from xsched_npu_sim.aie.dialects.aie import LockAction, use_lock
from xsched_npu_sim.aie.iron.device import Tile
from xsched_npu_sim.aie.iron.resolvable import Part

__all__ = ["Lock"]


class Lock(Part):
    def __init__(
        self, tile: Tile, lock_id: int | None = None, init: int = 0, name: str | None = None
    ) -> None:
        super().__init__()
        self.tile, self.name = tile, name
        self._id, self._initial = lock_id, init

    def tiles(self) -> list[Tile]:
        return [self.tile]

    def _lower(self) -> placed.lock:
        return placed.lock(self.tile.op, lock_id=self._id, init=self._initial, sym_name=self.name)

    def acquire(self, value: int = 1) -> None:
        """Wait until the lock holds at least `value`, and take that from it."""
        use_lock(self.op, LockAction.AcquireGreaterEqual, value)

    def acquire_exact(self, value: int = 1) -> None:
        use_lock(self.op, LockAction.Acquire, value)

    def release(self, value: int = 1) -> None:
        use_lock(self.op, LockAction.Release, value)
