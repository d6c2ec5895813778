"""Claims a socket's path for one server."""

from __future__ import annotations

import contextlib
import fcntl
import os
import socket
import time
from collections.abc import Iterator
from pathlib import Path

from xsched._client import check_length, is_listening
from xsched._errors import XschedError
from xsched._paths import open_own


class AlreadyRunningError(XschedError):
    pass


def _claim(lock: int, path: Path) -> None:
    """The lock's holder may be a server that is just starting or leaving, so wait to see."""
    deadline = time.monotonic() + 10
    while not is_listening(path) and time.monotonic() < deadline:
        with contextlib.suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return
        time.sleep(0.02)
    raise AlreadyRunningError(f"a server is already running at {path}: see `xsched server --stop`")


@contextlib.contextmanager
def listen(path: Path, group_id: int | None = None) -> Iterator[socket.socket]:
    """Only our own user may connect, and the members of the group if there is one."""
    address = check_length(path)
    if not path.parent.exists():
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        _open_to(group_id, path.parent, 0o750)
    if os.path.lexists(path) and not path.is_socket():
        raise XschedError(f"{path} is not a socket: set XSCHED_SOCKET to another path")
    with open(f"{path}.lock", "a", opener=open_own) as lock, socket.socket(socket.AF_UNIX) as end:
        _claim(lock.fileno(), path)
        path.unlink(missing_ok=True)
        end.bind(address)
        try:
            path.chmod(0o600)
            _open_to(group_id, path, 0o660)
            end.listen(socket.SOMAXCONN)
            yield end
        finally:
            path.unlink(missing_ok=True)


def _open_to(group_id: int | None, path: Path, mode: int) -> None:
    if group_id is not None:
        try:
            os.chown(path, -1, group_id)
        except PermissionError:
            raise XschedError("the server's user must be root, or a member of the group") from None
        path.chmod(mode)
