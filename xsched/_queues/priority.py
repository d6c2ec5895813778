"""`xsched.priority`: a priority for the work that one thread or task gives inside a block.

The core reads a value of the calling thread's, since a shim's launch can't ask Python. A thread
that runs an event loop goes from task to task, so there the value is set at each switch.
"""

from __future__ import annotations

import contextlib
import contextvars
import functools
import sys
import threading
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from xsched._base.errors import XschedError


@dataclass(eq=False)
class _Block:
    value: int
    is_open: bool = True
    """A task that was started inside a block may outlive it."""


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.open_blocks: list[_Block] = []


_blocks: contextvars.ContextVar[tuple[_Block, ...]] = contextvars.ContextVar("xsched", default=())
_thread = _ThreadState()


@contextlib.contextmanager
def priority(value: int) -> Iterator[None]:
    """Give this priority to the queues on which the calling thread or task enqueues in the block.

    It lasts until those commands finish. Where such hints overlap, the highest wins.
    """
    from xsched._base.native import libraries

    if type(value) is not int or not -255 <= value <= 255:
        raise XschedError(f"priority must be a whole number from -255 to 255, not {value!r}")
    block, open_blocks = _Block(value), _thread.open_blocks
    open_blocks.append(block)
    _blocks.set((*(outer for outer in _blocks.get() if outer.is_open), block))
    if _is_in_asyncio():
        _follow_tasks()
    _tell_core(_present_blocks())
    try:
        yield
    finally:
        block.is_open = False
        open_blocks.remove(block)
        _tell_core(_present_blocks())
    # Asked last, because the block may be what makes the first queue.
    if not any(lib.xs_is_scheduling() for lib in libraries):
        _warn_once()


@contextlib.contextmanager
def carrying_priority() -> Iterator[None]:
    """Gives the thread the priority of its context, which another thread may have handed it."""
    blocks = _blocks.get()
    if blocks:
        _tell_core(blocks)
    try:
        yield
    finally:
        if blocks:
            _tell_core(_present_blocks())


def _is_in_asyncio() -> bool:
    """Whether the thread is running one of asyncio's own loops."""
    asyncio = sys.modules.get("asyncio")
    return asyncio is not None and isinstance(asyncio._get_running_loop(), asyncio.BaseEventLoop)


def _present_blocks() -> Iterable[_Block]:
    """Under any other loop we don't see the switches, so every task's blocks count."""
    return _blocks.get() if _is_in_asyncio() else _thread.open_blocks


def _tell_core(blocks: Iterable[_Block]) -> None:
    from xsched._base.native import lib, libraries

    value = max((block.value for block in blocks if block.is_open), default=lib.XS_NO_PRIORITY)
    for each in libraries:
        each.xs_set_thread_priority(value)


@functools.cache
def _follow_tasks() -> None:
    """Wraps the method in which asyncio runs each step of a task. It offers no hook for that."""
    handles: Any = sys.modules["asyncio"].Handle
    run = handles._run

    def run_with_priority(handle: Any) -> None:
        blocks = handle._context.get(_blocks, ())
        if not blocks and not _thread.open_blocks:
            run(handle)
            return
        _tell_core(blocks)
        try:
            run(handle)
        finally:
            _tell_core(_thread.open_blocks)

    handles._run = run_with_priority


@functools.cache
def _warn_once() -> None:
    message = "xsched.priority has no effect, since nothing in this process is being scheduled"
    warnings.warn(f"{message}: start it with `xsched run`", RuntimeWarning, stacklevel=4)
