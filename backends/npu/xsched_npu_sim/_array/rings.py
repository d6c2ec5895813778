"""The buffers behind a FIFO, and the locks that hand them between their users."""

from __future__ import annotations

from collections.abc import Iterator

from xsched_npu_sim._array.clock import Actor, Clock
from xsched_npu_sim._array.memory import TileMemory
from xsched_npu_sim._array.tracing import TraceUnit
from xsched_npu_sim._design import UseLock
from xsched_npu_sim._errors import NpuError
from xsched_npu_sim._hardware import MAX_LOCK_VALUE
from xsched_npu_sim._layout import Ring

_ACQUIRED, _RELEASED = 1, 2


class Buffers:
    """A ring's memory. It has several writers in a join, and several readers in a split."""

    def __init__(
        self, ring: Ring, memory: TileMemory, clock: Clock, unit: TraceUnit | None
    ) -> None:
        self.ring = ring
        self.clock = clock
        self.unit = unit
        self.slots = [memory.words(tile, address, ring.words) for tile, address in ring.places]
        self.writers: list[Port] = []
        self.readers: list[Port] = []


class Port:
    """One user's place in a ring. Counting what each has released stands in for the lock values."""

    def __init__(self, buffers: Buffers, fifo: str, *, writes: bool, lock_pair: int = 0) -> None:
        self.buffers = buffers
        self.fifo = fifo
        self.writes = writes
        self.owner: Actor | None = None
        self.held = 0
        self.released = 0
        self._head_start = buffers.ring.depth if writes else 0
        self._peers = buffers.readers if writes else buffers.writers
        self._free_lock = buffers.ring.first_lock + 2 * lock_pair
        (buffers.writers if writes else buffers.readers).append(self)

    def try_acquire(self, count: int) -> bool:
        """Hold `count` objects in total, if they are there."""
        if count <= self.held:
            return True
        needed = self.released + count - self._head_start
        for peer in self._peers:
            if peer.released < needed:
                return False
        self.held = count
        if self.buffers.unit:
            self.buffers.unit.lock_event(self._free_lock + (not self.writes), _ACQUIRED)
        return True

    def release(self, count: int) -> None:
        self.held -= count
        self.released += count
        for peer in self._peers:
            if peer.owner:
                self.buffers.clock.wake(peer.owner)
        if self.buffers.unit:
            self.buffers.unit.lock_event(self._free_lock + self.writes, _RELEASED)

    def awaited(self, count: int) -> Iterator[Actor]:
        return (peer.owner for peer in self._behind(count) if peer.owner)

    def explain(self, count: int) -> str:
        objects = f"{count} {'free' if self.writes else 'full'} object{'s' * (count != 1)}"
        text = f"{objects} of {self.fifo!r} (depth {self.buffers.ring.depth})"
        if any(peer.owner is None for peer in self._behind(count)):
            verb = "consumes" if self.writes else "produces"
            text += f", which nothing on {self.buffers.ring.tile} {verb}"
        return text

    def _behind(self, count: int) -> list[Port]:
        needed = self.released + count - self._head_start
        return [peer for peer in self._peers if peer.released < needed]


class Semaphore:
    """A lock that the design uses itself."""

    def __init__(self, name: str, value: int, clock: Clock) -> None:
        self.name = name
        self.value = value
        self.users: list[Actor] = []
        self._clock = clock

    def try_acquire(self, use: UseLock) -> bool:
        if use.action == "equal":
            return self.value == use.value
        if self.value < use.value:
            return False
        self.set(self.value - use.value)
        return True

    def release(self, use: UseLock) -> None:
        if not 0 <= self.value + use.value <= MAX_LOCK_VALUE:
            limit = MAX_LOCK_VALUE if use.value > 0 else 0
            raise NpuError(f"{use.where}: lock {self.name!r} passes {limit}")
        self.set(self.value + use.value)

    def explain(self, use: UseLock) -> str:
        return f"lock {self.name!r} to go from {self.value} to {use.value}"

    def set(self, value: int) -> None:
        self.value = value
        for user in self.users:
            self._clock.wake(user)
