"""What the server does for each request. A request is a JSON object whose `op` names a method."""

from __future__ import annotations

import os
import time
from pathlib import Path
from typing import Any, TypeVar

from xsched._errors import XschedError
from xsched._hints import check_hints, hints_from
from xsched._native import lib
from xsched._server.queues import Process, Queue
from xsched._server.scheduler import Scheduler

Message = dict[str, Any]
_Value = TypeVar("_Value")
_MAX_COMMAND_BYTES = 256


def _field(request: Message, name: str, kind: type[_Value]) -> _Value:
    value = request.get(name)
    if not isinstance(value, kind):
        raise XschedError(f"the request lacks a valid {name}")
    return value


def _command_line(pid: int) -> str:
    try:
        words = Path(f"/proc/{pid}/cmdline").read_bytes()[:_MAX_COMMAND_BYTES]
    except OSError:
        return "?"
    return words.replace(b"\0", b" ").strip().decode(errors="replace")


class Requests:
    def __init__(self, scheduler: Scheduler) -> None:
        self.scheduler = scheduler
        self.stopping = False

    def answer(self, sender: Process, request: object) -> Message:
        try:
            if not isinstance(request, dict):
                raise XschedError("a request must be a JSON object")
            op = _field(request, "op", str)
            if not hasattr(self, f"_do_{op}"):
                raise XschedError(f"the server is of another version, and cannot {op[:40]!r}")
            reply: Message = getattr(self, f"_do_{op}")(sender, request)
        except XschedError as error:
            return {"error": str(error)}
        return reply

    def _queue(self, request: Message) -> Queue:
        queue_id = _field(request, "queue", int)
        if queue_id not in self.scheduler.queues:
            raise XschedError(f"there is no queue {queue_id}: see `xsched list`")
        return self.scheduler.queues[queue_id]

    # From shims.

    def _do_hello(self, sender: Process, request: Message) -> Message:
        if request.get("protocol") != lib.XS_PROTOCOL:
            raise XschedError("the server is of another version: run `xsched server --stop`")
        environment = {k: str(v) for k, v in _field(request, "environment", dict).items()}
        sender.hints, complaints = hints_from(environment)
        sender.command = _command_line(sender.pid)
        return {"table": True} | ({"warning": "; ".join(complaints)} if complaints else {})

    def _do_add(self, sender: Process, request: Message) -> Message:
        queue = self.scheduler.add(
            sender,
            platform=_field(request, "platform", str)[:32],
            device=_field(request, "device", str)[:160],
            max_level=_field(request, "max_level", int),
            hints=check_hints(_field(request, "hints", dict)),
        )
        return {"id": queue.id, "slot": queue.index}

    def _do_remove(self, sender: Process, request: Message) -> Message:
        if queue := sender.queues.get(_field(request, "queue", int)):
            self.scheduler.remove([queue])
        return {}

    def _do_refresh(self, sender: Process, request: Message) -> Message:
        self.scheduler.review(sender.queues.values())
        return {}

    def _do_hint(self, sender: Process, request: Message) -> Message:
        queue = self._queue(request)
        queue.own_hints |= check_hints(_field(request, "hints", dict))
        self.scheduler.review([queue])
        return {}

    # From commands.

    def _do_list(self, sender: Process, request: Message) -> Message:
        now_ns = time.monotonic_ns()
        return {"queues": [queue.describe(now_ns) for queue in self.scheduler.queues.values()]}

    def _do_status(self, sender: Process, request: Message) -> Message:
        scheduler = self.scheduler
        return {
            "pid": os.getpid(),
            "policy": scheduler.policy.name,
            "queues": len(scheduler.queues),
        }

    def _do_stop(self, sender: Process, request: Message) -> Message:
        self.stopping = True
        return {}
