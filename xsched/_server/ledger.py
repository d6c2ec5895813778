"""Reads what programs have used. A thread writes it, so that the server waits for no disk."""

from __future__ import annotations

import logging
import math
import os
import queue
import threading
import time
from collections.abc import Iterable
from pathlib import Path

from xsched._base.errors import XschedError
from xsched._base.native import lib
from xsched._base.paths import make_state_folder
from xsched._base.terminal import printable
from xsched._server import history
from xsched._server.history import Reading, Stopwatches, Tenant
from xsched._server.queues import Process, Queue
from xsched._server.table import stopwatch_us

_WRITE_EVERY_NS = 4_000_000_000  # so that a kill loses under 10 s, even on a slow disk
_REPEAT_EVERY_NS = 60_000_000_000  # for what has not changed, so that an idle disk may rest
_PRUNE_EVERY_S = 3600
_MOST_UNWRITTEN = 200_000
_LAST_WRITE_PATIENCE_S = 4
_log = logging.getLogger("xsched")


class Ledger:
    """The members of the group may read the file. With no folder, it keeps nothing."""

    def __init__(self, folder: Path | None, group_id: int | None = None) -> None:
        self._path = folder and folder / history.FILE_NAME
        self.is_on = True
        self.handed_over = self.finished = 0
        """Numbers of batches. A finished one is in the file, unless there is an `error`."""
        self.error: str | None = None
        self._group_id = group_id
        self._readings: list[Reading] = []
        self._read_at_ns = self._repeated_at_ns = lib.xs_now_ns()
        self._batches: queue.SimpleQueue[list[Reading] | None] = queue.SimpleQueue()
        self._writer: threading.Thread | None = None

    def open(self) -> None:
        """Has a history that an earlier version wrote upgraded now, even if nothing is added."""
        if self._path and os.path.exists(self._path):
            self._hand_over()

    def read_if_due(self, members: Iterable[Process]) -> None:
        now_ns = lib.xs_now_ns()
        if now_ns - self._read_at_ns >= _WRITE_EVERY_NS:
            self.read(members, repeats=now_ns - self._repeated_at_ns >= _REPEAT_EVERY_NS)

    def read(self, members: Iterable[Process], repeats: bool = True) -> None:
        self._read_at_ns = lib.xs_now_ns()
        if repeats:
            self._repeated_at_ns = self._read_at_ns
        for process in members:
            self.read_process(process, repeats)
        if self._readings:
            self._hand_over()

    def read_process(self, process: Process, repeats: bool = False) -> None:
        for each in process.queues.values():
            self.read_queue(each, repeats)
        for device, account in process.accounts.items():
            # The job's peak is known only as it is at each reading.
            own_bytes = account.take_peak()
            peak_bytes = own_bytes and max(own_bytes, process.jobs[0].held_bytes(device))
            before, account.recorded_bytes = account.recorded_bytes, peak_bytes
            if account.recorded_bytes and (repeats or account.recorded_bytes != before):
                self._note(process, device, None, account.recorded_bytes)

    def read_queue(self, queue: Queue, repeats: bool = False) -> None:
        now_ns, report = lib.xs_now_ns(), queue.slot.report
        watches = (report.busy, report.waited)
        busy_us, waited_us = (stopwatch_us(watch, now_ns) for watch in watches)
        if (busy_us or waited_us) and (repeats or (busy_us, waited_us) != queue.recorded_us):
            lapsed_ns = max(queue.slot.ready_until_ns, queue.recorded_at_ns)
            stopped_us = max(now_ns - lapsed_ns, 0) // 1000 if queue.is_stopped(now_ns) else 0
            stopped = stopped_us * (watches[0] & 1), stopped_us * (watches[1] & 1)
            key, age_us = f"{queue.process.pid} {queue.born_ns}", (now_ns - queue.born_ns) // 1000
            looked_at_us = max(queue.looked_at_ns - queue.born_ns, 0) // 1000
            stopwatches = Stopwatches(key, busy_us, waited_us, age_us, *stopped, looked_at_us)
            self._note(queue.process, queue.device, stopwatches)
            queue.recorded_us, queue.recorded_at_ns = (busy_us, waited_us), now_ns
        queue.looked_at_ns = now_ns

    def describe(self) -> dict[str, object]:
        return {
            "path": self._path and str(self._path),
            "is_on": self.is_on,
            "handed_over": self.handed_over,
            "finished": self.finished,
            "failure": self.error,
        }

    def close(self) -> None:
        self.read(())
        if self._writer:
            self._batches.put(None)
            self._writer.join(_LAST_WRITE_PATIENCE_S)

    def _note(
        self, process: Process, device: str, watches: Stopwatches | None, peak: int = 0
    ) -> None:
        if self.is_on and self._path:
            tenant = Tenant(
                *map(_storable, (process.user, process.name, device, process.jobs[0].title))
            )
            self._readings.append(Reading(time.time(), tenant, watches, peak))

    def _hand_over(self) -> None:
        if not self._writer:
            self._writer = threading.Thread(
                target=self._write, args=[self._path], name="xsched-history", daemon=True
            )
            self._writer.start()
        if self._batches.qsize() * len(self._readings) < _MOST_UNWRITTEN:
            self._batches.put(self._readings)
            self.handed_over += 1
        self._readings = []

    def _write(self, path: Path) -> None:
        unwritten: list[list[Reading]] = []
        pruned_at = -math.inf
        while (batch := self._batches.get()) is not None:
            unwritten.append(batch)
            while sum(map(len, unwritten)) > _MOST_UNWRITTEN:
                del unwritten[: len(unwritten) // 2 + 1]
            try:
                self._make_file(path)
                prunes = time.monotonic() - pruned_at > _PRUNE_EVERY_S
                history.record(path, unwritten, prunes)
                unwritten, self.error = [], None
                pruned_at = time.monotonic() if prunes else pruned_at
            except (XschedError, OSError) as error:
                if str(error) != self.error:
                    _log.warning("the history is not being written: %s", printable(error))
                self.error = str(error)
            self.finished += 1

    def _make_file(self, path: Path) -> None:
        make_state_folder(path.parent)
        if not path.exists():
            path.touch(0o600)
        if self._group_id is not None:
            os.chown(path, -1, self._group_id)
            path.chmod(0o640)


def _storable(text: str) -> str:
    """SQLite takes no lone surrogate."""
    return text.encode(errors="backslashreplace").decode()
