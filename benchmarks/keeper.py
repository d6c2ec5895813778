"""What rules and history cost, and how well the history agrees with the clock."""

import itertools
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.support import own_server, verdict
from tests.faults.tenants import Tenant, crowd
from tests.faults.wire import Wire
from tests.shared_machine.test_config import SHAPES
from tests.support import XSCHED, run, wait_until
from xsched._server import history
from xsched._server.history import DAY_S, Reading, Stopwatches
from xsched._server.rulebook import Rulebook

RULES, ROUNDS, KILLS = 1000, 101, 5
# Every pattern is a glob, and no two rules share one.
RULE = """[[rule]]
command = "*-{0}.py"
user = "*-{0}"
group = "*-{0}"
cgroup = "*/job-{0}.scope"
priority = -1
"""


def seconds(action):
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def busy_us():
    return sum(row["busy_us"] for row in json.loads(run(XSCHED, "usage", "--json").stdout))


def thousand_rules(folder):
    """Rules are matched when `xsched run` checks its flags, and when the program joins."""

    def start(socket):
        variables = os.environ | {"XSCHED_SOCKET": str(socket)}
        subprocess.run([XSCHED, "run", "--priority", "1", "--", "true"], env=variables, check=True)
        with Wire(socket) as wire:
            wire.hello()
            wire.add()

    (folder / "rules.toml").write_text("version = 1\n" + "".join(map(RULE.format, range(RULES))))
    with own_server() as plain, own_server() as ruled:
        ruled.kill()
        os.environ["XSCHED_CONFIG"] = str(folder / "rules.toml")
        ruled.start()
        assert len(ruled.request("rules")["rules"]) == RULES
        rounds = [
            [seconds(lambda s=server: start(s.socket)) for server in (plain, ruled)]
            for _ in range(ROUNDS)
        ]
    added_ms = 1000 * median(with_rules - without for without, with_rules in rounds)
    return verdict(f"{RULES} rules add to a start: {added_ms:.1f} ms", "5 ms", added_ms < 5)


def largest_files(folder):
    times = {}
    for shape, (make, _) in SHAPES.items():
        (path := folder / "shape.toml").write_text(make())
        times[shape] = seconds(lambda p=path: Rulebook([p]))
    shape = max(times, key=times.get)
    figure = f"the slowest of {len(times)} shapes of a config.toml of up to 1 MiB ({shape})"
    return verdict(f"{figure}: {times[shape]:.2f} s", "1 s", times[shape] < 1)


def fill_a_year(path):
    """As many names each day as a history keeps apart, of which 50 are at work at any time."""
    chance, now_s = random.Random(1), int(time.time())
    tenants = [
        history.Tenant(f"user{n % 50}", f"job{n}.py", f"gpu{n % 8}", f"job{n}.py")
        for n in range(5000)
    ]
    path.touch()
    for day in range(365, -1, -1):
        today = chance.sample(tenants, history.MAX_TENANTS_A_DAY)
        start_s = (now_s // DAY_S - day) * DAY_S
        steps = 1440 if day < 3 else 24 if day < 41 else 1
        times = [when for when in range(start_s, start_s + DAY_S, DAY_S // steps) if when < now_s]
        count = max(len(today), 50 * len(times))
        readings = [
            Reading(
                times[n * len(times) // count],
                today[n % len(today)],
                Stopwatches(f"{day} {n}", 10**6, 10**5, 10**7),
                1 << 30,
            )
            for n in range(count)
        ]
        rounds = [list(its) for _, its in itertools.groupby(readings, lambda each: each.time_s)]
        history.record(path, rounds, prunes=day % 30 == 0)


def year_of_history():
    with own_server():
        path = Path(os.environ["XSCHED_STATE_DIR"], history.FILE_NAME)
        fill_a_year(path)
        print(f"a year of history, with 1000 names a day: {path.stat().st_size / 1e6:.0f} MB")
        for options in ("--since 1y", "--since 1y --by user --csv", "--since 1h"):
            taken = median(
                seconds(lambda o=options: run(XSCHED, "usage", *o.split())) for _ in "123"
            )
            yield verdict(f"`xsched usage {options}` on it: {taken:.2f} s", "1 s", taken < 1)


def agreement():
    """Two programs keep the device busy between them, so their usage should add up to the clock."""
    with own_server() as server, crowd() as start:
        clock_us = 0
        for _ in range(3):
            pair = [start("opencl", "--utilization", share) for share in (70, 30)]
            began = time.perf_counter()
            for tenant in pair:
                tenant.tell("busy")
            time.sleep(1.5)
            server.kill()
            server.start()
            time.sleep(1.5)
            for tenant in pair:
                tenant.rest()
            clock_us += (time.perf_counter() - began) * 1e6
            pair[0].finish()
            pair[1].kill()
        ratio = busy_us() / clock_us
    figure = "usage over the clock, for three busy pairs of programs and three kills of the server"
    return verdict(f"{figure}: {ratio:.3f}", "0.95 to 1.02", 0.95 <= ratio <= 1.02)


def loss_in_a_kill():
    """The program dies with the server, so that no later one can make up for the loss."""
    chance, losses_s = random.Random(1), []
    with own_server() as server:
        for _ in range(KILLS):
            before_us = busy_us()
            tenant = Tenant.scheduled("opencl").expect("ready")
            tenant.tell("busy")
            wait_until(lambda t=tenant: server.queue_of(t)["busy_us"])
            time.sleep(chance.uniform(3, 12))
            counted_us = server.queue_of(tenant)["busy_us"]
            server.kill()
            tenant.kill()
            recorded_us = busy_us() - before_us
            assert recorded_us >= 0, "an older record was lost"
            losses_s.append((counted_us - recorded_us) / 1e6)
            server.start()
    figure = f"the most that one of {KILLS} kills at random moments lost: {max(losses_s):.1f} s"
    return verdict(figure, "10 s", max(losses_s) <= 10)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        met = [*year_of_history(), agreement(), loss_in_a_kill(), thousand_rules(Path(scratch))]
        met.append(largest_files(Path(scratch)))
    sys.exit(not all(met))
