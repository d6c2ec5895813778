"""Mixed tenants under random kills, stops, hints and server restarts."""

import contextlib
import os
import random
import re
import signal
import time
from pathlib import Path

import pytest

from tests.faults.tenants import PLATFORMS, crowd
from tests.opencl.support import ALL_MANNERS, GPULIKE, MANNERS
from tests.support import wait_until
from xsched import XschedError
from xsched._plugins import registry

SECONDS = float(os.environ.get("XSCHED_SOAK_SECONDS", "600"))
SEED = int(os.environ.get("XSCHED_SOAK_SEED") or random.randrange(10**6))
DRIVERS = [
    *[[]] * 4,
    ["env", "POCL_DEVICES=basic"],
    ["env", "XSCHED_OPENCL_SLICE=always"],
    *([GPULIKE, manners] for manners in [*MANNERS, ALL_MANNERS]),
    *([GPULIKE, f"{ALL_MANNERS},as-{name}"] for name in ("intel", "amd", "nvidia", "unknown")),
]
HINTS = {
    "priority": range(-2, 3),
    "utilization": range(10, 101),
    "timeslice_us": range(2000, 50_000),
    "deadline_us": range(50_000),
    "laxity_us": range(20_000),
    "k": range(1, 3),
}


class Soak:
    def __init__(self, server, start, seed):
        self.server, self.start, self.chance = server, start, random.Random(seed)
        # The veterans are never killed, so that their memory can be compared.
        self.veterans = [self.recruit(platform) for platform in PLATFORMS]
        self.others = [self.recruit(platform) for platform in PLATFORMS]

    def recruit(self, platform):
        under = self.chance.choice(DRIVERS) if platform == "opencl" else []
        tenant = self.start(platform, "--level", self.chance.randint(1, 3), under=under)
        tenant.tell("paced")
        return tenant

    def anyone(self):
        return self.chance.choice(self.veterans + self.others)

    def pause(self, most_s):
        time.sleep(self.chance.uniform(0, most_s))

    def steer(self, op, tenant, **fields):
        with contextlib.suppress(XschedError):  # it may not have found a new server yet
            self.server.request(op, pid=tenant.pid, **fields)

    def hint(self):
        name = self.chance.choice(list(HINTS))
        self.steer("hint", self.anyone(), hints={name: self.chance.choice(HINTS[name])})

    def change_level(self):
        self.steer("level", self.anyone(), level=self.chance.randint(1, 3))

    def change_policy(self):
        self.server.request("policy", name=self.chance.choice(list(registry.policies())))

    def suspend(self):
        tenant = self.anyone()
        self.steer("suspend", tenant, suspended=True)
        self.pause(0.1)
        self.steer("suspend", tenant, suspended=False)

    def stop_tenant(self):
        self.stop(self.anyone().process, 0.4)

    def stop_server(self):
        self.stop(self.server.process, 1)

    def stop(self, process, most_s):
        process.send_signal(signal.SIGSTOP)
        self.pause(most_s)
        process.send_signal(signal.SIGCONT)

    def restart_server(self):
        self.server.kill()
        self.pause(0.2)
        self.server.start()

    def remove_socket(self):
        self.server.socket.unlink()
        wait_until(self.server.socket.exists, "the socket to be made again")

    def replace_tenant(self):
        self.others.pop(self.chance.randrange(len(self.others))).kill()
        self.others.append(self.recruit(self.chance.choice(PLATFORMS)))

    def check_results(self):
        tenant = self.anyone()
        tenant.rest()
        act = self.chance.choice(["batch", "batch", "busy", "threads"])
        tenant.tell(act)
        if act == "busy":
            self.pause(0.2)
            tenant.rest()
        else:
            tenant.expect()
        tenant.tell("paced")

    def run(self, seconds, *more):
        events = [self.hint, self.hint, self.change_level, self.change_policy, self.suspend]
        events += [
            self.stop_tenant,
            self.replace_tenant,
            self.check_results,
            self.remove_socket,
            *more,
        ]
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            for event in self.chance.sample(events, len(events)):
                event()
                self.pause(min(seconds / 200, 0.6))

    def memory(self):
        """In bytes: the server's resident memory, and each veteran's heap."""
        status = Path(f"/proc/{self.server.process.pid}/status").read_text()
        sizes = [int(re.search(r"VmRSS:\s+(\d+)", status)[1]) * 1024]
        for tenant in self.veterans:
            tenant.rest()
            sizes.append(int(tenant.do("threads").ask("holdings").split()[2]))
            tenant.tell("paced")
        return sizes


def soak(server, seconds, seed):
    """Returns the sizes in memory half-way through, and at the end."""
    print(f"seed {seed}")
    with crowd() as start:
        world = Soak(server, start, seed)
        world.run(seconds * 0.4, world.stop_server, world.restart_server)
        # The last server lives on, so that its memory can be compared.
        world.run(seconds * 0.1, world.stop_server)
        before = world.memory()
        world.run(seconds * 0.5, world.stop_server)
        after = world.memory()
        print(f"bytes in the server and the veterans: {before}, then {after}")

        everyone = world.veterans + world.others
        pids = sorted(tenant.pid for tenant in everyone)
        wait_until(lambda: sorted(queue["pid"] for queue in server.queues()) == pids, "no ghost")
        for tenant in everyone:
            tenant.rest()
            tenant.finish()
        assert not server.request("status")["counts"].get("policy_failures")
    return before, after


@pytest.mark.long
def test_a_short_soak(server):
    """Too short to judge memory: the driver may still be compiling."""
    soak(server, seconds=6, seed=1)


@pytest.mark.soak
@pytest.mark.timeout(SECONDS + 300)
def test_a_long_soak(server):
    before, after = soak(server, SECONDS, SEED)
    assert after == pytest.approx(before, abs=2_000_000)
