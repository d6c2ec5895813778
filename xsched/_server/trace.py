"""Reads the events that queues write to the rank table while someone is tracing."""

from __future__ import annotations

import mmap
import os
import sys
from typing import Any, NamedTuple

from xsched._base.native import ffi, lib
from xsched._server.client import connect, exchange

_LEASE_NS = 1_000_000_000  # so that tracing ends even if the reader is killed
_NUMBERS = 2**32


class Event(NamedTuple):
    time_ns: int
    queue: int
    state: int
    behind: int
    kernel: str = ""


class EventReader:
    """It keeps one connection, so that what it learns is all of one server."""

    def __init__(self) -> None:
        self._connection = connect()
        descriptor = exchange(self._connection, "table", protocol=lib.XS_PROTOCOL)["descriptor"]
        self._memory = ffi.from_buffer(mmap.mmap(descriptor, ffi.sizeof("XsTable")))
        os.close(descriptor)
        table: Any = ffi.cast("XsTable *", self._memory)
        self._table = table
        self._next: int = self._table.events_written
        self._stuck_at: int | None = None
        self.lost = 0
        self.read()

    def read(self) -> list[Event]:
        """The events since the last call. Call it several times a second."""
        self._table.traced_until_ns = lib.xs_now_ns() + _LEASE_NS
        unread = (self._table.events_written - self._next) % _NUMBERS
        overwritten = max(unread - lib.XS_TRACE_EVENTS, 0)
        self.lost += overwritten
        self._next = (self._next + overwritten) % _NUMBERS
        events = []
        for _ in range(unread - overwritten):
            place = self._table.events[self._next % lib.XS_TRACE_EVENTS]
            number = (self._next + 1) % _NUMBERS
            if place.number == number:
                name = ffi.buffer(place.kernel)[:].partition(b"\0")[0]
                kernel = sys.intern(name.decode(errors="replace"))
                events.append(Event(place.time_ns, place.queue, place.state, place.behind, kernel))
            elif self._stuck_at != number:  # still being written, unless its writer has died
                self._stuck_at = number
                break
            else:
                self.lost += 1
            self._next = number
        return events

    def names(self) -> list[dict[str, Any]]:
        """The present queues, and those that left lately."""
        return list(exchange(self._connection, "names")["queues"])
