"""The history's sums, and `xsched usage` over real programs and servers."""

import contextlib
import csv
import json
import os
import random
import signal
import sqlite3
import time
from pathlib import Path

import pytest

from tests.faults.tenants import hog
from tests.faults.wire import Wire
from tests.support import wait_until
from xsched._server import history
from xsched._server.history import DAY_S, Reading, Stopwatches, Tenant

NOW_S = 1_800_000_123
TENANT = Tenant("member", "train.py", "gpu", "job.sh")


@pytest.fixture
def path(machine):
    path = Path(os.environ["XSCHED_STATE_DIR"], history.FILE_NAME)
    path.parent.mkdir()
    path.touch()
    return path


@pytest.fixture
def usage(cli):
    return lambda *options: json.loads(cli("usage", "--json", *options).out)


def busy(time_s, busy_us, tenant=TENANT):
    return Reading(int(time_s), tenant, Stopwatches(f"{time_s} {tenant}", busy_us, 0, busy_us))


def record(path, readings, prunes=False):
    """Each in a round of its own, for which the device has had all the time that it claims."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(history, "_bill", lambda *arguments: arguments[-1])
        history.record(path, [[each] for each in readings], prunes)


def total_us(path, start_s=0):
    return sum(row.busy_us for row in history.summarize(path, start_s, ["user"]))


def query(path, statement):
    with contextlib.closing(sqlite3.connect(path)) as database:
        return database.execute(statement).fetchall()


def test_any_start_gets_exactly_what_came_after_it(path):
    chance = random.Random(1)
    spent = {NOW_S - int(10 ** chance.uniform(0, 7.9)): chance.randrange(10**6) for _ in range(900)}
    record(path, [busy(*each) for each in sorted(spent.items())], prunes=True)
    for ago_s, step_s in {
        60: 10,
        3600: 10,
        DAY_S: 60,
        30 * DAY_S: 3600,
        365 * DAY_S: DAY_S,
    }.items():
        start_s = history.round_down(NOW_S - ago_s, NOW_S)
        assert 0 <= NOW_S - ago_s - start_s < step_s
        assert total_us(path, start_s) == sum(us for when, us in spent.items() if when >= start_s)


def test_the_file_is_bounded_and_a_wrong_clock_erases_nothing(path):
    days = history.STEPS_KEPT[DAY_S] + 50
    readings = [
        busy(NOW_S + day * DAY_S, 1, Tenant("member", str(day), "", "")) for day in range(days)
    ]
    record(path, readings, prunes=True)
    kept = dict(query(path, "SELECT step_s, count(*) FROM sums GROUP BY 1"))
    assert kept == {step: min(count + 1, days) for step, count in history.STEPS_KEPT.items()}
    assert query(path, "SELECT count(*) FROM tenants") == [(kept[DAY_S],)]
    record(path, [busy(NOW_S * 9, 1)], prunes=True)
    assert total_us(path) == kept[DAY_S]


def test_a_flood_of_names_keeps_its_users_total(path):
    names = [
        Tenant("member", f"test-{number}", f"d{number // 1200 * number}", "job")
        for number in range(2000)
    ]
    record(path, [busy(NOW_S, 1, tenant) for tenant in names])
    rows = history.summarize(path, 0, Tenant._fields)
    assert len(rows) <= history.MAX_TENANTS_A_DAY * 1.1 + 2
    assert (rows[0].names, total_us(path)) == (("member", *["(others)"] * 3), 2000)


def test_a_scribbled_stopwatch_gains_no_more_than_the_time_that_passed(path):
    watches = [(500, 1000), (2**55, 2000), (0, 3000), (2500, 4000)]
    readings = [Reading(NOW_S, TENANT, Stopwatches("key", us, 0, age)) for us, age in watches]
    record(path, readings[:2])
    assert total_us(path) == 1500
    record(path, readings[2:])
    assert total_us(path) == 2500


def test_time_is_divided_only_where_the_clock_has_no_room_for_it(path):
    def claim(name, at_s, age_s, busy_s, device="gpu"):
        watches = Stopwatches(name, busy_s * 10**6, 0, age_s * 10**6)
        return Reading(NOW_S + at_s, Tenant("member", name, device, name), watches)

    def billed_s():
        return {row.names[0]: row.busy_us / 1e6 for row in history.summarize(path, 0, ["job"])}

    history.record(path, [[claim("a", 4, 4, 4), claim("b", 4, 4, 1), claim("c", 4, 4, 4, "other")]])
    assert billed_s() == {"a": 3.2, "b": 0.8, "c": 4}
    history.record(path, [[claim("a", 8, 8, 5), claim("b", 8, 8, 3)]])
    assert billed_s() == {"a": 4.2, "b": 2.8, "c": 4}
    # They outlived a server, and come to the next one by one.
    history.record(path, [[claim("a", 18, 18, 11)], [claim("b", 18, 18, 13)]])
    assert billed_s() == {"a": 10.2, "b": 6.8, "c": 4}


def test_usage_is_grouped_and_its_names_stay_text(path, usage, cli):
    hostile = TENANT._replace(command='=cmd|"x",;=1\x1b[31m\n')
    now_s = time.time()
    peaks = [Reading(int(now_s), TENANT, None, size << 20) for size in (3, 2)]
    record(path, [busy(now_s - 7200, 5), busy(now_s, 20), busy(now_s, 300, hostile), *peaks])
    assert usage("--by", "user", "--since", "1h") == [
        {"user": "member", "busy_us": 320, "waited_us": 0, "peak_memory_bytes": 3 << 20}
    ]
    assert [(row["command"], row["busy_us"]) for row in usage()] == [
        (hostile.command, 300),
        ("train.py", 25),
    ]
    assert list(csv.reader(cli("usage", "--csv", "--by", "command,device").out.splitlines())) == [
        ["command", "device", "busy_us", "waited_us", "peak_memory_bytes"],
        ['\'=cmd|"x",\\x3b=1\\x1b[31m\\n', "gpu", "300", "0", "0"],
        ["train.py", "gpu", "25", "0", str(3 << 20)],
    ]
    _, first, second = cli("usage").out.splitlines()
    assert "\\x1b[31m" in first and second.endswith("3MiB")


@pytest.mark.long
@pytest.mark.parametrize("cause", ["is of version 3", "move it away"])
def test_a_file_that_cannot_be_read_is_named_and_left_alone(server, start, path, cli, cause):
    if "version" in cause:
        query(path, "PRAGMA user_version = 3")
    else:
        path.write_text("some notes\n" * 100)
    before = path.read_bytes()
    start("opencl").do("batch").finish()
    assert cause in cli("usage", status=1).err
    assert path.read_bytes() == before
    path.unlink()
    start("opencl").do("batch")
    assert "opencl-tenant" in cli("usage").out


def test_usage_is_what_the_queues_counted_across_ends_kills_and_restarts(server, start, usage):
    def counted(tenant):
        return server.queue_of(tenant, state="idle", commands_completed=done[tenant])["busy_us"]

    ended, killed, survivor = tenants = [start("opencl").do("batch") for _ in range(3)]
    done = {each: server.queue_of(each, state="idle")["commands_completed"] for each in tenants}
    gone_us = counted(ended) + counted(killed)
    ended.finish()
    killed.kill()
    wait_until(lambda: len(server.queues()) == 1)
    assert usage()[0]["busy_us"] == pytest.approx(gone_us + counted(survivor), rel=0.02)
    server.kill()
    assert usage()[0]["busy_us"] > gone_us
    server.start()
    counted(survivor)
    busy_us = server.queue_of(survivor.do("batch"), state="idle")["busy_us"]
    (row,) = usage()
    assert row["busy_us"] == pytest.approx(gone_us + busy_us, rel=0.02)
    assert (row["command"], row["device"]) == ("opencl-tenant", server.queues()[0]["device"])


@pytest.mark.long
def test_use_is_written_unasked_and_a_stopped_program_is_not_charged(server, start, path, usage):
    tenant = start("systolic").do("batch")
    wait_until(lambda: total_us(path), "the server to write")
    hog(server, tenant).process.send_signal(signal.SIGSTOP)
    server.queue_of(tenant, state="idle")
    charged_us = usage()[0]["busy_us"]
    shown_us = server.queue_of(tenant)["busy_us"]
    wait_until(lambda: server.queue_of(tenant)["busy_us"] > shown_us + 200_000)
    assert usage()[0]["busy_us"] == pytest.approx(charged_us, abs=100)


def test_a_peak_between_two_readings_is_kept_unless_history_is_off(server, usage, configure):
    def allocate_briefly(device):
        with Wire(server.socket) as wire:
            wire.hello()
            account = wire.table.accounts[wire.ask("account", platform="", device=device)["slot"]]
            account.bytes, account.peak_bytes = 10, 5000
            assert [row["memory_bytes"] for row in server.request("list")["memory"]] == [10]
        wait_until(lambda: not server.request("list")["memory"])

    allocate_briefly("\udc80")
    configure("history = false")
    allocate_briefly("unrecorded")
    assert [(row["device"], row["peak_memory_bytes"]) for row in usage()] == [("\\udc80", 5000)]
