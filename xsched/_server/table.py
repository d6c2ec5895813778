"""The server's side of the rank table. Clients can write all of it, so nothing read is trusted."""

from __future__ import annotations

import heapq
import mmap
import os
from typing import Any

from xsched._base.errors import XschedError
from xsched._base.native import ffi, lib
from xsched._server.linux import open_sealed_memory

_LONGEST_LEASE_NS = 2_000_000 * lib.XS_LEASE_MS


def stopwatch_us(watch: int, now_ns: int) -> int:
    return max(0, (watch >> 1) + (now_ns if watch & 1 else 0)) // 1000


def is_ready(slot: Any, now_ns: int) -> bool:
    return bool(0 < slot.ready_until_ns - now_ns < _LONGEST_LEASE_NS)


class RankTable:
    def __init__(self) -> None:
        size = ffi.sizeof("XsTable")
        self.fd = open_sealed_memory("xsched-ranks", size)
        self._memory = ffi.from_buffer(mmap.mmap(self.fd, size))
        self.shared: Any = ffi.cast("XsTable *", self._memory)
        # Lowest first, since clients scan up to the highest slot in use.
        self._free = list(range(lib.XS_MAX_QUEUES))
        self._used: set[int] = set()
        self._slots_used = 0

    def allocate(self) -> int:
        if not self._free:
            raise XschedError(f"the server is at its limit of {lib.XS_MAX_QUEUES} queues")
        index = heapq.heappop(self._free)
        self._used.add(index)
        self._clear(index)
        self.shared.slots[index].report.thread_priority = lib.XS_NO_PRIORITY
        self._slots_used = max(self._slots_used, index + 1)
        return index

    def release(self, index: int) -> None:
        self._clear(index)
        self._used.remove(index)
        heapq.heappush(self._free, index)
        while self._slots_used and self._slots_used - 1 not in self._used:
            self._slots_used -= 1

    def _clear(self, index: int) -> None:
        size = ffi.sizeof("XsSlot")
        ffi.memmove(self.shared.slots + index, bytes(size), size)

    @staticmethod
    def copy_rank(source: Any, target: Any) -> None:
        for name in ("rank", "expires_ns", "domain", "width", "flags"):
            setattr(target, name, getattr(source, name))

    def announce(self, domain: int) -> None:
        """Wake the queues that a change of ranks concerns."""
        self.shared.slots_used = self._slots_used
        lib.xs_table_wake(self.shared, domain, 0)

    def count_fallbacks(self, kind: int, count: int) -> None:
        if count:
            self.shared.fallbacks[kind] = (self.shared.fallbacks[kind] + count) % 2**64

    def fallbacks(self) -> dict[str, int]:
        """How often programs have fallen back, by the kinds of native/fallback.h."""
        kinds: Any = ffi.typeof("XsFallback")
        return {
            name.removeprefix("XS_FALLBACK_").lower(): self.shared.fallbacks[number]
            for number, name in sorted(kinds.elements.items())
            if name.startswith("XS_FALLBACK_")
        }

    def close(self) -> None:
        os.close(self.fd)
