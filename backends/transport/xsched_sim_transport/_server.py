"""The device's one thread: it serves requests and computes slices of work in turn."""

from __future__ import annotations

import contextlib
import math
import os
import selectors
import socket
import struct
import time
from dataclasses import dataclass

from xsched_sim_transport._client import Client, Reply
from xsched_sim_transport._linux import pidfd_open
from xsched_sim_transport._memory import Account, DeviceMemory
from xsched_sim_transport._model import Model
from xsched_sim_transport._protocol import MAX_REQUEST_BYTES, Status
from xsched_sim_transport._timeline import Timeline

_CREDENTIALS = struct.Struct("=iII")  # pid, uid, gid
_REFUSAL_S = 0.5


def _receive(connection: socket.socket) -> tuple[bytes, Reply] | None:
    """The next request, or None if the peer has left or does not speak the protocol."""
    try:
        message, files, flags, _ = socket.recv_fds(connection, MAX_REQUEST_BYTES, 1)
    except OSError:
        return None
    if len(files) == 1 and not flags & socket.MSG_TRUNC:
        with contextlib.suppress(OSError):
            return message, Reply(files[0])
    for file in files:
        os.close(file)
    return None


def refuse(listener: socket.socket, reason: str) -> None:
    """Tell those who have connected why there is no such device."""
    listener.settimeout(_REFUSAL_S)
    with contextlib.suppress(TimeoutError):
        while True:
            with listener.accept()[0] as connection:
                if request := _receive(connection):
                    request[1].fail(Status.INVALID, reason)


@dataclass(eq=False)
class _Peer:
    client: Client
    connection: socket.socket
    process: int | None  # a pidfd, since a forked child keeps a dead client's socket open


class Server:
    def __init__(self, model: Model, listener: socket.socket) -> None:
        self._model = model
        self._listener = listener
        self._timeline = Timeline(model)
        self._memory = DeviceMemory(model.memory_bytes)
        self._peers: set[_Peer] = set()
        self._selector = selectors.DefaultSelector()
        self._selector.register(listener, selectors.EVENT_READ)

    def serve(self, idle_s: float) -> None:
        """Return when there has been no client for `idle_s`."""
        timeout_s: float | None = idle_s
        while (events := self._selector.select(timeout_s)) or self._peers:
            for key, _ in events:
                self._on_readable(key)
            busy = self._timeline.advance()
            deadlines = [peer.client.answer_waits(device_still=not busy) for peer in self._peers]
            if not self._peers:
                timeout_s = idle_s
            elif busy:
                timeout_s = 0
            else:
                timeout_s = (
                    None if min(deadlines) == math.inf else min(deadlines) - time.monotonic()
                )

    def _on_readable(self, key: selectors.SelectorKey) -> None:
        peer = key.data
        if peer is None:
            self._accept()
        elif peer in self._peers:
            if key.fd != peer.process and (request := _receive(peer.connection)):
                peer.client.handle(*request)
            else:
                self._drop(peer)

    def _accept(self) -> None:
        try:
            connection, _ = self._listener.accept()
        except OSError:  # out of files: the client waits until some are freed
            return
        credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        pid, uid, _ = _CREDENTIALS.unpack(credentials)
        if uid != os.geteuid():
            connection.close()
            return
        peer = _Peer(Client(self._model, self._timeline, Account(self._memory)), connection, None)
        self._peers.add(peer)
        self._selector.register(connection, selectors.EVENT_READ, peer)
        with contextlib.suppress(OSError):  # gone already, or in another pid namespace
            peer.process = pidfd_open(pid)
            self._selector.register(peer.process, selectors.EVENT_READ, peer)

    def _drop(self, peer: _Peer) -> None:
        self._peers.remove(peer)
        peer.client.close()
        self._selector.unregister(peer.connection)
        peer.connection.close()
        if peer.process is not None:
            self._selector.unregister(peer.process)
            os.close(peer.process)
