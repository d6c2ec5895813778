"""Reads clients' requests and writes their answers. It never waits for a client."""

from __future__ import annotations

import contextlib
import json
import logging
import os
import socket
import time
from collections.abc import Iterable
from dataclasses import dataclass, field

from xsched._base.terminal import printable
from xsched._server import linux
from xsched._server.callers import identify_caller
from xsched._server.lookups import NotYetError
from xsched._server.loop import EventLoop
from xsched._server.messages import encode_for_command, encode_for_shim
from xsched._server.queues import Process
from xsched._server.requests import Requests

MAX_REQUEST_BYTES = 64 * 1024
_BYTES_A_TURN = 4096  # so that a flood from one client keeps nobody waiting
_log = logging.getLogger("xsched")


@dataclass(eq=False)
class _Connection:
    socket: socket.socket
    process: Process
    pidfd: int | None = None
    received: bytes = b""
    unsent: memoryview = field(default_factory=lambda: memoryview(b""))
    is_parked: bool = False
    """Its next request awaits a lookup."""
    is_owed_notice: bool = False
    watched_for: str | None = None


class Connections:
    def __init__(self, loop: EventLoop, requests: Requests, is_shared: bool) -> None:
        self._loop, self._requests, self._is_shared = loop, requests, is_shared
        self._table = requests.scheduler.table
        self._by_process: dict[Process, _Connection] = {}

    def __len__(self) -> int:
        return len(self._by_process)

    def accept(self, listening: socket.socket, is_guest: bool = False) -> None:
        try:
            client, _ = listening.accept()
        except OSError as error:
            _log.warning("cannot accept a client: %s", error)
            time.sleep(0.05)  # out of descriptors, most likely: do not spin
            return
        client.setblocking(False)
        process = identify_caller(client, is_guest, self._is_shared)
        connection = self._by_process[process] = _Connection(client, process)
        self._watch(connection, "reading")
        # A child that it forked could keep the socket open after its death.
        with contextlib.suppress(OSError):
            connection.pidfd = linux.open_process(process.pid)
            self._loop.watch(connection.pidfd, lambda: self.drop(process))

    def drop(self, process: Process) -> None:
        connection = self._by_process.pop(process)
        self._watch(connection, None)
        connection.socket.close()
        if connection.pidfd is not None:
            self._loop.unwatch(connection.pidfd)
            os.close(connection.pidfd)
        self._requests.members.remove(process)

    def drop_all(self) -> None:
        for process in list(self._by_process):
            self.drop(process)

    def retry_parked(self) -> None:
        for connection in [each for each in self._by_process.values() if each.is_parked]:
            if connection.process in self._by_process:  # an earlier one may have replaced it
                self._serve(connection)

    def notify(self, processes: Iterable[Process]) -> None:
        """Sends these their new terms. One that is slow to read gets only the latest."""
        for process in processes:
            connection = self._by_process[process]
            connection.is_owed_notice = True
            with contextlib.suppress(ConnectionError):  # which its next turn will meet again
                self._send(connection)
            if connection.unsent:
                self._watch(connection, "writing")
        self._table.count_notice()

    def _watch(self, connection: _Connection, purpose: str | None) -> None:
        if purpose == connection.watched_for:
            return
        if connection.watched_for:
            self._loop.unwatch(connection.socket)
        if purpose:
            self._loop.watch(
                connection.socket, lambda: self._serve(connection), purpose == "writing"
            )
        connection.watched_for = purpose

    def _serve(self, connection: _Connection) -> None:
        try:
            if connection.unsent:
                self._send(connection)
            elif not connection.is_parked:
                if not (data := connection.socket.recv(_BYTES_A_TURN)):
                    raise ConnectionResetError
                connection.received += data
            self._answer_all(connection)
        except Exception as error:  # whatever one client provokes, the others are still served
            if not isinstance(error, ConnectionError):
                self._requests.scheduler.counts["clients_dropped"] += 1
                pid = connection.process.pid
                _log.warning("dropping the client %d: %s", pid, printable(error))
            self.drop(connection.process)
            return
        reading = None if connection.is_parked else "reading"
        self._watch(connection, "writing" if connection.unsent else reading)

    def _answer_all(self, connection: _Connection) -> None:
        connection.is_parked = False
        while not connection.unsent and b"\n" in connection.received:
            line, _, rest = connection.received.partition(b"\n")
            try:
                self._answer(connection, json.loads(line))
            except NotYetError:
                connection.is_parked = True
                return
            connection.received = rest
        if len(connection.received) > MAX_REQUEST_BYTES:
            raise ValueError(f"a request is longer than {MAX_REQUEST_BYTES} bytes")

    def _answer(self, connection: _Connection, request: object) -> None:
        process = connection.process
        reply = self._requests.answer(process, request)
        is_shim = process in self._requests.members
        encoded = encode_for_shim(reply, process.terms) if is_shim else encode_for_command(reply)
        if reply.get("table"):
            socket.send_fds(connection.socket, [encoded], [self._table.fd])
        else:
            # The request may itself have caused a notice.
            earlier = bytes(connection.unsent)
            connection.unsent = memoryview(earlier + encoded)
            self._send(connection)

    @staticmethod
    def _send(connection: _Connection) -> None:
        with contextlib.suppress(BlockingIOError):
            while connection.unsent or connection.is_owed_notice:
                if not connection.unsent:
                    notice = encode_for_shim({"is_notice": True}, connection.process.terms)
                    connection.unsent, connection.is_owed_notice = memoryview(notice), False
                sent = connection.socket.send(connection.unsent, socket.MSG_NOSIGNAL)
                connection.unsent = connection.unsent[sent:]
