"""One library's requests beside another's batch work, which never rests.

usage: python -m benchmarks.real_pairs [REQUESTS]
The programs take turns, alone and together, so that the machine's drift cancels.
"""

import contextlib
import itertools
import json
import os
import re
import signal
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from statistics import mean, median, quantiles

from benchmarks.support import describe, own_server, verdict
from benchmarks.vulkan_programs import llama_command
from tests.support import XSCHED

PAIRS = [("tinygrad", "CLBlast"), ("OpenCV", "OpenMM-batch"), ("OpenMM", "tinygrad-batch")]
PERIOD_S, TURN_S = 0.02, 0.6


def work(*processes):
    for process in processes:
        print(TURN_S, file=process.stdin, flush=True)
    # OpenMM prints a warning of its own there.
    return [json.loads(next(line for line in p.stdout if line[0] == "[")) for p in processes]


def spread_lavapipe(pid):
    """A core for each worker, as in the yardstick. Mesa's threads block SIGILL, and take SIGSYS."""
    cores = itertools.cycle(sorted(os.sched_getaffinity(0)))
    for thread in sorted(map(int, os.listdir(f"/proc/{pid}/task"))):
        status = Path(f"/proc/{pid}/task/{thread}/status").read_text()
        blocked = int(re.search(r"SigBlk:\s(\w+)", status)[1], 16) << 1
        if blocked >> signal.SIGILL & 1 and not blocked >> signal.SIGSYS & 1:
            os.sched_setaffinity(thread, {next(cores)})


def start(stack, task, period_s, *prefix):
    command = [sys.executable, "-m", "benchmarks.real_programs", task, str(period_s)]
    command = [*prefix, *(llama_command() if task == "llama.cpp" else command)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    process = stack.enter_context(subprocess.Popen(command, **pipes))
    work(process)  # which compiles
    if task in ("ncnn", "llama.cpp"):  # lavapipe has no POCL_AFFINITY
        spread_lavapipe(process.pid)
    return process


def take_turns(urgent_task, batch_task, requests):
    """Each contender's latencies, and its batch program's speed in each round over that alone."""
    latencies, speeds = defaultdict(list), defaultdict(list)
    with contextlib.ExitStack() as stack:
        urgent, batch = start(stack, urgent_task, PERIOD_S), start(stack, batch_task, 0)
        ours = start(stack, urgent_task, PERIOD_S, XSCHED, "run", "--priority=1", "--")
        pairs = {
            "alone": [urgent],
            "control": [start(stack, urgent_task, PERIOD_S)],
            "no scheduler": [urgent, batch],
            "chrt -i 0": [urgent, start(stack, batch_task, 0, "chrt", "-i", "0")],
            "**xsched**": [ours, start(stack, batch_task, 0, XSCHED, "run", "--")],
        }
        if batch_task in ("CLBlast", "llama.cpp"):
            guarded = start(stack, batch_task, 0, XSCHED, "run", "--level=2", "--")
            pairs["xsched --level 2"] = [ours, guarded]
        while min(map(len, latencies.values()), default=0) < requests:
            step_s = mean(work(batch)[0])
            for name, pair in pairs.items():
                durations, *steps = work(*pair)
                latencies[name] += durations
                speeds[name] += [step_s / mean(each) for each in steps]
    return latencies, speeds, step_s


def beats_chrt(ours, chrt):
    over = {key: ours[key] / chrt[key] for key in ours}
    is_met = over["p50"] <= 1.05 and over["p95"] <= 1 and over["leftover_used"] >= 0.92
    return "1.05, 1 and 0.92 times chrt's", is_met


def compare(urgent_task, batch_task, requests, judge=beats_chrt):
    latencies, speeds, step_s = take_turns(urgent_task, batch_task, requests)
    pair, alone = f"{urgent_task} beside {batch_task}", latencies.pop("alone")
    left, tails = 1 - mean(alone) / PERIOD_S, quantiles(alone, n=100)
    print(f"{pair}, each alone: {1e3 * median(alone):.1f} ms and {1e3 * step_s:.0f} ms a task")
    found, is_met = {}, False
    for name, durations in latencies.items():
        own = quantiles(durations, n=100)
        found[name] = {f"p{p}": own[p - 1] / tails[p - 1] for p in (50, 95, 99)}
        if speeds[name]:
            found[name]["leftover_used"] = median(speeds[name]) / left
        figure = f"{pair}, {name}: {describe(found[name])}"
        if name != "**xsched**":
            print(figure, flush=True)
            continue
        is_steady = abs(found["control"]["p50"] - 1) <= 0.05
        is_met = verdict(figure, *judge(found[name], found["chrt -i 0"]), is_steady)
    return is_met


if __name__ == "__main__":
    os.environ["POCL_AFFINITY"] = "1"  # a core for each worker, as in the yardstick
    requests = int(sys.argv[1]) if sys.argv[1:] else 2000
    with own_server():
        met = [compare(*pair, requests) for pair in PAIRS]
    sys.exit(not all(met))
