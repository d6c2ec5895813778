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

from xsched._base.native import lib
from xsched._base.terminal import printable
from xsched._plugins.policy import Policy
from xsched._server import linux
from xsched._server.choice import PolicyChoice
from xsched._server.focus import FocusFollower
from xsched._server.ledger import Ledger
from xsched._server.listener import AlreadyRunningError, Listener
from xsched._server.messages import encode_for_command, encode_for_shim
from xsched._server.queues import Process
from xsched._server.requests import Requests
from xsched._server.rulebook import Rulebook
from xsched._server.scheduler import Scheduler

MAX_REQUEST_BYTES = 64 * 1024
_BYTES_A_TURN = 4096  # so that a flood from one client keeps nobody waiting
_SETTLE_NS = 200_000_000  # for a cleaner to finish, since `rm -r` would fail on a new socket
_log = logging.getLogger("xsched")


@dataclass(eq=False)
class _Client:
    socket: socket.socket
    process: Process
    pidfd: int | None = None
    received: bytes = b""
    unsent: memoryview = field(default_factory=lambda: memoryview(b""))


class Server:
    def __init__(
        self,
        listener: Listener,
        policy: type[Policy],
        *,
        idle_exit_s: float | None = None,
        choice: PolicyChoice | None = None,
        rulebook: Rulebook | None = None,
        ledger: Ledger | None = None,
    ) -> None:
        self._listener = listener
        self._idle_exit_s = idle_exit_s
        self._ledger = ledger
        self._choice = choice
        self._scheduler = Scheduler(policy)
        self._requests = Requests(self._scheduler, self._adopt, rulebook, ledger)
        self._clients: set[_Client] = set()
        self._selector = selectors.DefaultSelector()
        self._bell = os.eventfd(0, os.EFD_CLOEXEC)
        self._follower = FocusFollower(self._report_focus)
        self._focus_reports: deque[int] = deque(maxlen=1)
        self._removals: int | None = None
        self._check_socket_at_ns: int | None = None

    def stop(self) -> None:
        """May be called from a signal handler or another thread."""
        self._requests.stopping = True
        lib.xs_table_ring(self._scheduler.table.shared)

    def serve(self) -> None:
        lib.xs_wake_promptly()
        for warning in self._follow_focus(self._scheduler.policy):
            _log.warning("%s", warning)
        self._listen()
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
            if self._ledger:
                self._ledger.close()
            self._stop_watching_for_removal()
            self._selector.close()
            self._scheduler.close()
            os.close(self._bell)

    def _turn(self) -> bool:
        """Handles one round of events. Returns False when it is time to leave."""
        check_ns = self._check_socket_at_ns
        if check_ns is not None and check_ns <= lib.xs_now_ns():
            return self._keep_socket()
        timers_ns = (self._requests.upkeep.run_if_due(), self._scheduler.run_timers(), check_ns)
        times_ns = [when for when in timers_ns if when is not None]
        timeout_s = (min(times_ns) - lib.xs_now_ns()) / 1e9 if times_ns else None
        is_idle = not self._clients and check_ns is None
        events = self._selector.select(self._idle_exit_s if is_idle else timeout_s)
        for key, _ in events:
            if self._selector.get_map().get(key.fd) is key:  # an earlier event may have closed it
                key.data()
        return bool(events) or not is_idle

    def _listen(self) -> None:
        listener = self._listener
        listener.socket.setblocking(False)
        listener.socket.listen(socket.SOMAXCONN)  # again, so that after a fork clients see our pid
        self._watch(listener.socket, self._accept)
        try:
            self._removals = linux.watch_for_removal(listener.path, listener.path.parent)
            self._watch(self._removals, self._suspect_removal)
        except OSError as error:
            _log.warning("if the socket is removed, we will not notice: inotify: %s", error)
        if not listener.is_reachable():
            self._suspect_removal()

    def _suspect_removal(self) -> None:
        self._stop_watching_for_removal()
        self._check_socket_at_ns = lib.xs_now_ns() + _SETTLE_NS

    def _stop_watching_for_removal(self) -> None:
        if self._removals is not None:
            self._selector.unregister(self._removals)
            os.close(self._removals)
            self._removals = None

    def _keep_socket(self) -> bool:
        """Else a second server would start, and its programs would never meet ours."""
        self._check_socket_at_ns = None
        self._selector.unregister(self._listener.socket)
        if not self._listener.is_reachable():
            if self._idle_exit_s and not self._clients:
                return False
            try:
                self._listener.claim()
            except AlreadyRunningError:
                _log.warning("another server has taken the socket: leaving our clients to it")
                return False
            _log.warning("the socket was removed, and is made again")
            self._scheduler.counts["sockets_restored"] += 1
            if self._choice:
                with contextlib.suppress(OSError):
                    self._choice.restore()
        self._listen()
        return True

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

    def _adopt(self, policy: type[Policy], is_from_file: bool) -> list[str]:
        warnings = self._follow_focus(policy)
        _log.info("the policy is now %s", policy.name)
        try:
            if self._choice and is_from_file:
                self._choice.forget()
            elif self._choice:
                self._choice.keep(policy.name)
        except OSError as error:
            warnings.append(f"the next server will not know of this choice: {error}")
        return warnings

    def _accept(self) -> None:
        try:
            connection, _ = self._listener.socket.accept()
        except OSError as error:
            _log.warning("cannot accept a client: %s", error)
            time.sleep(0.05)  # out of descriptors, most likely: do not spin
            return
        connection.setblocking(False)
        credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        pid, uid, _ = struct.unpack("iII", credentials)
        client = _Client(connection, Process(pid, uid, is_operator=uid in (0, os.geteuid())))
        self._clients.add(client)
        self._watch(connection, lambda: self._serve_client(client))
        # A child that it forked could keep the socket open after its death.
        with contextlib.suppress(OSError):
            client.pidfd = linux.open_process(pid)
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
        if client.process in self._requests.members:
            encoded = encode_for_shim(reply, client.process.memory_cap)
        else:
            encoded = encode_for_command(reply)
        if reply.get("table"):
            socket.send_fds(client.socket, [encoded], [self._scheduler.table.fd])
        else:
            client.unsent = memoryview(encoded)
            self._send(client)

    @staticmethod
    def _send(client: _Client) -> None:
        with contextlib.suppress(BlockingIOError):
            client.unsent = client.unsent[client.socket.send(client.unsent, socket.MSG_NOSIGNAL) :]
