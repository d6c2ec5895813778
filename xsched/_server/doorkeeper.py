"""Keeps the server's socket in its place, and lets clients in by it."""

from __future__ import annotations

import logging
import os
import socket
from collections.abc import Callable

from xsched._base.native import lib
from xsched._server import linux
from xsched._server.listener import AlreadyRunningError, Listener
from xsched._server.loop import EventLoop

_SETTLE_NS = 200_000_000  # for a cleaner to finish, since `rm -r` would fail on a new socket
_log = logging.getLogger("xsched")


class Doorkeeper:
    """Makes the socket again when a cleaner has removed it, if `is_needed` says so.

    Or else a second server would start, and its programs would never meet ours.
    """

    def __init__(
        self,
        listener: Listener,
        loop: EventLoop,
        accept: Callable[[socket.socket], None],
        is_needed: Callable[[], bool],
        on_restored: Callable[[], None],
    ) -> None:
        self._listener, self._loop, self._accept = listener, loop, accept
        self._is_needed, self._on_restored = is_needed, on_restored
        self._removals: int | None = None
        self._check_at_ns: int | None = None
        loop.timers.append(self._check_if_due)
        self._listen()

    def close(self) -> None:
        if self._removals is not None:
            self._loop.unwatch(self._removals)
            os.close(self._removals)
            self._removals = None

    def _listen(self) -> None:
        listener = self._listener
        listener.socket.setblocking(False)
        listener.socket.listen(socket.SOMAXCONN)  # again, so that after a fork clients see our pid
        self._loop.watch(listener.socket, lambda: self._accept(listener.socket))
        try:
            self._removals = linux.watch_for_removal(listener.path, listener.path.parent)
            self._loop.watch(self._removals, self._suspect_removal)
        except OSError as error:
            _log.warning("if the socket is removed, we will not notice: inotify: %s", error)
        if not listener.is_reachable():
            self._suspect_removal()

    def _suspect_removal(self) -> None:
        self.close()
        self._check_at_ns = lib.xs_now_ns() + _SETTLE_NS

    def _check_if_due(self) -> int | None:
        if self._check_at_ns is not None and self._check_at_ns <= lib.xs_now_ns():
            self._check_at_ns = None
            self._loop.unwatch(self._listener.socket)
            if self._listener.is_reachable() or self._restore():
                self._listen()
            else:
                self._loop.stop()
        return self._check_at_ns

    def _restore(self) -> bool:
        if not self._is_needed():
            return False
        try:
            self._listener.claim()
        except AlreadyRunningError:
            _log.warning("another server has taken the socket: leaving our clients to it")
            return False
        _log.warning("the socket was removed, and is made again")
        self._on_restored()
        return True
