"""The XQueue: a face on the core's queue, which holds each command and replays it in its turn."""

from __future__ import annotations

import atexit
import contextlib
import enum
import functools
import itertools
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

from xsched._base.errors import XschedError
from xsched._base.native import ffi, lib
from xsched._queues.hints import HINTS, check_hints
from xsched._queues.hw import HwCommand, HwQueue
from xsched._queues.priority import carrying_priority
from xsched._server.client import ensure_server

if TYPE_CHECKING:
    from xsched._queues.private_scheduler import Scheduler

_EXIT_PATIENCE_NS = 1_000_000_000


class XQueueState(enum.Enum):
    IDLE = "idle"
    READY = "ready"
    SUSPENDED = "suspended"


@dataclass(eq=False)
class _Submission:
    xqueue: XQueue
    command: HwCommand
    future: Future[None] = field(default_factory=Future)
    has_had_turn: bool = False
    error: Exception | None = None
    """Of the wait that saw it end."""


# The core knows queues and commands by these numbers.
_numbers = itertools.count(1)
_xqueues: dict[int, XQueue] = {}
_submissions: dict[int, _Submission] = {}


class XQueue:
    """A preemptible queue. Commands run in the order of submission, when the scheduler allows.

    It joins the user's server, starting one if need be, unless it is given a `scheduler`. `level`
    defaults to the HwQueue's `default_level`. Other keywords are hints, as for `hint`.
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
        self._in_flight: list[_Submission] = []
        self._level_told = 1
        self._unfinished = self._callers = 0
        self._failure: Exception | None = None
        self._suspended = self._closed = False
        self._changed = threading.Condition()
        self._number = next(_numbers)
        self._platform = ffi.new("char[]", hw_queue.platform.encode())  # the core keeps the pointer
        self._queue = self._create_queue(scheduler)
        _xqueues[self._number] = self
        if level is not None:
            self.set_level(level)
        self.hint(**hints)

    def submit(self, command: HwCommand) -> Future[None]:
        """Queue a command and return at once. The future ends when the command has."""
        timed: Any = ffi.new("XsCommand *")
        timed.key, timed.units = hash(command.kind) % 2**64, command.units
        timed.name = _traced_name(type(command))
        submission, number = _Submission(self, command), next(_numbers)
        with self._in_use() as queue, carrying_priority():
            _submissions[number] = submission
            self._count_unfinished(1)
            call = lib.xs_call_create(_launch, ffi.sizeof("uint64_t"))
            lib.xs_call_on_free(call, _settle)
            if not lib.xs_queue_hold(queue, timed[0], call, ffi.new("uint64_t *", number)):
                del _submissions[number]
                self._count_unfinished(-1)
                raise MemoryError
        return submission.future

    def wait(self, submitted: Future[None], timeout: float | None = None) -> None:
        """Wait for one command. Raises its error, CancelledError if dropped, or TimeoutError."""
        for step in self._steps_of(timeout):
            with contextlib.suppress(TimeoutError):
                submitted.exception(step)
                break
        error = submitted.exception(0)
        with self._changed:
            if error is self._failure:
                self._failure = None
        submitted.result()

    def wait_all(self, timeout: float | None = None) -> None:
        """Wait until the queue is empty. Raises the first error that no wait has raised yet."""
        for step in self._steps_of(timeout):
            with self._changed:
                if self._changed.wait_for(lambda: not self._unfinished, step):
                    failure, self._failure = self._failure, None
                    break
        else:
            raise TimeoutError(f"{self._unfinished} commands unfinished after {timeout} s")
        if failure:
            raise failure

    def query(self) -> XQueueState:
        if self._suspended:
            return XQueueState.SUSPENDED
        return XQueueState.READY if self._unfinished else XQueueState.IDLE

    def suspend(self) -> None:
        """Launch nothing more, and stop what was launched as far as the level allows."""
        self._call(lib.xs_queue_suspend, True)
        self._suspended = True

    def resume(self, *, drop: bool = False) -> None:
        """Undo `suspend`. With `drop`, first cancel the commands that have not been launched."""
        if drop:
            self._call(lib.xs_queue_drop)
        self._call(lib.xs_queue_suspend, False)
        self._suspended = False

    @property
    def level(self) -> int:
        return int(self._call(lib.xs_queue_level))

    def set_level(self, level: int) -> int:
        """Returns the level granted, which is at most the HwQueue's best.

        If its level is not dynamic, the change waits until nothing is in flight.
        """
        return int(self._call(lib.xs_queue_set_level, _check_level(level)))

    def set_launch_config(self, threshold: int = 0) -> None:
        """Keep at most `threshold` commands in flight. With 0, measured time sets the bound."""
        self._call(lib.xs_queue_set_limits, threshold, 0)

    def hint(self, **hints: int) -> None:
        """Tell the policy about this queue. The keywords are the fields of Hints."""
        for name, value in check_hints(hints).items():
            self._call(lib.xs_queue_hint, HINTS[name].number, value)

    @property
    def id(self) -> int | None:
        """Its id in `xsched list`, or None while it has no server."""
        return self._call(lib.xs_queue_id) or None

    def close(self) -> None:
        """Resume, wait for every command, and leave the scheduler. The HwQueue stays open."""
        if self._closed:
            return
        self.resume()
        try:
            self.wait_all()
        finally:
            if not self._unfinished:  # else the wait was interrupted
                self._release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *exception: object) -> None:
        if kind is not None and not self._closed:
            self.resume(drop=True)
        self.close()

    # Calls to the core.

    def _create_queue(self, scheduler: Scheduler | None) -> Any:
        if scheduler is None and lib.xs_scheduler() != lib.XS_SCHEDULER_APP:
            with contextlib.suppress(XschedError, OSError):  # the core says that there is none
                ensure_server()
        hw = self.hw_queue
        socket = ffi.new("char[]", os.fsencode(scheduler.socket)) if scheduler else ffi.NULL
        setup = {
            "platform": self._platform,
            "device": {"text": hw.device.encode()[: lib.XS_KEY_ROOM - 1]},
            "native": {"queue": self._number},
            "driver": _DRIVER,
            "socket": socket,
            "max_level": hw.max_supported_level,
            "default_level": hw.default_level,
            "fixed_level": not hw.supports_dynamic_level,
            "level_2": lib.XS_PREEMPT_BY_DRIVER,
            "level_3": lib.XS_PREEMPT_BY_DRIVER,
        }
        queue = lib.xs_queue_create(ffi.new("XsQueueSetup *", setup))
        if not queue:
            raise MemoryError
        return queue

    @contextlib.contextmanager
    def _in_use(self) -> Iterator[Any]:
        """Keeps the core's queue from being freed. No lock is held, since the core calls back."""
        with self._changed:
            if self._closed:
                raise XschedError("the XQueue is closed")
            self._callers += 1
        try:
            yield self._queue
        finally:
            with self._changed:
                self._callers -= 1
                if self._closed:
                    self._changed.notify_all()

    def _call(self, function: Callable[..., Any], *arguments: object) -> Any:
        with self._in_use() as queue:
            return function(queue, *arguments)

    def _steps_of(self, timeout: float | None) -> Iterator[float | None]:
        """Gives a timeout, and then more for as long as the time that we held work is owed."""
        if timeout is None or self._closed:
            yield timeout
            return
        held_ns = self._call(lib.xs_queue_held_ns)
        deadline = ffi.new(
            "XsDeadline *", lib.xs_deadline(int(min(max(timeout, 0), 1e9) * 1e9), held_ns)
        )
        yield timeout
        while not self._closed:
            if not (left_ns := lib.xs_deadline_left_ns(deadline, self._call(lib.xs_queue_held_ns))):
                return
            yield max(left_ns / 1e9, 0.01)
        yield 0

    def _release(self) -> None:
        with self._changed:
            if self._closed:
                return
            self._closed = True
            self._changed.wait_for(lambda: not self._callers)
        lib.xs_queue_close(self._queue)
        lib.xs_queue_release(self._queue)
        del _xqueues[self._number]

    # Calls from the core.

    def _launch(self, submission: _Submission) -> None:
        submission.has_had_turn = True
        if not submission.future.set_running_or_notify_cancel():
            return
        if (level := lib.xs_queue_level(self._queue)) != self._level_told:
            self._level_told = level
            self._attempt(self.hw_queue.expect_level, level)
        if error := self._attempt(self.hw_queue.launch, submission.command):
            submission.future.set_exception(error)
        else:
            self._in_flight.append(submission)

    def _synchronize(self) -> None:
        error = self._attempt(self.hw_queue.synchronize)
        for submission in self._in_flight:
            submission.error = error
        self._in_flight.clear()

    def _attempt(self, method: Callable[..., None], *arguments: object) -> Exception | None:
        """Makes a call to the driver. Its failure belongs to whoever waits."""
        try:
            method(*arguments)
        except Exception as error:
            with self._changed:
                self._failure = self._failure or error
            return error
        return None

    def _count_unfinished(self, change: int) -> None:
        with self._changed:
            self._unfinished += change
            if not self._unfinished:
                self._changed.notify_all()


@ffi.callback("XsOutcome(void *)")
def _launch(arguments: Any) -> tuple[int, int]:
    submission = _submissions[ffi.cast("uint64_t *", arguments)[0]]
    submission.xqueue._launch(submission)
    return 0, 0


@ffi.callback("void(void *)")
def _settle(arguments: Any) -> None:
    submission = _submissions.pop(ffi.cast("uint64_t *", arguments)[0])
    future = submission.future
    if not submission.has_had_turn:
        future.cancel()
        future.set_running_or_notify_cancel()  # which wakes concurrent.futures.wait
    elif submission.error:
        future.set_exception(submission.error)
    elif not future.done():
        future.set_result(None)
    submission.xqueue._count_unfinished(-1)


@ffi.callback("int64_t(XsNative, uint64_t)")
def _wait(native: Any, ticket: int) -> int:
    _xqueues[native.queue]._synchronize()
    return 0


@ffi.callback("void(XsNative, XsControl)")
def _control(native: Any, control: int) -> None:
    xqueue = _xqueues[native.queue]
    name = str(ffi.string(ffi.cast("XsControl", control))).removeprefix("XS_").lower()
    xqueue._attempt(getattr(xqueue.hw_queue, name))


_DRIVER = ffi.new(
    "XsDriver *",
    {"finish": lib.XS_FINISH_BY_WAIT, "wait": _wait, "control": _control, "launches_apart": True},
)


@atexit.register
def _abandon_all() -> None:
    """Keeps the core's threads from calling into an interpreter that has gone."""
    until_ns = lib.xs_now_ns() + _EXIT_PATIENCE_NS
    for xqueue in list(_xqueues.values()):
        xqueue._closed = True
        lib.xs_queue_drop(xqueue._queue)
        lib.xs_queue_abandon(xqueue._queue, until_ns)


os.register_at_fork(after_in_child=_xqueues.clear)


@functools.cache
def _traced_name(kind: type) -> Any:
    return lib.xs_name(kind.__name__.encode())


def _check_level(level: int) -> int:
    if level not in (1, 2, 3):
        raise XschedError(f"level must be 1, 2 or 3, not {level!r}")
    return level
