"""Tells who is at the other end of a new connection, and what that entitles it to."""

from __future__ import annotations

import os
import socket
import struct

from xsched._server import processes
from xsched._server.jobs.ancestry import ancestry
from xsched._server.jobs.enclosures import enclosures
from xsched._server.queues import Process


def identify_caller(client: socket.socket, is_guest: bool, is_shared: bool) -> Process:
    """`is_guest` says that it came by the containers' socket, and `is_shared` that we have a group.

    Root in a pod or in a guest is nobody special, since anybody may be root in a container.
    """
    credentials = client.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    pid, uid, _ = struct.unpack("iII", credentials)
    process = Process(pid, uid, is_guest=is_guest)
    may_be_boxed = is_guest or len(processes.credentials(pid)[1]) > 1
    may_be_boxed |= any("pod" in path for path in processes.cgroups(pid))
    found = enclosures(ancestry(pid), is_guest) if may_be_boxed else []
    box = next((each for each in found if each.kind in ("pod", "container")), None)
    is_pod = box is not None and box.kind == "pod"
    if is_guest or is_pod:
        process.confinement = box.id if box else f"unseen {id(process)}"
    process.is_operator = not process.confinement and uid in (0, os.geteuid())
    # Only its own user can mount the socket of a server that is not shared.
    process.is_unbounded = process.is_operator or (is_guest and not is_shared and not is_pod)
    return process
