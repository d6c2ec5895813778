"""Shares, caps, how soon a change takes effect, and what the server costs.

usage: python -m benchmarks.policies [shares] [cap] [changes] [crowd]
Exits with 1 if a target is missed. `shares` takes five minutes, and the rest under two.
"""

import os
import re
import sys
import tempfile
import time
from pathlib import Path
from statistics import mean, median

from benchmarks.support import CLTASK, cpu_seconds, own_server, verdict, yardstick
from benchmarks.yardstick import contend
from tests.faults.tenants import crowd as tenants
from tests.faults.tenants import hog, hold
from tests.support import XSCHED, run, wait_until, xsched

SHARE_WRAP = f"{XSCHED} run --utilization {{share}} --"


def shares():
    for policy in ("default", "PUP"):
        for workload in ("short", "long"):
            with own_server(policy):
                figures = yardstick("share", workload, "--wrap", SHARE_WRAP)
            part, total = figures["share_of_75"], figures["total"]
            what = f"`share {workload}` under {policy}"
            yield verdict(f"{what}, share_of_75: {part:.1f}", "73 to 77", 73 <= part <= 77)
            yield verdict(f"{what}, total: {total:.3f}", "at least 0.95", total >= 0.95)


def cap():
    """A capped program and a bare one take turns at being alone."""
    with own_server("SPUP"), tempfile.TemporaryDirectory() as folder:
        binary = f"{folder}/cltask"
        run("cc", "-O2", "-o", binary, CLTASK, "-lOpenCL")
        options = contend.options_for(binary, 48)
        shape = contend.WORKLOADS["short"]
        bare = contend.Tenant(options, shape, "b-", 1000, "")
        capped = contend.Tenant(options, shape, "-b", 1000, SHARE_WRAP, share=30)
        part = 100 * contend.ratio(bare.durations()[0], capped.durations()[1], mean)
    figure = f"A lone program's throughput under SPUP at 30: {part:.1f}%"
    yield verdict(figure, "27 to 33%", 27 <= part <= 33)


def changes():
    """From sending the request until a held OpenCL program has finished a step and said so."""
    times_ms = {"hint": [], "policy": []}
    with own_server("HPF") as server, tenants() as start:
        tenant = start("opencl")
        hog(server, start("opencl", "--priority", 1))
        steps = {
            "hint": [{"pid": tenant.pid, "hints": {"priority": value}} for value in (2, 0)],
            "policy": [{"name": "CHPF"}, {"name": "HPF"}],
        }
        for op, (release, undo) in list(steps.items()) * 20:
            hold(server, tenant, "step")
            began = time.perf_counter()
            server.request(op, **release)
            tenant.expect()
            times_ms[op].append(1000 * (time.perf_counter() - began))
            server.request(op, **undo)
    for op, ms in times_ms.items():
        figure = f"A new {op} takes effect in: median {median(ms):.1f} ms, most {max(ms):.1f} ms"
        yield verdict(figure, "at most 20 ms", max(ms) <= 20)


def crowd():
    """200 programs, each with a share and a queue that never empties, on a simulated device."""
    with own_server() as server, tenants() as start:
        lines = xsched("env", "--platform", "systolic", "--utilization", 10).stdout.splitlines()
        environment = os.environ | dict(line.split("=", 1) for line in lines)
        programs = [start("systolic", wrapped=False, env=environment) for _ in range(200)]
        for program in programs:
            program.tell("busy")
        wait_until(lambda: sum(q["state"] != "idle" for q in server.queues()) == 200)
        for policy in ("default", "PUP", "UP", "SPUP", "CFS"):
            server.request("policy", name=policy)
            time.sleep(0.5)
            before = cpu_seconds(server.process.pid)
            time.sleep(2)
            load = 100 * (cpu_seconds(server.process.pid) - before) / 2
            figure = f"The server with 200 ready queues, under {policy}: {load:.1f}% of a core"
            yield verdict(figure, "under 10%", load < 10)
        status = Path(f"/proc/{server.process.pid}/status").read_text()
    peak_mb = int(re.search(r"VmHWM:\s+(\d+)", status)[1]) / 1024
    figure = f"The server's peak memory with 200 ready queues: {peak_mb:.0f} MB"
    yield verdict(figure, "under 60 MB", peak_mb < 60)


if __name__ == "__main__":
    known = {part.__name__: part for part in (shares, cap, changes, crowd)}
    met = [is_met for name in sys.argv[1:] or known for is_met in known[name]()]
    sys.exit(not all(met))
