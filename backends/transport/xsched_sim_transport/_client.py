"""The device's side of one connection: its context, and the answer to each request."""

from __future__ import annotations

import contextlib
import itertools
import math
import mmap
import os
import socket
import struct
import time
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from xsched_sim_transport import _linux
from xsched_sim_transport import _protocol as protocol
from xsched_sim_transport._memory import Account, OutOfMemory
from xsched_sim_transport._model import Command, Context, DeviceError, Model
from xsched_sim_transport._protocol import Operation, Preemption, Status
from xsched_sim_transport._timeline import Queue, Timeline, describe

MAX_BUFFER_BYTES = 4 << 30
MAX_BUFFERS = 4096
MAX_QUEUES = 1024
MAX_UNFINISHED = 4096

_CYCLES = ("busy_cycles", "switch_cycles", "wait_cycles")
_SUMS = (*_CYCLES, "submitted", "completed", "failed", "preemptions")
_LATEST = ("preemption_delay", "last_start", "last_end", "held_level")
# One series for the whole device, so that another context's handle is never valid here.
_handles = itertools.count(1)


class _OverLimit(DeviceError):
    pass


class Reply:
    """The socket that came with a request. It takes one answer."""

    def __init__(self, descriptor: int) -> None:
        self._socket = socket.socket(fileno=descriptor)
        self._socket.setblocking(False)

    def send(self, value: int = 0, data: bytes = b"", files: Sequence[int] = ()) -> None:
        self._send(protocol.REPLY.pack(Status.OK, value) + data, files)

    def fail(self, status: Status, message: str) -> None:
        text = message.encode(errors="replace")[: protocol.MAX_REPLY_BYTES - 1]
        self._send(protocol.REPLY.pack(status, 0) + text, ())

    def _send(self, message: bytes, files: Sequence[int]) -> None:
        with self._socket, contextlib.suppress(OSError):  # the client may be gone
            if files:
                socket.send_fds(self._socket, [message], files)
            else:
                self._socket.send(message)


class _Request(NamedTuple):
    target: int
    value: int
    timeout_ms: int
    buffers: tuple[int, ...]
    payload: bytes
    reply: Reply


class _Waiter(NamedTuple):
    queue: Queue
    ticket: int
    deadline: float
    reply: Reply
    answer: Callable[[], None]


class Client:
    def __init__(self, model: Model, timeline: Timeline, account: Account) -> None:
        self._model = model
        self._timeline = timeline
        self._account = account
        self._moving_out: list[Reply] = []
        self._context = Context()
        self._queues: dict[int, Queue] = {}
        self._destroyed = Queue()  # holds the totals of the queues that are gone
        self._waiters: list[_Waiter] = []
        self._steps: list[Reply] = []
        self._stepping = False

    def handle(self, message: bytes, reply: Reply) -> None:
        try:
            version, code, target, count, timeout_ms, value = protocol.REQUEST.unpack_from(message)
            if version != protocol.VERSION:
                raise DeviceError("the running device is from another version of xsched: stop it")
            buffers = struct.unpack_from(f"={count}I", message, protocol.REQUEST.size)
            payload = message[protocol.REQUEST.size + 4 * count :]
            handler = getattr(self, f"_on_{Operation(code).name.lower()}")
            handler(_Request(target, value, timeout_ms, buffers, payload, reply))
        except _OverLimit as error:
            reply.fail(Status.LIMIT, str(error))
        except OutOfMemory as error:
            reply.fail(Status.OUT_OF_MEMORY, str(error))
        except OSError as error:
            reply.fail(Status.SYSTEM, f"the simulated device ran out of resources: {error}")
        except Exception as error:
            reply.fail(Status.INVALID, describe(error))

    def answer_waits(self, *, device_still: bool) -> float:
        """Answer the waits that are over, and return the earliest deadline of the others."""
        while device_still and self._steps:
            self._steps.pop().send()
        if self._moving_out and not any(map(self._timeline.is_running, self._queues.values())):
            self._account.move_out()
            while self._moving_out:
                self._moving_out.pop().send()
        waiters, self._waiters = self._waiters, []
        for waiter in waiters:
            if waiter.queue.stats["completed"] >= waiter.ticket:
                waiter.answer()
            elif waiter.deadline <= time.monotonic():
                waiter.reply.fail(Status.TIMEOUT, f"command {waiter.ticket} has not ended yet")
            else:
                self._waiters.append(waiter)
        return min((waiter.deadline for waiter in self._waiters), default=math.inf)

    def close(self) -> None:
        for number in list(self._queues):
            self._destroy_queue(number)
        self._context.buffers.clear()
        self._context.state = None
        if self._stepping:
            self._timeline.stop_at = None

    def _queue(self, number: int) -> Queue:
        if number not in self._queues:
            raise DeviceError(f"this context has no queue {number}")
        return self._queues[number]

    def _destroy_queue(self, number: int) -> None:
        queue = self._queue(number)
        del self._queues[number]
        self._timeline.remove(queue)
        self._destroyed.stats.update({name: queue.stats[name] for name in _SUMS})
        self._destroyed.counters.update(queue.counters)
        for waiter in self._waiters:
            if waiter.queue is queue:
                waiter.reply.fail(Status.INVALID, "the queue was destroyed during the wait")
        self._waiters = [waiter for waiter in self._waiters if waiter.queue is not queue]

    def _on_hello(self, request: _Request) -> None:
        request.reply.send(os.getpid())

    def _on_buffer_create(self, request: _Request) -> None:
        size = request.value
        if size == 0:
            raise DeviceError("a buffer cannot be empty")
        if size > MAX_BUFFER_BYTES:
            raise _OverLimit(f"a buffer of {size} bytes is over the limit of {MAX_BUFFER_BYTES}")
        if len(self._context.buffers) >= MAX_BUFFERS:
            raise _OverLimit(f"a context can have at most {MAX_BUFFERS} buffers")
        self._account.require_room(size)
        with open(_linux.memfd_create(b"xsched-sim-buffer"), "rb") as file:
            os.ftruncate(file.fileno(), size)
            # If a client could shrink the file, touching it would kill the device.
            _linux.seal_size(file.fileno())
            number = next(_handles)
            self._context.buffers[number] = mmap.mmap(file.fileno(), size)
            self._account.charge(self._context.buffers[number])
            request.reply.send(number, files=[file.fileno()])

    def _on_buffer_destroy(self, request: _Request) -> None:
        self._context.buffer(request.target)
        del self._context.buffers[request.target]
        request.reply.send()

    def _on_memory_info(self, request: _Request) -> None:
        memory = self._account.memory
        request.reply.send(data=struct.pack("=QQ", memory.total, memory.free))

    def _on_move_out(self, request: _Request) -> None:
        for queue in self._queues.values():
            queue.moved_out = True
        self._moving_out.append(request.reply)

    def _on_move_in(self, request: _Request) -> None:
        if self._moving_out:
            raise DeviceError("the context's memory is still on its way out")
        self._account.move_in()
        for queue in self._queues.values():
            queue.moved_out = False
        request.reply.send()

    def _on_queue_create(self, request: _Request) -> None:
        if len(self._queues) >= MAX_QUEUES:
            raise _OverLimit(f"a context can have at most {MAX_QUEUES} queues")
        number = next(_handles)
        self._queues[number] = Queue()
        self._queues[number].moved_out = bool(self._moving_out) or not self._account.on_device
        self._timeline.add(self._queues[number])
        request.reply.send(number)

    def _on_queue_destroy(self, request: _Request) -> None:
        self._destroy_queue(request.target)
        request.reply.send()

    def _on_submit(self, request: _Request) -> None:
        queue, reply = self._queue(request.target), request.reply
        buffers = tuple(map(self._context.buffer, request.buffers))
        command = Command(self._context, request.payload, buffers, queue.counters)
        self._timeline.submit(queue, command)
        ticket = queue.stats["submitted"]
        if len(queue.commands) <= MAX_UNFINISHED:
            reply.send(ticket)
        else:
            room = ticket - MAX_UNFINISHED
            self._waiters.append(_Waiter(queue, room, math.inf, reply, lambda: reply.send(ticket)))

    def _on_wait(self, request: _Request) -> None:
        queue, reply = self._queue(request.target), request.reply
        if request.value > queue.stats["submitted"]:
            raise DeviceError(f"the queue has no command {request.value}")
        ticket = request.value or queue.stats["submitted"]

        def answer() -> None:
            culprit = request.value or next(iter(queue.unreported), 0)
            if culprit <= ticket and culprit in queue.failures:
                queue.unreported.pop(culprit, None)
                reply.fail(Status.FAILED, queue.failures[culprit])
            else:
                reply.send()

        timeout_s = math.inf if request.timeout_ms < 0 else request.timeout_ms / 1000
        self._waiters.append(_Waiter(queue, ticket, time.monotonic() + timeout_s, reply, answer))

    def _on_preempt(self, request: _Request) -> None:
        self._timeline.preempt(self._queue(request.target), Preemption(request.value))
        request.reply.send()

    def _on_stats(self, request: _Request) -> None:
        everything = [self._destroyed, *self._queues.values()]
        queues = [self._queue(request.target)] if request.target else everything
        counters = sum((queue.counters for queue in queues), Counter[str]())
        names = self._model.counter_names
        values = [
            self._timeline.clock,
            *(sum(queue.stats[name] for queue in queues) for name in _SUMS),
            *(max(queue.stats[name] for queue in queues) for name in _LATEST),
            *(counters[name] for name in names),
            *[0] * (protocol.COUNTERS - len(names)),
        ]
        request.reply.send(data=struct.pack(f"={len(values)}Q", *values))

    def _on_control(self, request: _Request) -> None:
        answer = self._model.control(self._context, request.payload)
        if len(answer) > protocol.MAX_REPLY_BYTES:
            raise _OverLimit(f"the reply is over the limit of {protocol.MAX_REPLY_BYTES} bytes")
        request.reply.send(data=answer)

    def _on_step(self, request: _Request) -> None:
        self._stepping = request.value != protocol.UNLIMITED
        if self._stepping:
            self._timeline.stop_at = self._timeline.clock + request.value
            self._steps.append(request.reply)
        else:
            self._timeline.stop_at = None
            request.reply.send()
