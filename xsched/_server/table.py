"""The server's side of the rank table. Clients can write all of it, so nothing read is trusted."""

from __future__ import annotations

import heapq
import mmap
import os
from collections.abc import Iterator
from typing import Any

from xsched._base.errors import XschedError
from xsched._base.native import ffi, lib
from xsched._server.linux import open_sealed_memory

_LONGEST_LEASE_NS = 2_000_000 * lib.XS_LEASE_MS


def stopwatch_us(watch: int, now_ns: int) -> int:
    return max(0, (watch >> 1) + (now_ns if watch & 1 else 0)) // 1000


def is_ready(slot: Any, now_ns: int) -> bool:
    return bool(0 < slot.ready_until_ns - now_ns < _LONGEST_LEASE_NS)


def numbers() -> Iterator[int]:
    """Counts from 1, and starts again where 32 bits end."""
    while True:
        yield from range(1, 2**32)


def clear(record: Any) -> None:
    size = ffi.sizeof(record[0])
    ffi.memmove(record, bytes(size), size)


class Places:
    """Hands out an array's indices, the lowest first, since clients scan up to the highest."""

    def __init__(self, count: int) -> None:
        self.end = 0
        """None from here on is in use."""
        self._free = list(range(count))
        self._used: set[int] = set()

    @property
    def is_full(self) -> bool:
        return not self._free

    def take(self) -> int:
        index = heapq.heappop(self._free)
        self._used.add(index)
        self.end = max(self.end, index + 1)
        return index

    def give_back(self, index: int) -> None:
        self._used.remove(index)
        heapq.heappush(self._free, index)
        while self.end and self.end - 1 not in self._used:
            self.end -= 1


class RankTable:
    def __init__(self) -> None:
        size = ffi.sizeof("XsTable")
        self.fd = open_sealed_memory("xsched-ranks", size)
        self._memory = ffi.from_buffer(mmap.mmap(self.fd, size))
        self.shared: Any = ffi.cast("XsTable *", self._memory)
        self._places = Places(lib.XS_MAX_QUEUES)
        self.limit_places = Places(lib.XS_MAX_LIMITS)

    def allocate(self) -> int:
        if self._places.is_full:
            raise XschedError(f"the server is at its limit of {lib.XS_MAX_QUEUES} queues")
        index = self._places.take()
        clear(self.shared.slots + index)
        self.shared.slots[index].report.thread_priority = lib.XS_NO_PRIORITY
        self.shared.slots_used = self._places.end
        return index

    def release(self, index: int) -> None:
        clear(self.shared.slots + index)
        self._places.give_back(index)
        self.shared.slots_used = self._places.end

    def announce(self, domain: int) -> None:
        """Wake the queues that a change of ranks concerns."""
        self.shared.slots_used = self._places.end
        lib.xs_table_announce(self.shared, domain)

    def count_notice(self) -> None:
        """Has each program read what it was sent, before it next allocates."""
        self.shared.notices = (self.shared.notices + 1) % 2**32

    def count_fallbacks(self, kind: int, count: int) -> None:
        if count:
            self.shared.fallbacks[kind] = (self.shared.fallbacks[kind] + count) % 2**64

    def fallbacks(self) -> dict[str, int]:
        """How often programs have fallen back, by the kinds of xsched/shim/fallback.h."""
        kinds: Any = ffi.typeof("XsFallback")
        return {
            name.removeprefix("XS_FALLBACK_").lower(): self.shared.fallbacks[number]
            for number, name in sorted(kinds.elements.items())
            if name.startswith("XS_FALLBACK_")
        }

    def close(self) -> None:
        os.close(self.fd)
