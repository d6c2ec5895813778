"""The server's event loop. It never waits on a client, and sleeps when nothing is due."""

from __future__ import annotations

import contextlib
import json
import logging
import os
import selectors
import socket
import struct
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from xsched._native import lib
from xsched._policy import Policy
from xsched._server.choice import PolicyChoice
from xsched._server.focus import FocusFollower
from xsched._server.queues import Process
from xsched._server.requests import Message, Requests
from xsched._server.scheduler import Scheduler
from xsched._terminal import printable

MAX_REQUEST_BYTES = 64 * 1024
_BYTES_A_TURN = 4096  # so that a flood from one client keeps nobody waiting
_MAX_NOTE_CHARACTERS = 400  # a shim reads a reply into a small buffer
_log = logging.getLogger("xsched")


@dataclass(eq=False)
class _Client:
    socket: socket.socket
    process: Process
    pidfd: int | None = None
    received: bytes = b""
    unsent: memoryview = field(default_factory=lambda: memoryview(b""))


def _encode(reply: Message) -> bytes:
    # Shims print these without undoing JSON's escapes, so they must need none.
    for note in reply.keys() & {"error", "warning"}:
        text = reply[note][:_MAX_NOTE_CHARACTERS].replace('"', "'")
        reply[note] = "".join(c if " " <= c <= "~" and c != "\\" else "?" for c in text)
    return json.dumps(reply).encode() + b"\n"


class Server:
    """`max_priority` binds every user but root and the server's own."""

    def __init__(
        self,
        listener: socket.socket,
        policy: type[Policy],
        *,
        idle_exit_s: float | None = None,
        max_priority: int = 255,
        choice: PolicyChoice | None = None,
    ) -> None:
        self._listener = listener
        self._idle_exit_s = idle_exit_s
        self._max_priority = max_priority
        self._choice = choice
        self._scheduler = Scheduler(policy)
        self._requests = Requests(self._scheduler, self._adopt)
        self._clients: set[_Client] = set()
        self._selector = selectors.DefaultSelector()
        self._bell = os.eventfd(0, os.EFD_CLOEXEC)
        self._follower = FocusFollower(self._report_focus)
        self._focus_reports: deque[int] = deque(maxlen=1)

    def stop(self) -> None:
        """May be called from a signal handler or another thread."""
        self._requests.stopping = True
        lib.xs_table_ring(self._scheduler.table.shared)

    def serve(self) -> None:
        lib.xs_table_serve_promptly()
        for warning in self._follow_focus(self._scheduler.policy):
            _log.warning("%s", warning)
        self._listener.setblocking(False)
        self._watch(self._listener, self._accept)
        self._watch(self._bell, self._answer_bell)
        relay = threading.Thread(target=self._relay_bell, name="xsched-bell", daemon=True)
        relay.start()
        try:
            while not self._requests.stopping and self._turn():
                pass
            if self._choice and (self._requests.stopping or self._scheduler.failure):
                self._choice.forget()
        finally:
            self._follower.stop()
            self.stop()
            relay.join()
            for client in list(self._clients):
                self._drop(client)
            self._selector.close()
            self._scheduler.close()
            os.close(self._bell)

    def _turn(self) -> bool:
        """Handles one round of events. Returns False after a long time with no client."""
        due_ns = self._scheduler.run_timers()
        timeout_s = None if due_ns is None else (due_ns - time.monotonic_ns()) / 1e9
        events = self._selector.select(timeout_s if self._clients else self._idle_exit_s)
        for key, _ in events:
            if self._selector.get_map().get(key.fd) is key:  # an earlier event may have closed it
                key.data()
        return bool(events or self._clients)

    def _watch(self, source: socket.socket | int, handle: Callable[[], None]) -> None:
        self._selector.register(source, selectors.EVENT_READ, handle)

    def _relay_bell(self) -> None:
        """Clients ring a futex, which a selector cannot watch."""
        seen = 0
        while True:
            seen = lib.xs_table_await_bell(self._scheduler.table.shared, seen)
            os.eventfd_write(self._bell, 1)
            if self._requests.stopping:
                return

    def _answer_bell(self) -> None:
        os.eventfd_read(self._bell)
        self._scheduler.answer_bell()
        if self._focus_reports:
            self._requests.focus(self._focus_reports.pop())

    def _report_focus(self, pid: int) -> None:
        self._focus_reports.append(pid)
        lib.xs_table_ring(self._scheduler.table.shared)

    def _follow_focus(self, policy: type[Policy]) -> list[str]:
        if "focus" not in policy.hints:
            self._follower.stop()
        elif why := self._follower.start():
            return [f"{why}, so name the active window's owner with `xsched hint --focus`"]
        return []

    def _adopt(self, policy: type[Policy]) -> list[str]:
        warnings = self._follow_focus(policy)
        _log.info("the policy is now %s", policy.name)
        try:
            if self._choice:
                self._choice.keep(policy.name)
        except OSError as error:
            warnings.append(f"the next server will not know of this choice: {error}")
        return warnings

    def _accept(self) -> None:
        try:
            connection, _ = self._listener.accept()
        except OSError as error:
            _log.warning("cannot accept a client: %s", error)
            time.sleep(0.05)  # out of descriptors, most likely: do not spin
            return
        connection.setblocking(False)
        credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        pid, uid, _ = struct.unpack("iII", credentials)
        is_operator = uid in (0, os.geteuid())
        process = Process(pid, uid, is_operator, 255 if is_operator else self._max_priority)
        client = _Client(connection, process)
        self._clients.add(client)
        self._watch(connection, lambda: self._serve_client(client))
        # A child that it forked could keep the socket open after its death.
        with contextlib.suppress(OSError):
            client.pidfd = os.pidfd_open(pid)
            self._watch(client.pidfd, lambda: self._drop(client))

    def _drop(self, client: _Client) -> None:
        self._clients.remove(client)
        self._selector.unregister(client.socket)
        client.socket.close()
        if client.pidfd is not None:
            self._selector.unregister(client.pidfd)
            os.close(client.pidfd)
        self._requests.forget(client.process)

    def _serve_client(self, client: _Client) -> None:
        try:
            if client.unsent:
                self._send(client)
            elif data := client.socket.recv(_BYTES_A_TURN):
                client.received += data
            else:
                raise ConnectionResetError
            while not client.unsent and b"\n" in client.received:
                line, _, client.received = client.received.partition(b"\n")
                self._answer(client, json.loads(line))
            if len(client.received) > MAX_REQUEST_BYTES:
                raise ValueError(f"a request is longer than {MAX_REQUEST_BYTES} bytes")
        except Exception as error:  # whatever one client provokes, the others are still served
            if not isinstance(error, ConnectionError):
                self._scheduler.counts["clients_dropped"] += 1
                _log.warning("dropping the client %d: %s", client.process.pid, printable(error))
            self._drop(client)
            return
        key = self._selector.get_key(client.socket)
        wanted = selectors.EVENT_WRITE if client.unsent else selectors.EVENT_READ
        if key.events != wanted:
            self._selector.modify(client.socket, wanted, key.data)

    def _answer(self, client: _Client, request: object) -> None:
        reply = self._requests.answer(client.process, request)
        if reply.get("table"):
            socket.send_fds(client.socket, [_encode(reply)], [self._scheduler.table.fd])
        else:
            client.unsent = memoryview(_encode(reply))
            self._send(client)

    @staticmethod
    def _send(client: _Client) -> None:
        with contextlib.suppress(BlockingIOError):
            client.unsent = client.unsent[client.socket.send(client.unsent, socket.MSG_NOSIGNAL) :]
