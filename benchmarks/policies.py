"""Shares, caps, how soon a change takes effect, and what the server costs.

usage: python -m benchmarks.policies [shares] [cap] [changes] [crowd] [start]
Exits with 1 if a target is missed. `shares` takes five minutes, and the rest one.
"""

import argparse
import contextlib
import json
import os
import re
import sys
import tempfile
import time
from pathlib import Path
from statistics import mean, median

from xsched_sim_transport import stop_devices

from benchmarks.yardstick import contend
from tests.faults.tenants import crowd as tenants
from tests.faults.tenants import hog, hold
from tests.support import XSCHED, Server, run, wait_until, xsched

SHARE_WRAP = f"{XSCHED} run --utilization {{share}} --"


def verdict(figure, target, is_met):
    print(f"{figure} (target: {target}){'' if is_met else ' MISSED'}", flush=True)
    return is_met


@contextlib.contextmanager
def own_server(policy="default"):
    with tempfile.TemporaryDirectory(prefix="xs-") as folder:
        os.environ |= {"XSCHED_SOCKET": f"{folder}/socket", "XSCHED_SIM_DIR": folder}
        server = Server(Path(folder, "socket"))
        server.start("--policy", policy)
        try:
            yield server
        finally:
            server.kill()
            stop_devices(Path(folder))


def share(policy, workload):
    with own_server(policy):
        command = [sys.executable, contend.__file__, "share", workload, "--wrap", SHARE_WRAP]
        runs = [json.loads(run(*command).stdout) for _ in range(3)]
    part, total = (median(one[name] for one in runs) for name in ("share_of_75", "total"))
    figure = f"{policy}, share {workload}: share_of_75 {part:.1f}, total {total:.3f}"
    return verdict(figure, "73 to 77, at least 0.95", 73 <= part <= 77 and total >= 0.95)


def shares():
    met = [share(policy, load) for policy in ("default", "PUP") for load in ("short", "long")]
    return all(met)


def cap():
    """A capped program and a bare one take turns at being alone."""
    with own_server("SPUP"), tempfile.TemporaryDirectory() as folder:
        binary = f"{folder}/cltask"
        run("cc", "-O2", "-o", binary, Path(contend.__file__).with_name("cltask.c"), "-lOpenCL")
        options = argparse.Namespace(seconds=12, events=False, ignore_exit=False, binary=binary)
        shape = contend.WORKLOADS["short"]
        bare = contend.Tenant(options, shape, "b-", 1000, "")
        capped = contend.Tenant(options, shape, "-b", 1000, SHARE_WRAP, share=30)
        part = 100 * contend.ratio(bare.durations()[0], capped.durations()[1], mean)
    return verdict(f"SPUP at 30: {part:.1f}% of bare throughput", "27 to 33", 27 <= part <= 33)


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
    met = [
        verdict(f"{op}: median {median(ms):.1f} ms, most {max(ms):.1f} ms", "20 ms", max(ms) <= 20)
        for op, ms in times_ms.items()
    ]
    return all(met)


def cpu_seconds(pid):
    tasks = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(task.read_text().split()[0]) for task in tasks) / 1e9


def crowd():
    """200 programs, each with a share and a queue that never empties, on a simulated device."""
    met = []
    with own_server() as server, tenants() as start:
        lines = xsched("env", "--platform", "systolic", "--utilization", 10).stdout.splitlines()
        environment = os.environ | dict(line.split("=", 1) for line in lines)
        programs = [start("systolic", wrapped=False, env=environment) for _ in range(200)]
        for program in programs:
            program.tell("busy")
        wait_until(lambda: sum(q["state"] != "idle" for q in server.queues()) == 200)
        for policy in ("default", "UP", "SPUP", "CFS", "MLFQ"):
            server.request("policy", name=policy)
            time.sleep(0.5)
            before = cpu_seconds(server.process.pid)
            time.sleep(2)
            load = 100 * (cpu_seconds(server.process.pid) - before) / 2
            status = Path(f"/proc/{server.process.pid}/status").read_text()
            peak_mb = int(re.search(r"VmHWM:\s+(\d+)", status)[1]) / 1024
            figure = f"{policy}, 200 ready queues: {load:.1f}% of a core, {peak_mb:.0f} MB"
            met.append(verdict(figure, "10%, 60 MB", load < 10 and peak_mb < 60))
    return all(met)


def start():
    with own_server():
        times = []
        for _ in range(11):
            began = time.perf_counter()
            xsched("run", "--utilization", 50, "--", "true")
            times.append(time.perf_counter() - began)
    return verdict(f"xsched run -- true: {median(times):.3f} s", "0.2 s", median(times) < 0.2)


if __name__ == "__main__":
    known = {part.__name__: part for part in (shares, cap, changes, crowd, start)}
    results = [known[name]() for name in sys.argv[1:] or known]
    sys.exit(not all(results))
