from __future__ import annotations

import contextlib
import tempfile
import threading
from pathlib import Path
from typing import Any, Self

from xsched._plugins import registry
from xsched._plugins.policy import Policy
from xsched._server import client


class Scheduler:
    """Runs a policy in a thread of this process, over the XQueues that are given it.

    They compete with one another and with nobody else, and no server is needed.
    """

    def __init__(self, policy: str | type[Policy] = "default") -> None:
        from xsched._server.listener import Listener
        from xsched._server.server import Server

        if isinstance(policy, str):
            policy = registry.choose("policy", policy, registry.policies())
        with contextlib.ExitStack() as stack:
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="xsched-"))
            self.socket = Path(folder, "socket")
            """A program whose XSCHED_SOCKET is this path joins the scheduler too."""
            server = Server(stack.enter_context(Listener(self.socket)), policy)
            thread = threading.Thread(target=server.serve, name="xsched-scheduler", daemon=True)
            thread.start()
            stack.callback(thread.join)
            stack.callback(server.stop)
            self._cleanup = stack.pop_all()

    def queues(self) -> list[dict[str, Any]]:
        """What `xsched list --json` would show."""
        return list(client.request("list", self.socket)["queues"])

    def close(self) -> None:
        """Queues that are still open go on unscheduled."""
        self._cleanup.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
