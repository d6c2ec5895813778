"""The XQueue: drives the engine, and carries out its actions on an HwQueue."""

from __future__ import annotations

import contextlib
import enum
import functools
import os
import queue
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from xsched._base.errors import XschedError
from xsched._base.native import ffi, lib
from xsched._queues.hints import HINTS, check_hints
from xsched._queues.hw import HwCommand, HwQueue
from xsched._server.client import ensure_server

if TYPE_CHECKING:
    from xsched._queues.private_scheduler import Scheduler

_HOUR_US = 3_600_000_000


@functools.cache
def _traced_name(kind: type) -> Any:
    return lib.xs_name(kind.__name__.encode())


class XQueueState(enum.Enum):
    IDLE = "idle"
    READY = "ready"
    SUSPENDED = "suspended"


class _Window(NamedTuple):
    through: int
    size: int
    running: list[Future[None]]


class XQueue:
    """A preemptible queue. Commands run in the order of submission, when the scheduler allows.

    It joins the user's server, starting one if need be, unless it is given a `scheduler`. `level`
    defaults to the best that the HwQueue has. Other keywords are hints, as for `hint`.
    """

    def __init__(
        self,
        hw_queue: HwQueue,
        *,
        level: int | None = None,
        scheduler: Scheduler | None = None,
        **hints: int,
    ) -> None:
        check_hints(hints)
        if level is not None:
            _check_level(level)
        self.hw_queue = hw_queue
        self._held: deque[tuple[HwCommand, Future[None]]] = deque()
        self._launched = 0
        self._level_told = 1
        self._windows: queue.SimpleQueue[_Window | None] = queue.SimpleQueue()
        self._unfinished = 0
        self._failure: Exception | None = None
        self._suspended = self._closed = False
        self._changed = threading.Condition()
        self._acting = threading.RLock()  # comes before _changed
        self._engine = _create_engine(hw_queue, scheduler)
        if level is not None:
            self.set_level(level)
        self.hint(**hints)
        self._threads = [
            threading.Thread(target=loop, name="xsched-xqueue", daemon=True)
            for loop in (self._follow_ranks, self._follow_device)
        ]
        for thread in self._threads:
            thread.start()

    def submit(self, command: HwCommand) -> Future[None]:
        """Queue a command and return at once. The future ends when the command has."""
        future: Future[None] = Future()
        # Every field: cffi leaves the others of a struct that it passes by value uninitialized.
        description = {"key": hash(command.kind) % 2**64, "units": command.units, "follows": False}
        description["name"] = _traced_name(type(command))
        with self._changed:
            if not self._call(lib.xs_engine_submit, description):
                raise MemoryError
            self._held.append((command, future))
            self._unfinished += 1
            self._call(lib.xs_engine_rouse)
        return future

    def wait(self, submitted: Future[None], timeout: float | None = None) -> None:
        """Wait for one command. Raises its error, CancelledError if dropped, or TimeoutError."""
        error = submitted.exception(timeout)
        with self._changed:
            if error is self._failure:
                self._failure = None
        submitted.result()

    def wait_all(self, timeout: float | None = None) -> None:
        """Wait until the queue is empty. Raises the first error that no wait has raised yet."""
        with self._changed:
            if not self._changed.wait_for(lambda: not self._unfinished, timeout):
                raise TimeoutError(f"{self._unfinished} commands unfinished after {timeout} s")
            failure, self._failure = self._failure, None
        if failure:
            raise failure

    def query(self) -> XQueueState:
        if self._suspended:
            return XQueueState.SUSPENDED
        return XQueueState.READY if self._unfinished else XQueueState.IDLE

    def suspend(self) -> None:
        """Launch nothing more, and stop what was launched as far as the level allows."""
        with self._acting:
            self._call(lib.xs_engine_suspend, True)
            self._suspended = True
            self._act()

    def resume(self, *, drop: bool = False) -> None:
        """Undo `suspend`. With `drop`, first cancel the commands that have not been launched."""
        with self._acting:
            if drop:
                with self._changed:
                    self._call(lib.xs_engine_drop)
                    dropped, self._held = self._held, deque()
                for _, future in dropped:
                    future.cancel()
                    future.set_running_or_notify_cancel()  # which wakes concurrent.futures.wait
                self._count_finished(len(dropped))
            self._call(lib.xs_engine_suspend, False)
            self._suspended = False

    @property
    def level(self) -> int:
        return int(self._call(lib.xs_engine_level))

    def set_level(self, level: int) -> int:
        """Returns the level granted, which is at most the HwQueue's best.

        If its level is not dynamic, the change waits until nothing is in flight.
        """
        return int(self._call(lib.xs_engine_set_level, _check_level(level)))

    def set_launch_config(self, threshold: int = 0) -> None:
        """Keep at most `threshold` commands in flight. With 0, measured time sets the bound."""
        self._call(lib.xs_engine_set_limits, threshold, 0)

    def hint(self, **hints: int) -> None:
        """Tell the policy about this queue. The keywords are the fields of Hints."""
        for name, value in check_hints(hints).items():
            self._call(lib.xs_engine_hint, HINTS[name].number, value)

    @property
    def id(self) -> int | None:
        """Its id in `xsched list`, or None while it has no server."""
        return self._call(lib.xs_engine_id) or None

    def close(self) -> None:
        """Resume, wait for every command, and leave the scheduler. The HwQueue stays open."""
        if self._closed:
            return
        self.resume()
        try:
            self.wait_all()
        finally:
            if not self._unfinished:  # else the wait was interrupted, and the threads are busy
                self._release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *exception: object) -> None:
        if kind is not None and not self._closed:
            self.resume(drop=True)
        self.close()

    def _release(self) -> None:
        with self._changed:
            self._closed = True
        self._windows.put(None)
        lib.xs_engine_rouse(self._engine)
        for thread in self._threads:
            thread.join()
        lib.xs_engine_destroy(self._engine)

    def _call(self, function: Callable[..., Any], *arguments: object) -> Any:
        with self._changed:
            if self._closed:
                raise XschedError("the XQueue is closed")
            return function(self._engine, *arguments)

    # The two loops.

    def _follow_ranks(self) -> None:
        while not self._closed:
            self._act()
            lib.xs_engine_wait(self._engine, _HOUR_US)

    def _follow_device(self) -> None:
        while window := self._windows.get():
            error = self._attempt(self.hw_queue.synchronize)
            lib.xs_engine_completed(self._engine, window.through)
            self._act()
            for future in window.running:
                _settle(future, error)
            self._count_finished(window.size)

    def _act(self) -> None:
        controls = {
            lib.XS_DEACTIVATE: self.hw_queue.deactivate,
            lib.XS_REACTIVATE: self.hw_queue.reactivate,
            lib.XS_INTERRUPT: self.hw_queue.interrupt,
            lib.XS_RESTORE: self.hw_queue.restore,
        }
        with self._acting:
            while (action := lib.xs_engine_next_action(self._engine)).kind != lib.XS_NOTHING:
                if action.kind == lib.XS_LAUNCH:
                    self._launch(action.through)
                else:
                    self._attempt(controls[action.kind])

    def _launch(self, through: int) -> None:
        with self._changed:
            window = [self._held.popleft() for _ in range(through - self._launched)]
        self._launched = through
        if (level := lib.xs_engine_level(self._engine)) != self._level_told:
            self._level_told = level
            self._attempt(self.hw_queue.expect_level, level)
        futures = []
        for command, future in window:
            if not future.set_running_or_notify_cancel():
                continue
            if error := self._attempt(self.hw_queue.launch, command):
                future.set_exception(error)
            else:
                futures.append(future)
        self._windows.put(_Window(through, len(window), futures))

    def _attempt(self, method: Callable[..., None], *arguments: object) -> Exception | None:
        """A driver's failure belongs to whoever waits, and must not end our threads."""
        # A shim beneath must pass these calls on. If it held them, it would wait for our rank.
        lib.xs_mark_inside_driver(True)
        try:
            method(*arguments)
        except Exception as error:
            with self._changed:
                self._failure = self._failure or error
            return error
        finally:
            lib.xs_mark_inside_driver(False)
        return None

    def _count_finished(self, count: int) -> None:
        with self._changed:
            self._unfinished -= count
            self._changed.notify_all()


def _settle(future: Future[None], error: Exception | None) -> None:
    if error:
        future.set_exception(error)
    else:
        future.set_result(None)


def _check_level(level: int) -> int:
    if level not in (1, 2, 3):
        raise XschedError(f"level must be 1, 2 or 3, not {level!r}")
    return level


def _create_engine(hw_queue: HwQueue, scheduler: Scheduler | None) -> Any:
    if scheduler is None and lib.xs_scheduler() != lib.XS_SCHEDULER_APP:
        with contextlib.suppress(XschedError, OSError):  # the engine says that there is none
            ensure_server()
    config = {
        "platform": ffi.new("char[]", hw_queue.platform.encode()),
        "device": ffi.new("char[]", hw_queue.device.encode()),
        "socket": ffi.new("char[]", os.fsencode(scheduler.socket)) if scheduler else ffi.NULL,
        "max_level": hw_queue.max_supported_level,
        "fixed_level": not hw_queue.supports_dynamic_level,
        "whole_windows": True,
    }
    engine = lib.xs_engine_create(ffi.new("XsEngineConfig *", config))
    if not engine:
        raise MemoryError
    return engine
