"""Talks to the server, and starts one when there is none."""

from __future__ import annotations

import fcntl
import json
import os
import socket
import sys
from pathlib import Path
from typing import Any

from xsched._errors import XschedError
from xsched._paths import SHARED_SOCKET, open_own, socket_path
from xsched._terminal import warn

_MAX_PATH_BYTES = 107  # sockaddr_un


class NoServerError(XschedError):
    pass


def check_length(path: Path) -> str:
    if len(os.fsencode(path)) > _MAX_PATH_BYTES:
        raise XschedError(f"the socket's path {path} is too long: set XSCHED_SOCKET to a short one")
    return str(path)


def connect(path: Path | None = None, timeout_s: float = 5) -> socket.socket:
    path = path or socket_path()
    address = check_length(path)
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(timeout_s)
    try:
        connection.connect(address)
    except OSError as error:
        connection.close()
        if isinstance(error, FileNotFoundError | ConnectionRefusedError):
            raise NoServerError(f"no server is running at {path}") from None
        raise XschedError(f"cannot reach the server at {path}: {error}") from None
    return connection


def request(
    op: str, path: Path | None = None, timeout_s: float = 5, /, **fields: object
) -> dict[str, Any]:
    with connect(path, timeout_s) as connection, connection.makefile("rb") as answers:
        try:
            connection.sendall(json.dumps({"op": op, **fields}).encode() + b"\n")
            reply: dict[str, Any] = json.loads(answers.readline())
        except (OSError, ValueError):
            raise XschedError("the server does not answer: is it stopped?") from None
    if "error" in reply:
        raise XschedError(reply["error"])
    return reply


def steer(op: str, **fields: object) -> None:
    """A request whose answer, if any, is a warning for the user."""
    if warning := request(op, **fields).get("warning"):
        warn(warning)


def is_listening(path: Path) -> bool:
    try:
        connect(path).close()
    except NoServerError:
        return False
    return True


def ensure_server() -> None:
    path = socket_path()
    if is_listening(path):
        return
    if path == SHARED_SOCKET:
        raise NoServerError(f"the shared server is not running at {path}: start xsched.service")
    import subprocess

    # The server's own lock is what makes it the only one. This one spares a crowd from each
    # starting an interpreter to find that out.
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with open(f"{path}.start", "a", opener=open_own) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if is_listening(path):
            return
        command = [sys.executable, "-P", "-m", "xsched", "server", "--detach"]
        result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if result.returncode:
        cause = result.stderr.strip().rpartition("\n")[2].removeprefix("xsched: ")
        raise XschedError(f"cannot start the server: {cause}")
