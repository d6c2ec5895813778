"""Record who ran what, who waited and why, as a timeline that Perfetto opens.

Ctrl-C ends the recording early, and keeps it. Queues record nothing while no trace is running.

example:
  xsched trace --seconds 2 --out trace.json
"""

import argparse
import json
import os
import signal
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import safer

from xsched._base.errors import XschedError
from xsched._base.native import lib
from xsched._base.terminal import printable, warn
from xsched._cli.commands._options import seconds
from xsched._server.client import request
from xsched._server.trace import Event, EventReader

MAX_EVENTS = 1_000_000  # about 100 MB of JSON, which Perfetto still opens quickly
_LOOK_EVERY_S, _NAME_EVERY_S = 0.02, 0.5
_FORMAT_VERSION = 1
_NAMES = {
    lib.XS_RUNNING: "running",
    lib.XS_ABOUT_TO_RUN: "waiting to launch",
    lib.XS_HELD_BY_POLICY: "held by the policy",
    lib.XS_HELD_BY_OPERATOR: "suspended",
    lib.XS_HELD_BY_ITSELF: "suspended by its program",
    lib.XS_SWAPPING_OUT: "swapping out",
    lib.XS_SWAPPED_OUT: "swapped out",
    lib.XS_SWAPPING_IN: "swapping in",
}
_FIRST_STATES = {
    "running": lib.XS_RUNNING,
    "waiting": lib.XS_ABOUT_TO_RUN,
    "suspended": lib.XS_HELD_BY_OPERATOR,
    "idle": lib.XS_IDLE,
    "swapped": lib.XS_SWAPPED_OUT,
    "swapping": lib.XS_SWAPPED_OUT,
}


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--seconds", type=seconds, default=5, metavar="N", help="how long to record; default 5")
    add("--out", type=Path, required=True, metavar="FILE", help="where to write the JSON")


def run(options: argparse.Namespace) -> int:
    out: Path = options.out
    if out.is_dir() or not (os.access(out.parent, os.W_OK) or os.access(out, os.W_OK)):
        raise XschedError(f"cannot write {out}: name a file, in a folder that you may write to")
    recording = _Recording()
    recording.record(options.seconds)
    if out.exists() and not out.is_file():  # such as /dev/stdout, which must not be replaced
        with out.open("w") as file:
            file.writelines(recording.text())
        return 0
    with safer.open(out, "w", temp_file=f"{out.resolve()}.{os.getpid()}") as file:
        file.writelines(recording.text())
    print(f"{len(recording.events)} events of {len(recording.seen)} queues: {printable(out)}")
    return 0


class _Recording:
    def __init__(self) -> None:
        self._policy = request("status")["policy"]
        self._reader = EventReader()
        self._began_ns = self._ended_ns = lib.xs_now_ns()
        self._queues = {queue["id"]: queue for queue in request("list")["queues"]}
        self._is_interrupted = False
        self.events = [
            Event(self._began_ns, number, _FIRST_STATES[queue["state"]], 0)
            for number, queue in self._queues.items()
        ]

    @property
    def seen(self) -> set[int]:
        return {event.queue for event in self.events}

    def record(self, duration_s: float) -> None:
        for ending in (signal.SIGINT, signal.SIGTERM):
            signal.signal(ending, self._interrupt)
        deadline = named_at = time.monotonic()
        deadline += duration_s
        is_over = False
        while not is_over:
            time.sleep(max(min(_LOOK_EVERY_S, deadline - time.monotonic()), 0))
            self._ended_ns = lib.xs_now_ns()
            self.events += self._reader.read()
            is_over = time.monotonic() >= deadline or self._is_interrupted
            if len(self.events) > MAX_EVENTS:
                warn(f"the trace ends early, at its limit of {MAX_EVENTS} events")
                is_over = True
            if is_over or time.monotonic() > named_at + _NAME_EVERY_S:
                named_at = time.monotonic()
                is_over |= not self._learn_names()
        if self._reader.lost:
            warn(f"{self._reader.lost} events came too fast, and are missing")

    def _interrupt(self, *_: object) -> None:
        self._is_interrupted = True

    def _learn_names(self) -> bool:
        try:
            self._queues |= {queue["id"]: queue for queue in self._reader.names()}
        except XschedError:
            warn("the trace ends early, since the server has gone")
            return False
        return True

    def text(self) -> Iterator[str]:
        about = {"xsched_trace_version": _FORMAT_VERSION, "policy": self._policy}
        yield f'{{"otherData": {json.dumps(about)}, "traceEvents": ['
        for position, entry in enumerate(self._entries()):
            yield f"{',' if position else ''}\n{json.dumps(entry)}"
        yield "\n]}\n"

    def _label(self, number: int) -> str:
        if not (queue := self._queues.get(number)):
            return f"queue {number}"
        arguments = queue["command"].partition(f"{queue['name']} ")[2]
        program = f"{queue['name']} {arguments[:40]}".rstrip() + f" ({queue['user']})"
        return printable(f"queue {number}, pid {queue['pid']}: {program}")

    def _entries(self) -> Iterator[dict[str, Any]]:
        """A device is drawn as a process, and a queue as one of its threads."""
        devices: dict[str, int] = {}
        tracks = {}
        for number in sorted(self.seen):
            device = printable(self._queues.get(number, {}).get("device", "unknown device"))
            # Kept apart from the queues' ids, which Perfetto would take for main threads.
            tracks[number] = {
                "pid": devices.setdefault(device, 10**9 + len(devices)),
                "tid": number,
            }
            names = {"name": self._label(number)}
            yield {"ph": "M", "name": "thread_name", **tracks[number], "args": names}
        for device, pid in devices.items():
            yield {"ph": "M", "name": "process_name", "pid": pid, "args": {"name": device}}
        for event, end_ns in self._spans(lambda event: (event.state, event.behind)):
            name = _NAMES.get(event.state) or f"waiting for {self._label(event.behind)}"
            yield from self._slice(event, end_ns, {"name": name, **tracks[event.queue]})
        # These lie within the spans of running, and so are drawn under them.
        for event, end_ns in self._spans(lambda event: (event.state, event.kernel)):
            if event.kernel:
                entry = {"name": printable(event.kernel), "cat": "kernel", **tracks[event.queue]}
                yield from self._slice(event, end_ns, entry)

    def _slice(self, event: Event, end_ns: int, entry: dict[str, Any]) -> Iterator[dict[str, Any]]:
        start_ns = max(event.time_ns, self._began_ns)
        times = {"ts": (start_ns - self._began_ns) / 1000, "dur": (end_ns - start_ns) / 1000}
        if end_ns > start_ns:
            yield {"ph": "X", **entry, **times}

    def _spans(self, sameness: Callable[[Event], object]) -> Iterator[tuple[Event, int]]:
        """Each state but idleness, and when it ended."""
        open_spans: dict[int, Event] = {}
        for event in self.events:
            last = open_spans.get(event.queue)
            if last and sameness(last) == sameness(event):
                continue
            if last and last.state != lib.XS_IDLE:
                yield last, event.time_ns
            open_spans[event.queue] = event
        yield from ((e, self._ended_ns) for e in open_spans.values() if e.state != lib.XS_IDLE)
