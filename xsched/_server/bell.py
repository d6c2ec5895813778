"""Brings the rank table's bell into the event loop. It is a futex, which no selector can watch."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Any

from xsched._base.native import lib
from xsched._server.loop import EventLoop


@contextlib.contextmanager
def relay_bell(table: Any, loop: EventLoop, answer: Callable[[], None]) -> Iterator[None]:
    """Has the loop call `answer` after each ring."""
    is_over = threading.Event()

    def relay() -> None:
        seen = 0
        while not is_over.is_set():
            seen = lib.xs_table_await_bell(table, seen)
            loop.call_soon(answer)

    thread = threading.Thread(target=relay, name="xsched-bell", daemon=True)
    thread.start()
    try:
        yield
    finally:
        is_over.set()
        lib.xs_table_ring(table)
        thread.join()
