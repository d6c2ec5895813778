"""The server's answers to the commands that only look."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping

from xsched._base.native import lib
from xsched._server.jobs.registry import describe_jobs
from xsched._server.members import Members
from xsched._server.messages import Reply
from xsched._server.queues import Process
from xsched._server.reasons import ranked_by
from xsched._server.rulebook import Rulebook
from xsched._server.scheduler import Scheduler

_Row = Mapping[str, object]


class Reports:
    def __init__(self, scheduler: Scheduler, members: Members, rulebook: Rulebook) -> None:
        self._scheduler, self._members, self._rulebook = scheduler, members, rulebook

    def listing(self, asker: Process) -> Reply:
        now_ns, scheduler = lib.xs_now_ns(), self._scheduler
        queues = []
        for queue in scheduler.queues.values():
            policy = scheduler.policy_of(queue.process)
            ranking = {"policy": policy.name, "ranked_by": ranked_by(queue, policy)}
            queues.append(queue.describe(now_ns) | ranking)
        memory = [
            process.identify()
            | describe_jobs(process.jobs)
            | {"platform": account.platform, "device": device}
            | process.describe_memory(device)
            for process in self._by_pid()
            for device, account in process.accounts.items()
        ]
        rows = {"queues": _as_seen(asker, queues), "memory": _as_seen(asker, memory)}
        return rows | {"now_us": now_ns // 1000}

    def names(self, asker: Process) -> Reply:
        present = (queue.identify() for queue in self._scheduler.queues.values())
        return {"queues": _as_seen(asker, [*map(json.loads, self._scheduler.departed), *present])}

    def rules(self, asker: Process) -> Reply:
        programs = _as_seen(asker, (process.describe_grant() for process in self._by_pid()))
        policy = self._scheduler.policy.name
        return self._rulebook.describe() | {"policy": policy, "programs": programs}

    def status(self) -> Reply:
        scheduler = self._scheduler
        return {
            "pid": os.getpid(),
            "protocol": lib.XS_PROTOCOL,
            "policy": scheduler.policy.name,
            "failure": scheduler.failure,
            "config_errors": self._rulebook.errors,
            "queues": len(scheduler.queues),
            "jobs": len(self._members.jobs),
            "counts": scheduler.counts,
            "fallbacks": scheduler.table.fallbacks(),
        }

    def _by_pid(self) -> list[Process]:
        return sorted(self._members, key=lambda process: process.pid)


def _as_seen(asker: Process, rows: Iterable[_Row]) -> list[_Row]:
    """Takes out other users' arguments, since we may see more of /proc than the asker does.

    A container that came by the containers' socket sees only its own rows.
    """
    seen: list[_Row] = []
    for row in rows:
        is_alongside = asker.confinement in (None, row["confinement"])
        if is_alongside or not asker.is_guest:
            is_own = asker.is_operator or (is_alongside and row["uid"] == asker.uid)
            shown = {name: value for name, value in row.items() if name != "confinement"}
            seen.append(shown if is_own else shown | {"command": row["name"]})
    return seen
