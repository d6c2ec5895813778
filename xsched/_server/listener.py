"""Claims a socket's path for one server, and again when a cleaner has removed it."""

from __future__ import annotations

import contextlib
import os
import socket
import time
from pathlib import Path
from typing import IO, Self

from xsched._base.errors import XschedError
from xsched._base.paths import make_state_folder, open_own, try_lock
from xsched._server.client import check_length, is_listening


class AlreadyRunningError(XschedError):
    pass


class Listener:
    """Only our own user may connect, and the members of the group if there is one."""

    def __init__(self, path: Path, group_id: int | None = None) -> None:
        self.path = path
        self.group_id = group_id
        self._claimed = contextlib.ExitStack()
        self._is_abandoned = False
        self.claim()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._claimed.close()

    def is_reachable(self) -> bool:
        """Whether the path still leads to this socket."""
        try:
            return os.path.samestat(self.path.stat(), self._file)
        except OSError:
            return False

    def claim(self) -> None:
        """Makes `socket` anew. Raises AlreadyRunningError if another server has the path."""
        self._claimed.close()
        path, address = self.path, check_length(self.path)
        if not path.parent.exists():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._open_to_group(path.parent, 0o750)
        if os.path.lexists(path) and not path.is_socket():
            raise XschedError(f"{path} is not a socket: set XSCHED_SOCKET to another path")
        with contextlib.ExitStack() as stack:
            _lock(stack.enter_context(open(f"{path}.lock", "a", opener=open_own)), path)
            self.socket = stack.enter_context(socket.socket(socket.AF_UNIX))
            path.unlink(missing_ok=True)
            self.socket.bind(address)
            self._file = path.stat()
            stack.callback(self._remove)
            path.chmod(0o600)
            self._open_to_group(path, 0o660)
            self.socket.listen(socket.SOMAXCONN)
            self._claimed = stack.pop_all()

    def abandon(self) -> None:
        """Has the socket's file stay after the end, as a killed server's does."""
        self._is_abandoned = True

    def _remove(self) -> None:
        if self.is_reachable() and not self._is_abandoned:
            self.path.unlink(missing_ok=True)

    def _open_to_group(self, path: Path, mode: int) -> None:
        if self.group_id is not None:
            try:
                os.chown(path, -1, self.group_id)
            except PermissionError:
                cause = "the server's user must be root, or a member of the group"
                raise XschedError(cause) from None
            path.chmod(mode)


def _lock(lock: IO[str], path: Path) -> None:
    """The lock's holder may be a server that is just starting or leaving, so wait to see."""
    deadline = time.monotonic() + 10
    while not is_listening(path) and time.monotonic() < deadline:
        if try_lock(lock):
            return
        time.sleep(0.02)
    raise AlreadyRunningError(f"a server is already running at {path}: see `xsched server --stop`")


class GuestListener(Listener):
    """The containers' socket. A container's user may be anybody, so it is open to all.

    Containers get its folder mounted. On the host, the folder around that one keeps others out.
    """

    def claim(self) -> None:
        door = self.path.parent
        make_state_folder(door.parent.parent)
        door.parent.mkdir(mode=0o700, exist_ok=True)
        self._open_to_group(door.parent, 0o750)
        door.mkdir(exist_ok=True)
        door.chmod(0o755)
        super().claim()
        self.path.chmod(0o666)
