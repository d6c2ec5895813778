"""Finds and stops this user's running devices."""

import contextlib
import os
import select
import socket
import sys
from pathlib import Path

from xsched_sim_transport._linux import pidfd_kill, pidfd_open
from xsched_sim_transport._protocol import REPLY, REQUEST, VERSION, Operation, Status

_TIMEOUT_S = 30


def use_this_python() -> None:
    """Make drivers start devices with this interpreter. Python bindings call it first."""
    os.environ.setdefault("XSCHED_SIM_PYTHON", sys.executable)


def running_devices(folder: Path | None = None) -> dict[str, int]:
    """Each device's process id, by its name. The folder is XSCHED_SIM_DIR, or the usual one."""
    folder = folder or Path(os.environ.get("XSCHED_SIM_DIR") or f"/tmp/xsched-sim-{os.geteuid()}")
    devices = {}
    for path in sorted(folder.glob("*.sock")):
        with contextlib.suppress(ConnectionError, FileNotFoundError):
            if path.stat().st_uid == os.geteuid():
                devices[path.stem] = _ask_pid(path)
    return devices


def stop_devices(folder: Path | None = None) -> None:
    """End the folder's devices, and wait until they are gone. Their clients get errors."""
    for pid in running_devices(folder).values():
        with contextlib.suppress(ProcessLookupError), open(pidfd_open(pid), "rb") as process:
            pidfd_kill(process.fileno())
            select.select([process], [], [], _TIMEOUT_S)


def _ask_pid(path: Path) -> int:
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with ours, theirs, socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as connection:
        connection.connect(str(path))
        hello = REQUEST.pack(VERSION, Operation.HELLO, 0, 0, 0, 0)
        socket.send_fds(connection, [hello], [theirs.fileno()])
        theirs.close()
        ours.settimeout(_TIMEOUT_S)
        reply = ours.recv(REPLY.size)
    if len(reply) < REPLY.size or REPLY.unpack(reply)[0] != Status.OK:
        raise ConnectionResetError
    return int(REPLY.unpack(reply)[1])
