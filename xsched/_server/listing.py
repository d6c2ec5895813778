"""The server's list of queues and accounts, as the commands that show it get it."""

from __future__ import annotations

from typing import Any

from xsched._server import processes
from xsched._server.client import request

NO_LISTING: dict[str, Any] = {"queues": [], "memory": []}


def listing() -> dict[str, Any]:
    """The server withholds other users' arguments. This adds those that /proc shows to us."""
    answer = request("list")
    for row in (*answer["queues"], *answer["memory"]):
        pid = row["pid"]
        # In another pid namespace than the server's, that number is some other process's.
        if row["command"] == row["name"] and processes.identity(pid).started == row["started"]:
            row["command"] = processes.command_line(pid)
    return answer
