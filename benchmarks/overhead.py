"""What a lone OpenCL program pays for running under xsched."""

import argparse
import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.support import CLTASK, cpu_seconds, own_server, verdict, yardstick
from benchmarks.yardstick import contend
from tests.support import XSCHED, run, xsched

LIMITS = {
    "small": 1.03,
    "short": 1.03,
    "long": 1.03,
    "solid": 1.03,
    "tiny": 1.05,
    "tiny --events": 1.05,
}
WRAPPER = [XSCHED, "run", "--"]


def slowdown_with_pauses(cltask, shape):
    """With a rest after each turn, no task runs on into the other program's."""
    options = argparse.Namespace(seconds=36, events=False, ignore_exit=False, binary=cltask)
    bare = contend.Tenant(options, shape, "b---", 200, "")
    wrapped = contend.Tenant(options, shape, "--b-", 200, shlex.join(WRAPPER))
    return contend.ratio(wrapped.durations()[2], bare.durations()[0], median)


def slowdowns(cltask):
    for workload, limit in LIMITS.items():
        found = yardstick("overhead", *workload.split(), "--wrap", shlex.join(WRAPPER))["slowdown"]
        yield verdict(f"slowdown of `{workload}`: {found:.3f}", limit, found <= limit)
        control = yardstick("overhead", *workload.split())["slowdown"]
        print(f"the same for `{workload}`, with no scheduler: {control:.3f}", flush=True)
        if workload in ("short", "long", "solid"):
            paused = slowdown_with_pauses(cltask, contend.WORKLOADS[workload])
            yield verdict(
                f"slowdown of `{workload}`, with pauses: {paused:.3f}", limit, paused <= limit
            )


def seconds_for(*command, **options):
    began = time.perf_counter()
    run(*command, **options)
    return time.perf_counter() - began


def start_up(cltask):
    """A program that builds a kernel, which the driver has cached, and launches it once."""
    program = [cltask, 1, 2, 1, 0]
    shimmed = os.environ | dict(item.split("=", 1) for item in shlex.split(xsched("env").stdout))
    rounds = [
        (
            seconds_for(*program),
            seconds_for(*program, env=shimmed),
            seconds_for(*WRAPPER, *program),
            seconds_for(*WRAPPER, "true"),
        )
        for _ in range(41)
    ]
    bare, _, wrapped, wrapper = map(median, zip(*rounds, strict=True))
    growth = median(with_shim / without for without, with_shim, *_ in rounds)
    figure = f"start-up with the shim: {growth:.2f} times {bare * 1000:.0f} ms"
    yield verdict(figure, "1.10", growth <= 1.1)
    print(f"the same, with `xsched run`'s own start: {wrapped / bare:.2f} times", flush=True)
    yield verdict(f"`xsched run -- true`: {wrapper:.3f} s", "0.2 s", wrapper < 0.2)


def resident_mb(process):
    pages = int(Path(f"/proc/{process.pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGESIZE") / 1e6


def memory(cltask, server):
    """The program itself keeps 16 bytes for each 200 launches."""
    program = [cltask, "200", "2", "10", "600"]
    sizes = []
    for prefix in ([], WRAPPER):
        with subprocess.Popen([*prefix, *program], stdout=subprocess.PIPE) as process:
            process.stdout.readline()
            time.sleep(1)
            sizes.append(resident_mb(process))
            if prefix:
                goal = server.queue_of(process)["commands_completed"] + 1_000_000
                while server.queue_of(process)["commands_completed"] < goal:
                    time.sleep(0.2)
                sizes.append(resident_mb(process))
            process.kill()
    added, grown = sizes[1] - sizes[0], sizes[2] - sizes[1]
    yield verdict(f"memory that the shim adds: {added:.1f} MB", "5 MB", added < 5)
    figure = f"growth over a million launches: {grown:.2f} MB"
    yield verdict(figure, "none but the program's 0.08 MB", grown < 0.2)


def idle(server):
    time.sleep(1)
    before = cpu_seconds(server.process.pid)
    time.sleep(5)
    used_ms = 1000 * (cpu_seconds(server.process.pid) - before)
    yield verdict(f"an idle server's CPU time in 5 s: {used_ms:.1f} ms", "none", used_ms < 0.05)


if __name__ == "__main__":
    with own_server() as server, tempfile.TemporaryDirectory() as folder:
        cltask = f"{folder}/cltask"
        run("cc", "-O2", "-o", cltask, CLTASK, "-lOpenCL")
        met = [*slowdowns(cltask), *start_up(cltask), *memory(cltask, server), *idle(server)]
    sys.exit(not all(met))
