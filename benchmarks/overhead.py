"""What a lone OpenCL program pays for running under xsched."""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.support import CLTASK, cpu_seconds, own_server, verdict, yardstick
from tests.support import XSCHED, run, xsched

LIMITS = {"tiny": 1.04, "small": 1.02, "short": 1.02, "long": 1.02, "solid": 1.02}
WRAPPER = [XSCHED, "run", "--"]


def slowdowns():
    for workload, limit in LIMITS.items():
        control = yardstick("overhead", workload, count=1)["slowdown"]
        print(f"control for `{workload}`, with no scheduler: {control:.3f}", flush=True)
        for words in ([workload], [workload, "--events"]):
            found = yardstick("overhead", *words, "--wrap", shlex.join(WRAPPER))["slowdown"]
            figure = f"slowdown of `{' '.join(words)}`: {found:.3f}"
            yield verdict(figure, limit, found <= limit, abs(control - 1) <= limit - 1)


def launching_ahead():
    control = yardstick("overhead", "ahead", count=1)["slowdown"]
    print(f"control for `ahead`, with no scheduler: {control:.3f}", flush=True)
    for hold in ("gate", "block"):
        wrap = shlex.join(["env", f"XSCHED_OPENCL_HOLD={hold}", *WRAPPER])
        found = yardstick("overhead", "ahead", "--wrap", wrap)["slowdown"]
        figure = f"slowdown of `ahead`, with XSCHED_OPENCL_HOLD={hold}: {found:.3f}"
        yield verdict(figure, 1.02, found <= 1.02, abs(control - 1) <= 0.02)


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
        )
        for _ in range(41)
    ]
    bare, _, wrapped = map(median, zip(*rounds, strict=True))
    growth = median(with_shim / without for without, with_shim, *_ in rounds)
    figure = f"start-up with the shim: {growth:.2f} times {bare * 1000:.0f} ms"
    yield verdict(figure, "1.10", growth <= 1.1)
    print(f"the same, with `xsched run`'s own start: {wrapped / bare:.2f} times", flush=True)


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


def peak_mb(*command):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, process.returncode, usage = os.wait4(process.pid, 0)
    assert process.returncode == 0
    return usage.ru_maxrss / 1000


def backlog(cltask):
    """What 2,000 launches that are enqueued ahead add to the peak, over that of a few."""

    def added_mb(*prefix):
        _, few, many = (peak_mb(*prefix, cltask, n, "512", "100", "0") for n in ("4", "4", "2000"))
        return max(many - few, 0)

    bare, ours = added_mb(), added_mb("env", "XSCHED_OPENCL_SLICE=always", *WRAPPER)
    figure = f"memory for 2,000 launches in slices, enqueued ahead: {ours:.1f} MB, bare {bare:.1f}"
    yield verdict(figure, "twice bare, plus 20 MB", ours <= 2 * bare + 20)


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
        met = [*slowdowns(), *launching_ahead(), *start_up(cltask), *memory(cltask, server)]
        met += [*backlog(cltask), *idle(server)]
    sys.exit(not all(met))
