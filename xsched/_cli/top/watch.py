"""Looks at the server and at the other processes, and works out each one's share of a device."""

from collections import defaultdict
from typing import Any, NamedTuple

from xsched._base.errors import XschedError
from xsched._outsiders import Survey
from xsched._server.client import request
from xsched._server.listing import NO_LISTING, listing

Row = dict[str, Any]
"""As in `xsched list --all --json`, with `share`. A queue has `waiting` and `commands_per_s`."""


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
    def __init__(self) -> None:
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
        return [Device(key, _shared_out(rows[key])) for key in sorted(rows)]

    def _queues(self) -> list[Row]:
        before, now = self._before, self.server
        same_server = before.get("pid") == now.get("pid")
        earlier = {queue["id"]: queue for queue in before["queues"]}
        elapsed_us = max(now.get("now_us", 0) - before.get("now_us", 0), 1)

        def rate(queue: Row, total: str) -> float:
            # A new queue did all of its work in this interval, unless it is the server that is new.
            old = earlier.get(queue["id"], {total: 0}) if same_server else queue
            return float(max(queue[total] - old[total], 0) / elapsed_us)

        return [
            queue
            | {
                "share": rate(queue, "busy_us"),
                "waiting": min(rate(queue, "waited_us"), 1),
                "commands_per_s": rate(queue, "commands_completed") * 1e6,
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
    return sorted(rows, key=lambda row: (-round(row["share"] or 0, 2), row["id"] or 0, row["pid"]))
