"""An event loop: it calls a function when a descriptor is ready, or when a time has come."""

from __future__ import annotations

import os
import selectors
import socket
import threading
from collections import deque
from collections.abc import Callable

from xsched._base.native import lib

Source = socket.socket | int
Timer = Callable[[], int | None]
"""Does what is due, and returns when it next has something to do, if ever."""


class EventLoop:
    def __init__(self) -> None:
        self.timers: list[Timer] = []
        self.is_stopping = False
        self._selector = selectors.DefaultSelector()
        self._calls: deque[Callable[[], None]] = deque()
        # Reentrant, since a signal handler may interrupt the thread that holds it.
        self._closing = threading.RLock()
        self._nudge: int | None = os.eventfd(0, os.EFD_CLOEXEC)
        self.watch(self._nudge, self._make_calls)

    def watch(self, source: Source, handle: Callable[[], None], for_writing: bool = False) -> None:
        events = selectors.EVENT_WRITE if for_writing else selectors.EVENT_READ
        self._selector.register(source, events, handle)

    def unwatch(self, source: Source) -> None:
        self._selector.unregister(source)

    def call_soon(self, function: Callable[[], None]) -> None:
        """Has the loop call it. Safe in another thread or a signal handler, even after `close`."""
        with self._closing:
            if self._nudge is not None and function not in list(self._calls):
                self._calls.append(function)
                os.eventfd_write(self._nudge, 1)

    def stop(self) -> None:
        self.is_stopping = True

    def run(self) -> None:
        while True:
            times_ns = [when for timer in self.timers if (when := timer()) is not None]
            if self.is_stopping:
                return
            timeout_s = (min(times_ns) - lib.xs_now_ns()) / 1e9 if times_ns else None
            for key, _ in self._selector.select(timeout_s):
                if (
                    self._selector.get_map().get(key.fd) is key
                ):  # an earlier event may have closed it
                    key.data()

    def close(self) -> None:
        with self._closing:
            nudge, self._nudge = self._nudge, None
        self._selector.close()
        if nudge is not None:
            os.close(nudge)

    def _make_calls(self) -> None:
        assert self._nudge is not None
        os.eventfd_read(self._nudge)
        for _ in range(len(self._calls)):
            self._calls.popleft()()
