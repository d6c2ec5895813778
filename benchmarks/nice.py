"""One prefix on the batch job, and both programs under xsched, on a device with one engine.

usage: python -m benchmarks.nice [SECTION...]
"""

import contextlib
import os
import subprocess
import sys
import tempfile
from math import inf
from statistics import mean

from benchmarks import real_pairs
from benchmarks.support import describe, own_server, verdict, yardstick
from benchmarks.yardstick import contend
from tests.opencl.support import YARDSTICK
from tests.support import XSCHED, run
from tests.vulkan.support import driver, lavapipe

# Each batch workload, with the yardstick's flags and xsched's.
ON_SMALLGPU = {
    "`short`": (["short"], ""),
    "`long --by-length`": (["long", "--by-length"], ""),
    "`long` at `--level 2`": (["long"], "--level 2"),
}


@contextlib.contextmanager
def using(variables):
    before = os.environ.copy()
    os.environ.update(variables)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)


def smallgpu():
    lines = run(YARDSTICK / "smallgpu", "env").stdout.splitlines()
    return using(line.split("=", 1) for line in lines if line.startswith(("VK_", "SMALLGPU_")))


def judge(name, found, p50, p95, p99, leftover):
    limits = {"p50": p50, "p95": p95, "p99": p99}
    is_met = all(found[key] <= (limit or inf) for key, limit in limits.items())
    target = ", ".join(f"{limit:.2f}" if limit else "any" for limit in (*limits.values(), leftover))
    return verdict(
        f"{name}: {describe(found)}", target, is_met and found["leftover_used"] >= leftover
    )


def one_engine():
    for name, (workload, flags) in ON_SMALLGPU.items():
        with smallgpu():
            words = ["priority", *workload, "--api=vulkan"]
            if not flags:
                print(f"{name}, no scheduler: {describe(yardstick(*words, count=1))}", flush=True)
            found = yardstick(*words, "--wrap-low", f"{XSCHED} run -p -1 {flags} --")
            yield judge(f"{name}, **the batch job at -p -1**", found, 1.20, 1.40, None, 0.85)
            found = yardstick(*words, "--wrap", f"{XSCHED} run -p {{priority}} {flags} --")
            yield judge(f"{name}, **both under xsched**", found, 1.10, 1.25, 1.6, 0.92)


def cpu():
    for api, device in (("opencl", "PoCL"), ("vulkan", "lavapipe")):
        for workload in ("short", "long", "solid"):
            with using(driver(lavapipe())):
                words = ["priority", workload, f"--api={api}", "--wrap-low"]
                chrt = yardstick(*words, "chrt -i 0")
                found = yardstick(*words, f"{XSCHED} run -p -1 --")
            print(f"`{workload}` on {device}, chrt -i 0: {describe(chrt)}", flush=True)
            name = f"`{workload}` on {device}, **the batch job at -p -1**"
            yield judge(name, found, 1.05, chrt["p95"], None, 0.95)


def real_programs():
    for urgent in ("ncnn", "vkcube"):
        with smallgpu():
            prefixes = {
                "no scheduler": [],
                "**llama.cpp at -p -1**": [XSCHED, "run", "-p", "-1", "--"],
            }
            found = real_pairs.compare_prefixes(urgent, "llama.cpp", prefixes, 1000)
        print(f"{urgent} beside llama.cpp, no scheduler: {describe(found.pop('no scheduler'))}")
        for name, figures in found.items():
            yield judge(f"{urgent} beside {name}", figures, 1.25, 1.60, None, 0.80)


def part_of_throughput(api, workload, flags, rivals_flags=None):
    """A wrapped program's throughput, as a percentage of a bare one's alone.

    A rest follows each turn, since a turn's last task runs past its end. A turn's first task is
    left out, since a job with a limit may go faster just after a rest.
    """
    with tempfile.TemporaryDirectory() as folder:
        options = contend.options_for(contend.build(api, folder, by_length=True), 24)
        shape = contend.WORKLOADS[workload]
        tenants = [
            contend.Tenant(options, shape, "b---", 1000),
            contend.Tenant(options, shape, "--b-", 1000, f"{XSCHED} run {flags} --"),
        ]
        if rivals_flags is not None:
            wrap, short = f"{XSCHED} run {rivals_flags} --", contend.WORKLOADS["short"]
            tenants.append(contend.Tenant(options, short, "--b-", 1000, wrap))
        bare, wrapped, *_ = (tenant.durations() for tenant in tenants)
    return 100 * contend.ratio(bare[0], wrapped[2], lambda tasks: mean(tasks[1:]))


def throughput():
    for workload in ("short", "long"):
        with smallgpu():
            part = part_of_throughput("vulkan", workload, "-p -1")
        yield verdict(f"`{workload}` alone at -p -1 keeps: {part:.1f}%", "92%", part >= 92)
    for api, device, on_device in (
        ("vulkan", "smallgpu", smallgpu),
        ("opencl", "PoCL", contextlib.nullcontext),
    ):
        for workload in ("short", "long"):
            for company, rivals_flags in (("alone", None), ("beside a busy job", "")):
                with on_device():
                    part = part_of_throughput(api, workload, "--limit 30", rivals_flags)
                figure = f"`{workload}` on {device} at --limit 30, {company}: {part:.1f}%"
                yield verdict(figure, "28 to 32%", 28 <= part <= 32)


def windows():
    """vkcube wants 50 frames a second, beside a more urgent job that never rests."""
    with smallgpu(), tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        command = [contend.build("vulkan", folder), *map(str, contend.WORKLOADS["short"]), "1000"]
        cube = real_pairs.start(stack, "vkcube", real_pairs.PERIOD_S, XSCHED, "run", "--")
        urgent = [XSCHED, "run", "-p", "1", "--", *command]
        hog = stack.enter_context(subprocess.Popen(urgent, stdout=subprocess.PIPE))
        stack.callback(hog.kill)
        hog.stdout.readline()
        frames = [frame for _ in range(15) for frame in real_pairs.work(cube)[0]]
    rate = 1 / mean(max(frame, real_pairs.PERIOD_S) for frame in frames)
    figure = f"vkcube beside a busy job at priority 1: {rate:.1f} frames a second"
    yield verdict(figure, "at least 15", rate >= 15)


SECTIONS = {each.__name__: each for each in (one_engine, cpu, real_programs, throughput, windows)}

if __name__ == "__main__":
    with own_server():
        met = [each for name in sys.argv[1:] or SECTIONS for each in SECTIONS[name]()]
    sys.exit(not all(met))
