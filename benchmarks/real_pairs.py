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
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import mean, median, quantiles

from benchmarks.support import describe, own_server, verdict
from benchmarks.vulkan_programs import llama_command
from tests.support import XSCHED, run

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


def vkcube_command(stack, period_s):
    library = Path(stack.enter_context(tempfile.TemporaryDirectory()), "paced_frames.so")
    source = Path(__file__).with_name("paced_frames.c")
    run("cc", "-D_GNU_SOURCE", "-shared", "-fPIC", "-o", library, source)
    display = stack.enter_context(
        subprocess.Popen(["Xvfb", "-displayfd", "1", "-nolisten", "tcp"], stdout=subprocess.PIPE)
    )
    stack.callback(display.terminate)
    variables = [f"DISPLAY=:{int(display.stdout.readline())}", f"PERIOD_S={period_s}"]
    return ["env", *variables, f"LD_PRELOAD={library}", "vkcube"]


def command_for(stack, task, period_s):
    if task == "vkcube":
        return vkcube_command(stack, period_s)
    own = [sys.executable, "-m", "benchmarks.real_programs", task, str(period_s)]
    return llama_command() if task == "llama.cpp" else own


def start(stack, task, period_s, *prefix):
    command = [*prefix, *command_for(stack, task, period_s)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    process = stack.enter_context(subprocess.Popen(command, **pipes))
    work(process)  # which compiles
    if task in ("ncnn", "llama.cpp", "vkcube"):  # lavapipe has no POCL_AFFINITY
        spread_lavapipe(process.pid)
    return process


def take_turns(pairs, batch, requests):
    """The figures of each pair but the one called "alone", and the times of the two tasks alone."""
    latencies, speeds = defaultdict(list), defaultdict(list)
    while min(map(len, latencies.values()), default=0) < requests:
        step_s = mean(work(batch)[0])
        for name, pair in pairs.items():
            durations, *steps = work(*pair)
            latencies[name] += durations
            speeds[name] += [step_s / mean(each) for each in steps]
    alone, found = latencies.pop("alone"), {}
    left, tails = 1 - mean(alone) / PERIOD_S, quantiles(alone, n=100)
    for name, durations in latencies.items():
        own = quantiles(durations, n=100)
        found[name] = {f"p{p}": own[p - 1] / tails[p - 1] for p in (50, 95, 99)}
        if speeds[name]:
            found[name]["leftover_used"] = median(speeds[name]) / left
    return found, f"{1e3 * median(alone):.1f} ms and {1e3 * step_s:.0f} ms a task"


def compare_prefixes(urgent_task, batch_task, prefixes, requests):
    """The urgent program is bare, and the batch program has each prefix in turn."""
    with contextlib.ExitStack() as stack:
        urgent, batch = start(stack, urgent_task, PERIOD_S), start(stack, batch_task, 0)
        pairs = {"alone": [urgent]}
        for name, prefix in prefixes.items():
            pairs[name] = [urgent, start(stack, batch_task, 0, *prefix) if prefix else batch]
        found, times = take_turns(pairs, batch, requests)
    print(f"{urgent_task} beside {batch_task}, each alone: {times}")
    return found


def contenders(stack, urgent_task, batch_task, batch):
    urgent = start(stack, urgent_task, PERIOD_S)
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
    return pairs


def beats_chrt(ours, chrt):
    over = {key: ours[key] / chrt[key] for key in ours}
    is_met = over["p50"] <= 1.05 and over["p95"] <= 1 and over["leftover_used"] >= 0.92
    return "1.05, 1 and 0.92 times chrt's", is_met


def compare(urgent_task, batch_task, requests, judge=beats_chrt):
    with contextlib.ExitStack() as stack:
        batch = start(stack, batch_task, 0)
        found, times = take_turns(
            contenders(stack, urgent_task, batch_task, batch), batch, requests
        )
    pair, is_met = f"{urgent_task} beside {batch_task}", False
    print(f"{pair}, each alone: {times}")
    for name, figures in found.items():
        figure = f"{pair}, {name}: {describe(figures)}"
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
