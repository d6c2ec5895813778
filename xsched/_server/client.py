"""Talks to the server, and starts one when there is none."""

from __future__ import annotations

import json
import os
import socket
import sys
import time
from pathlib import Path
from typing import Any

from xsched._base.errors import UnknownNameError, XschedError
from xsched._base.paths import SHARED_SOCKET, open_own, socket_path, try_lock
from xsched._base.terminal import warn

_MAX_PATH_BYTES = 107  # sockaddr_un
_START_PATIENCE_S = 30
_STOP_PATIENCE_S = 5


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


def encode_request(op: str, **fields: object) -> bytes:
    return json.dumps({"op": op, **fields}).encode() + b"\n"


def exchange(connection: socket.socket, op: str, **fields: object) -> dict[str, Any]:
    """Sends a request and reads its answer. A descriptor that came too is under `descriptor`."""
    try:
        connection.sendall(encode_request(op, **fields))
        line, descriptors, _, _ = socket.recv_fds(connection, 1 << 16, 1)
        if not line.endswith(b"\n"):
            with connection.makefile("rb") as rest:
                line += rest.readline()
        reply = json.loads(line)
    except (OSError, ValueError):
        raise XschedError("the server does not answer: is it stopped?") from None
    match reply:
        case {"error": cause, "unknown_name": True}:
            raise UnknownNameError(cause)
        case {"error": cause}:
            raise XschedError(cause)
        case dict():
            return reply | {"descriptor": descriptors[0]} if descriptors else reply
    raise XschedError("what answers at the server's socket is not xsched: set XSCHED_SOCKET")


def request(
    op: str, path: Path | None = None, timeout_s: float = 5, /, **fields: object
) -> dict[str, Any]:
    with connect(path, timeout_s) as connection:
        return exchange(connection, op, **fields)


def steer(op: str, **fields: object) -> dict[str, Any]:
    """A request whose answer may have a warning for the user."""
    answer = request(op, **fields)
    if warning := answer.get("warning"):
        warn(warning)
    return answer


def is_listening(path: Path) -> bool:
    try:
        connect(path).close()
    except NoServerError:
        return False
    return True


def is_serving(path: Path) -> bool:
    """Whether a server that admits us listens there. It neither waits nor raises."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK) as probe:
        return probe.connect_ex(str(path)) == 0


def stop_server(path: Path) -> None:
    """Stops it, and waits until it has written its history and given up the socket."""
    request("stop", path)
    deadline = time.monotonic() + _STOP_PATIENCE_S
    while is_serving(path) and time.monotonic() < deadline:
        time.sleep(0.01)


def ensure_server() -> None:
    """Starts one, unless it is the shared server's place. Programs join that when it starts."""
    path = socket_path()
    if path == SHARED_SOCKET or is_listening(path):
        return
    # The server's own lock is what makes it the only one. This one spares a crowd from each
    # starting an interpreter to find that out.
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    deadline = time.monotonic() + _START_PATIENCE_S
    with open(f"{path}.start", "a", opener=open_own) as lock:
        while not try_lock(lock) and not is_listening(path):
            if time.monotonic() > deadline:
                raise XschedError(f"cannot start the server: another process holds {lock.name}")
            time.sleep(0.05)
        if not is_listening(path):
            _start_server()


def _start_server() -> None:
    import subprocess

    command = [sys.executable, "-P", "-m", "xsched", "server", "--detach"]
    try:
        result = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_START_PATIENCE_S
        )
    except subprocess.TimeoutExpired:
        cure = "run `xsched server` to see why"
        raise XschedError(f"the server did not start in {_START_PATIENCE_S} s: {cure}") from None
    last_line = result.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    if result.returncode:
        raise XschedError(f"cannot start the server: {last_line.removeprefix('xsched: ')}")
    if last_line.startswith("xsched: "):
        warn(last_line.removeprefix("xsched: "))
