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
def listen(path: Path) -> Iterator[socket.socket]:
    address = check_length(path)
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if os.path.lexists(path) and not path.is_socket():
        raise XschedError(f"{path} is not a socket: set XSCHED_SOCKET to another path")
    with open(f"{path}.lock", "w") as lock, socket.socket(socket.AF_UNIX) as listener:
        _claim(lock.fileno(), path)
        path.unlink(missing_ok=True)
        listener.bind(address)
        try:
            path.chmod(0o600)
            listener.listen(socket.SOMAXCONN)
            yield listener
        finally:
            path.unlink(missing_ok=True)
