"""Looks at the server and at the other processes, and works out each one's share of a device."""

from collections import defaultdict
from typing import Any, NamedTuple

from xsched._base.errors import XschedError
from xsched._outsiders import Survey
from xsched._server.client import request
from xsched._server.listing import NO_LISTING, listing

Row = dict[str, Any]
"""As in `xsched list --all --json`, with `share`.

A queue also has `waiting`, `swapping` and `commands_per_s`.
"""
_SUMMED = ("share", "commands_per_s", "preemptions")
_STATES = ["running", "swapping", "waiting", "suspended", "swapped", "idle"]


class Device(NamedTuple):
    key: str
    rows: list[Row]
    """The busiest first."""


def _ask_server() -> dict[str, Any]:
    try:
        return request("status") | listing()
    except XschedError as error:
        return {"trouble": str(error), **NO_LISTING}


class Watch:
    """With `by_job`, the queues that a job has on one device make one row."""

    def __init__(self, by_job: bool = False) -> None:
        self.by_job = by_job
        self.survey = Survey()
        self._before = self.server = _ask_server()
        self._outsiders = self.survey.look(self.server)

    def advance(self) -> None:
        """Ends an interval."""
        self._before, self.server = self.server, _ask_server()
        self._outsiders = self.survey.look(self.server)

    def refresh(self) -> None:
        """Learns what a key did, and makes no interval too short to measure."""
        self.server = _ask_server()

    def devices(self) -> list[Device]:
        rows = defaultdict(list)
        for queue in self._queues():
            rows[queue["device"]].append(queue)
        for process in self._outsiders:
            percent = process["busy_percent"]
            rows[process["device"]].append(process | {"share": percent and percent / 100})
        devices = [Device(key, _shared_out(rows[key])) for key in sorted(rows)]
        return [Device(key, _folded(its)) for key, its in devices] if self.by_job else devices

    def _queues(self) -> list[Row]:
        before, now = self._before, self.server
        same_server = before.get("pid") == now.get("pid")
        earlier = {queue["id"]: queue for queue in before["queues"]}
        elapsed_us = max(now.get("now_us", 0) - before.get("now_us", 0), 1)

        def rate(queue: Row, total: str) -> float:
            # A new queue did all of its work in this interval, unless it is the server that is new.
            old = earlier.get(queue["id"], {total: 0}) if same_server else queue
            return float(max(queue.get(total, 0) - old.get(total, 0), 0) / elapsed_us)

        return [
            queue
            | {
                "share": rate(queue, "busy_us"),
                "waiting": min(rate(queue, "waited_us"), 1),
                "commands_per_s": rate(queue, "commands_completed") * 1e6,
                "swapping": min(rate(queue, "swapping_out_us") + rate(queue, "swapping_in_us"), 1),
            }
            for queue in now["queues"]
        ]


def _shared_out(rows: list[Row]) -> list[Row]:
    """A queue counts the time that it has work in flight, even while the device serves another.
    So the queues divide between them what the system has not given to unscheduled processes."""
    left = 1.0
    for scheduled in (False, True):
        group = [row for row in rows if row["scheduled"] == scheduled and row["share"]]
        total = sum(row["share"] for row in group)
        for row in group:
            row["share"] *= min(left / total, 1)
        left = max(left - total, 0)
    return _busiest_first(rows)


def _busiest_first(rows: list[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: (-round(row["share"] or 0, 2), row["id"] or 0, row["pid"]))


def _folded(rows: list[Row]) -> list[Row]:
    """A job's row is that of its oldest queue, with the figures of them all."""
    jobs = defaultdict(list)
    for row in rows:
        if row["scheduled"]:
            jobs[row["job_id"]].append(row)
    folded = [row for row in rows if not row["scheduled"]]
    for queues in jobs.values():
        sums = {key: sum(queue[key] for queue in queues) for key in _SUMMED}
        # A job waits only while none of its queues runs.
        waiting = min(max(queue["waiting"] for queue in queues), max(1 - sums["share"], 0))
        state = min((queue["state"] for queue in queues), key=_STATES.index)
        oldest = min(queues, key=lambda queue: queue["id"])
        folded.append(oldest | sums | {"waiting": waiting, "state": state})
    return _busiest_first(folded)
