"""The history of who used which device, in SQLite.

Use is added to sums of four lengths at once, from ten seconds to a day, and the longer sums are
kept for longer. So the file is bounded, and a question about a year reads only days.
"""

from __future__ import annotations

import contextlib
import math
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from xsched._base.errors import XschedError
from xsched._server.names import without_arguments

VERSION = 2
FILE_NAME = "history.sqlite"
DAY_S = 86400
STEPS_KEPT = {10: 720, 60: 2880, 3600: 960, DAY_S: 1100}
"""For each length of step in seconds, how many are kept."""
MAX_TENANTS_A_DAY = 1000
OTHERS = "(others)"
_MAX_QUEUES = 65536
_PATIENCE_S = 10
_TABLES = f"""
    CREATE TABLE IF NOT EXISTS tenants (
        id INTEGER PRIMARY KEY, user TEXT, command TEXT, device TEXT, job TEXT, last_day INTEGER,
        UNIQUE (user, command, device, job));
    CREATE INDEX IF NOT EXISTS tenants_by_day ON tenants (last_day);
    CREATE TABLE IF NOT EXISTS sums (
        step_s INTEGER, start_s INTEGER, tenant INTEGER,
        busy_us INTEGER, waited_us INTEGER, peak_memory_bytes INTEGER,
        PRIMARY KEY (step_s, start_s, tenant)) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS queues (
        key TEXT PRIMARY KEY, busy_us INTEGER, waited_us INTEGER, age_us INTEGER, seen_s INTEGER
        ) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS devices (
        key TEXT PRIMARY KEY, billed_until_us INTEGER) WITHOUT ROWID;
    PRAGMA user_version = {VERSION};
"""
_FROM_VERSION_1 = f"""
    ALTER TABLE tenants RENAME TO old_tenants;
    ALTER TABLE sums RENAME TO old_sums;
    DROP INDEX tenants_by_day;
    {_TABLES}
    INSERT INTO tenants (user, command, device, job, last_day)
        SELECT user, without_arguments(command), device, without_arguments(command), max(last_day)
        FROM old_tenants GROUP BY 1, 2, 3;
    CREATE TEMP TABLE heirs (old INTEGER PRIMARY KEY, new INTEGER);
    INSERT INTO heirs SELECT old.id, new.id FROM old_tenants old JOIN tenants new
        ON (new.user, new.command, new.device)
            = (old.user, without_arguments(old.command), old.device);
    INSERT INTO sums
        SELECT step_s, start_s, new, sum(busy_us), sum(waited_us), max(peak_memory_bytes)
        FROM old_sums JOIN heirs ON tenant = old GROUP BY 1, 2, 3;
    DROP TABLE old_tenants;
    DROP TABLE old_sums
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
    job: str
    """The name of the outermost job."""


class Stopwatches(NamedTuple):
    """A queue's totals. The file keeps the last, so that no server counts the same time again."""

    key: str
    busy_us: int
    waited_us: int
    age_us: int
    stopped_busy_us: int = 0
    stopped_waited_us: int = 0
    """What ran on each since the last reading, while the queue's process was stopped."""
    unchanged_at_us: int = 0
    """The queue's age when they were last seen as they were, if this server has seen them."""


class Reading(NamedTuple):
    time_s: float
    tenant: Tenant
    stopwatches: Stopwatches | None = None
    peak_memory_bytes: int = 0


class Usage(NamedTuple):
    names: tuple[str, ...]
    busy_us: int
    waited_us: int
    peak_memory_bytes: int


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[tuple[sqlite3.Connection, int]]:
    """Also gives its version, which is 0 while it is empty.

    It keeps SQLite's rollback journal: with a write-ahead log, readers would need to write.
    """
    try:
        database = sqlite3.connect(f"{path.as_uri()}?mode=rw", _PATIENCE_S, uri=True)
        with contextlib.closing(database), database:
            (version,) = database.execute("PRAGMA user_version").fetchone()
            if version > VERSION:
                cause = f"is of version {version}, and this xsched reads version {VERSION}"
                raise XschedError(f"the history in {path} {cause}: upgrade xsched")
            yield database, version
    except sqlite3.Error as error:
        is_damaged = type(error) is sqlite3.DatabaseError
        cure = ": move it away, to start another" if is_damaged else ""
        raise XschedError(f"cannot use the history in {path}: {error}{cure}") from None


def check(path: Path) -> None:
    """Reads the whole file, and raises if it is damaged."""
    with _opened(path) as (database, _):
        (verdict,) = database.execute("PRAGMA quick_check(1)").fetchone()
        if verdict != "ok":
            raise sqlite3.DatabaseError(verdict.rpartition("\n")[2])


class _Spent(NamedTuple):
    busy_us: int = 0
    waited_us: int = 0
    within_us: int = 0
    """They fell in so long a time before the reading."""


def record(path: Path, rounds: Iterable[Sequence[Reading]], prunes: bool = False) -> None:
    """Adds all of them or none, to a file that exists and may be empty.

    A round has a reading of each queue that has worked since the round before.
    """
    with _opened(path) as (database, version):
        if version == 0:
            database.executescript(f"BEGIN IMMEDIATE; {_TABLES} COMMIT")
        elif version == 1:
            _upgrade(database)
        database.execute("BEGIN IMMEDIATE")
        for readings in rounds:
            for reading, spent in zip(readings, _divide(database, readings), strict=True):
                time_s, figures = int(reading.time_s), (*spent[:2], reading.peak_memory_bytes)
                if any(figures):
                    number = _number(database, reading.tenant, time_s // DAY_S)
                    rows = [(step, time_s - time_s % step, number, *figures) for step in STEPS_KEPT]
                    database.executemany(_ADD, rows)
        if prunes:
            _prune(database)


def _upgrade(database: sqlite3.Connection) -> None:
    """From version 1, some of whose names hold arguments. Those that become one add up."""
    # Rebuilding the file first drops its free pages, and what is deleted after that is overwritten.
    database.executescript("PRAGMA secure_delete = ON; VACUUM")
    with database:
        database.execute("BEGIN IMMEDIATE")
        if database.execute("PRAGMA user_version").fetchone() != (1,):  # another server was quicker
            return
        database.create_function("without_arguments", 1, without_arguments)
        for statement in _FROM_VERSION_1.split(";"):
            database.execute(statement)


def _divide(database: sqlite3.Connection, readings: Sequence[Reading]) -> list[_Spent]:
    """Queues count the time that they have work in flight, even while the device serves another.

    Where they claim more than the clock gave their device, each gets its part of that.
    """
    spent = [
        _spent(database, each.stopwatches, int(each.time_s)) if each.stopwatches else _Spent()
        for each in readings
    ]
    places = defaultdict(list)
    for place, reading in enumerate(readings):
        if spent[place].busy_us:
            places[reading.tenant.device].append(place)
    for device, its in places.items():
        ends_us = {place: int(readings[place].time_s * 1e6) for place in its}
        start_us = min(ends_us[place] - spent[place].within_us for place in its)
        claimed_us = sum(spent[place].busy_us for place in its)
        billed_us = _bill(database, device, start_us, max(ends_us.values()), claimed_us)
        for place in its:
            part_us = spent[place].busy_us * billed_us // claimed_us
            spent[place] = spent[place]._replace(busy_us=part_us)
    return spent


def _bill(
    database: sqlite3.Connection, device: str, start_us: int, end_us: int, claimed_us: int
) -> int:
    """Returns how much of the claim the time has room for.

    The file knows how much of it is billed already, since programs that outlive a server bring
    their claims to the same time one by one.
    """
    query = "SELECT billed_until_us FROM devices WHERE key = ?"
    (until_us,) = database.execute(query, [device]).fetchone() or (0,)
    if until_us <= end_us:  # or else the clock was set back
        start_us = max(start_us, until_us)
    billed_us = min(claimed_us, end_us - start_us)
    database.execute("REPLACE INTO devices VALUES (?, ?)", [device, start_us + billed_us])
    return billed_us


def _spent(database: sqlite3.Connection, now: Stopwatches, time_s: int) -> _Spent:
    """Any client can overwrite a stopwatch, so none may gain more than the time that has passed."""
    query = "SELECT busy_us, waited_us, age_us FROM queues WHERE key = ?"
    busy_us, waited_us, age_us = database.execute(query, [now.key]).fetchone() or (0, 0, 0)
    passed_us = max(now.age_us - age_us, 0)
    busy = min(max(now.busy_us - busy_us, 0), passed_us)
    waited = min(max(now.waited_us - waited_us, 0), passed_us)
    totals = [now.key, busy_us + busy, waited_us + waited, age_us + passed_us, time_s]
    database.execute("REPLACE INTO queues VALUES (?, ?, ?, ?, ?)", totals)
    within_us = max(now.age_us - max(age_us, now.unchanged_at_us), busy)
    busy, waited = max(busy - now.stopped_busy_us, 0), max(waited - now.stopped_waited_us, 0)
    return _Spent(busy, waited, within_us)


def _number(database: sqlite3.Connection, tenant: Tenant, day: int) -> int:
    query = "SELECT id, last_day FROM tenants WHERE (user, command, device, job) = (?, ?, ?, ?)"
    number, last_day = database.execute(query, tenant).fetchone() or (None, -1)
    if number and last_day >= day:
        return int(number)
    others = tenant._replace(command=OTHERS, job=OTHERS)
    if tenant.device != OTHERS:
        query = "SELECT count(*) FROM tenants WHERE last_day = ?"
        (count,) = database.execute(query, [day]).fetchone()
        # A device's name is the program's word too, so in the end that has to go as well.
        if count >= MAX_TENANTS_A_DAY * 1.1:
            return _number(database, others._replace(device=OTHERS), day)
        if count >= MAX_TENANTS_A_DAY and tenant != others:
            return _number(database, others, day)
    row = database.execute("REPLACE INTO tenants VALUES (?, ?, ?, ?, ?, ?)", [number, *tenant, day])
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
    database.execute("DELETE FROM devices WHERE key NOT IN (SELECT device FROM tenants)")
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
    bounds = [bound for each in ranges for bound in each]
    with _opened(path) as (database, version):
        if version == 1:  # which only a server may upgrade
            with contextlib.closing(sqlite3.connect(":memory:")) as copy:
                database.backup(copy)
                _upgrade(copy)
                rows = copy.execute(query, bounds).fetchall()
        else:
            rows = database.execute(query, bounds).fetchall() if version else []
    return [Usage(row[:-3], *row[-3:]) for row in rows]
