"""The yardstick on lavapipe, and ncnn's inference beside llama.cpp generating."""

import os
import sys

from benchmarks import real_pairs
from benchmarks.support import describe, own_server, verdict, yardstick
from tests.support import XSCHED
from tests.vulkan.support import driver, lavapipe

# Flags, workloads, and the targets for p50 and leftover_used.
PRIORITIES = [
    ("", ("short", "long", "solid"), 1.05, 0.90),
    ("--level 2", ("short", "long"), 1.10, 0.85),
]
SLOWDOWNS = {"tiny": 1.10, "short": 1.03, "long": 1.03}


def measure(scenario, workload, flags=None):
    wrap = ["--wrap", f"{XSCHED} run {flags} --"] if flags is not None else []
    return yardstick(scenario, workload, "--api=vulkan", *wrap, count=3 if wrap else 1)


def targets():
    control = measure("overhead", "short")["slowdown"]
    print(f"control for `short`, with no scheduler: {control:.3f}", flush=True)
    is_steady = abs(control - 1) <= 0.03
    for workload, limit in SLOWDOWNS.items():
        found = measure("overhead", workload, "")["slowdown"]
        yield verdict(f"slowdown of `{workload}`: {found:.3f}", limit, found <= limit, is_steady)
    print(f"`long`, no scheduler: {describe(measure('priority', 'long'))}", flush=True)
    for flags, workloads, p50, leftover in PRIORITIES:
        for workload in workloads:
            found = measure("priority", workload, f"--priority {{priority}} {flags}")
            figure = f"`{workload}`, **{f'xsched {flags}'.strip()}**: {describe(found)}"
            is_met = found["p50"] <= p50 and found["leftover_used"] >= leftover
            yield verdict(figure, f"{p50:.2f}, any, {leftover:.2f}", is_met, is_steady)
    found = measure("share", "long", "--utilization {share}")
    is_met = 73 <= found["share_of_75"] <= 77 and found["total"] >= 0.92
    yield verdict(f"`share long`: {describe(found)}", "73 to 77, and 0.92", is_met, is_steady)
    yield real_pairs.compare("ncnn", "llama.cpp", 1000, judge_pair)


def judge_pair(ours, _):
    return "1.15, any, 0.85", ours["p50"] <= 1.15 and ours["leftover_used"] >= 0.85


if __name__ == "__main__":
    os.environ |= driver(lavapipe())
    with own_server():
        met = list(targets())
    sys.exit(not all(met))
