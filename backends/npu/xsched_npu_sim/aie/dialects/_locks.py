"""Locks that a design declares and uses itself."""

from __future__ import annotations

from typing import Any

from xsched_npu_sim import _design
from xsched_npu_sim._compiler import builder, cores
from xsched_npu_sim._compiler.source import integer, mistake, tile_of, where
from xsched_npu_sim._hardware import MAX_LOCK_VALUE, Tile
from xsched_npu_sim.aie.dialects import _dma
from xsched_npu_sim.aie.dialects._enums import LockAction


class lock:
    def __init__(
        self,
        tile: Tile,
        *,
        lock_id: int | None = None,
        init: int | None = None,
        sym_name: str | None = None,
    ) -> None:
        locks = builder.current().design.locks
        self.number = len(locks)
        self.name = sym_name or f"lock_{self.number}"
        self.tile = tile_of(tile)
        locks.append(
            _design.Lock(
                self.name,
                self.tile,
                integer(init or 0, "init"),
                where(),
                None if lock_id is None else integer(lock_id, "lock_id"),
            )
        )


def use_lock(lock: lock, action: LockAction, value: int | None = None) -> None:
    amount = 1 if value is None else integer(value, "a lock's value")
    if not 0 <= amount <= MAX_LOCK_VALUE:
        raise mistake(f"a lock counts from 0 to {MAX_LOCK_VALUE}")
    verb: Any = ("equal", "release", "acquire")[action]
    use = _design.UseLock(lock.number, verb, amount, where())
    if block := _dma.open_block.get():
        block.use_lock(use, lock.tile)
    else:
        cores.current().check_reach(lock.tile, f"the lock {lock.name!r}")
        cores.current().add(use)
