"""The history of who used which device, in SQLite.

Use is added to sums of four lengths at once, from ten seconds to a day, and the longer sums are
kept for longer. So the file is bounded, and a question about a year reads only days.
"""

from __future__ import annotations

import contextlib
import math
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from xsched._base.errors import XschedError

VERSION = 1
FILE_NAME = "history.sqlite"
DAY_S = 86400
STEPS_KEPT = {10: 720, 60: 2880, 3600: 960, DAY_S: 1100}
"""For each length of step in seconds, how many are kept."""
MAX_TENANTS_A_DAY = 1000
OTHERS = "(others)"
_MAX_QUEUES = 65536
_PATIENCE_S = 10
_SCHEMA = f"""
    BEGIN IMMEDIATE;
    CREATE TABLE IF NOT EXISTS tenants (
        id INTEGER PRIMARY KEY, user TEXT, command TEXT, device TEXT, last_day INTEGER,
        UNIQUE (user, command, device));
    CREATE INDEX IF NOT EXISTS tenants_by_day ON tenants (last_day);
    CREATE TABLE IF NOT EXISTS sums (
        step_s INTEGER, start_s INTEGER, tenant INTEGER,
        busy_us INTEGER, waited_us INTEGER, peak_memory_bytes INTEGER,
        PRIMARY KEY (step_s, start_s, tenant)) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS queues (
        key TEXT PRIMARY KEY, busy_us INTEGER, waited_us INTEGER, age_us INTEGER, seen_s INTEGER
        ) WITHOUT ROWID;
    PRAGMA user_version = {VERSION};
    COMMIT;
"""
_ADD = """
    INSERT INTO sums VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (step_s, start_s, tenant) DO UPDATE SET
        busy_us = busy_us + excluded.busy_us,
        waited_us = waited_us + excluded.waited_us,
        peak_memory_bytes = max(peak_memory_bytes, excluded.peak_memory_bytes)
"""


class Tenant(NamedTuple):
    user: str
    command: str
    device: str


class Stopwatches(NamedTuple):
    """A queue's totals. The file keeps the last, so that no server counts the same time again."""

    key: str
    busy_us: int
    waited_us: int
    age_us: int
    stopped_busy_us: int = 0
    stopped_waited_us: int = 0
    """What ran on each since the last reading, while the queue's process was stopped."""


class Reading(NamedTuple):
    time_s: int
    tenant: Tenant
    stopwatches: Stopwatches | None = None
    peak_memory_bytes: int = 0


class Usage(NamedTuple):
    names: tuple[str, ...]
    busy_us: int
    waited_us: int
    peak_memory_bytes: int


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[tuple[sqlite3.Connection, bool]]:
    """Also says whether it is still empty.

    It keeps SQLite's rollback journal: with a write-ahead log, readers would need to write.
    """
    try:
        database = sqlite3.connect(f"{path.as_uri()}?mode=rw", _PATIENCE_S, uri=True)
        with contextlib.closing(database), database:
            (version,) = database.execute("PRAGMA user_version").fetchone()
            if version > VERSION:
                cause = f"is of version {version}, and this xsched reads version {VERSION}"
                raise XschedError(f"the history in {path} {cause}: upgrade xsched")
            yield database, not version
    except sqlite3.Error as error:
        is_damaged = type(error) is sqlite3.DatabaseError
        cure = ": move it away, to start another" if is_damaged else ""
        raise XschedError(f"cannot use the history in {path}: {error}{cure}") from None


def record(path: Path, readings: Iterable[Reading], prunes: bool = False) -> None:
    """Adds all of them or none, to a file that exists and may be empty."""
    with _opened(path) as (database, is_empty):
        if is_empty:
            database.executescript(_SCHEMA)
        database.execute("BEGIN IMMEDIATE")
        for time_s, tenant, stopwatches, peak in readings:
            spent = _spent(database, stopwatches, time_s) if stopwatches else (0, 0)
            if any(spent) or peak:
                number = _number(database, tenant, time_s // DAY_S)
                rows = [(step, time_s - time_s % step, number, *spent, peak) for step in STEPS_KEPT]
                database.executemany(_ADD, rows)
        if prunes:
            _prune(database)


def _spent(database: sqlite3.Connection, now: Stopwatches, time_s: int) -> tuple[int, int]:
    """Any client can overwrite a stopwatch, so none may gain more than the time that has passed."""
    query = "SELECT busy_us, waited_us, age_us FROM queues WHERE key = ?"
    busy_us, waited_us, age_us = database.execute(query, [now.key]).fetchone() or (0, 0, 0)
    passed_us = max(now.age_us - age_us, 0)
    busy = min(max(now.busy_us - busy_us, 0), passed_us)
    waited = min(max(now.waited_us - waited_us, 0), passed_us)
    totals = [now.key, busy_us + busy, waited_us + waited, age_us + passed_us, time_s]
    database.execute("REPLACE INTO queues VALUES (?, ?, ?, ?, ?)", totals)
    return max(busy - now.stopped_busy_us, 0), max(waited - now.stopped_waited_us, 0)


def _number(database: sqlite3.Connection, tenant: Tenant, day: int) -> int:
    query = "SELECT id, last_day FROM tenants WHERE user = ? AND command = ? AND device = ?"
    number, last_day = database.execute(query, tenant).fetchone() or (None, -1)
    if number and last_day >= day:
        return int(number)
    others = tenant._replace(command=OTHERS)
    if tenant.device != OTHERS:
        query = "SELECT count(*) FROM tenants WHERE last_day = ?"
        (count,) = database.execute(query, [day]).fetchone()
        # A device's name is the program's word too, so in the end that has to go as well.
        if count >= MAX_TENANTS_A_DAY * 1.1:
            return _number(database, others._replace(device=OTHERS), day)
        if count >= MAX_TENANTS_A_DAY and tenant != others:
            return _number(database, others, day)
    row = database.execute("REPLACE INTO tenants VALUES (?, ?, ?, ?, ?)", [number, *tenant, day])
    return int(row.lastrowid or 0)


def _prune(database: sqlite3.Connection) -> None:
    """By count and not by age, so that a clock that is set wrong erases nothing."""
    oldest = "SELECT DISTINCT start_s FROM sums WHERE step_s = :step ORDER BY 1 DESC LIMIT :kept, 1"
    database.executemany(
        f"DELETE FROM sums WHERE step_s = :step AND start_s < ({oldest})",
        [{"step": step, "kept": kept} for step, kept in STEPS_KEPT.items()],
    )
    first_day = f"SELECT min(start_s) / {DAY_S} FROM sums WHERE step_s = {DAY_S}"
    database.execute(f"DELETE FROM tenants WHERE last_day < ({first_day})")
    stale = f"SELECT key FROM queues ORDER BY seen_s DESC LIMIT {_MAX_QUEUES}, -1"
    database.execute(f"DELETE FROM queues WHERE key IN ({stale})")


def round_down(since_s: float, now_s: float) -> int:
    """To the start of the shortest step that is still kept for that time."""
    kept = (step for step, count in STEPS_KEPT.items() if now_s - since_s <= step * count)
    step = next(kept, DAY_S)
    return int(since_s // step * step)


def _ranges(start_s: int) -> Iterator[tuple[int, int, float]]:
    """Steps that cover all time from `start_s` once, each as long as it can be."""
    steps = list(STEPS_KEPT)
    for step, longer in zip(steps, [*steps[1:], 0], strict=True):
        end_s = -(-start_s // longer) * longer if longer else math.inf
        yield step, start_s, end_s
        start_s = int(end_s) if longer else start_s


def summarize(path: Path, start_s: int, by: Sequence[str]) -> list[Usage]:
    """The busiest first. `start_s` is from `round_down`, and `by` has fields of Tenant."""
    ranges = list(_ranges(start_s))
    one_range = "SELECT * FROM sums WHERE step_s = ? AND start_s >= ? AND start_s < ?"
    totals = "sum(busy_us) busy_us, sum(waited_us) waited_us, max(peak_memory_bytes)"
    names = ", ".join(by)
    query = f"""
        SELECT {names}, {totals} FROM (
            SELECT tenant, {totals} peak_memory_bytes
            FROM ({" UNION ALL ".join([one_range] * len(ranges))}) GROUP BY tenant
        ) JOIN tenants ON tenant = id GROUP BY {names} ORDER BY busy_us DESC, {names}
    """
    with _opened(path) as (database, is_empty):
        bounds = [bound for each in ranges for bound in each]
        rows = [] if is_empty else database.execute(query, bounds).fetchall()
    return [Usage(row[:-3], *row[-3:]) for row in rows]
