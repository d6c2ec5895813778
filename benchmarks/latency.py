"""The yardstick's urgent task beside each kind of batch work. Draws docs/latency.png."""

import sys
import tempfile
from math import inf
from statistics import median

from matplotlib.figure import Figure

from benchmarks.support import describe, own_server, verdict, yardstick
from benchmarks.yardstick import contend
from tests.opencl.support import GPULIKE
from tests.support import ROOT, XSCHED

BACKGROUNDS = {"short": "0.4 ms kernels", "long": "80 ms kernels", "solid": "80 ms work-groups"}
TARGET = (1.05, 1.20, 0.95)  # p50, p95, leftover_used
LEVEL_2_TARGETS = {"gpu": (1.08, 1.20, 0.90), "gpu,late-callbacks": (1.15, None, 0.85)}
COLOURS = {"no scheduler": "#c0504d", "chrt -i 0": "#b0b0b0", "xsched": "#2a7ab0"}


def is_steady():
    """The control: the urgent task with nothing beside it, against a second bare copy."""
    with tempfile.TemporaryDirectory() as folder:
        options = contend.options_for(contend.build("opencl", folder), 24)
        tenants = [
            contend.Tenant(options, contend.FOREGROUND, turns, 400) for turns in ("b-", "-p")
        ]
        alone, paced = (tenant.durations()[phase] for phase, tenant in enumerate(tenants))
    p50 = contend.ratio(paced, alone, median)
    print(f"control, with no batch work and no scheduler: p50 {p50:.2f}", flush=True)
    return abs(p50 - 1) <= 0.05


def measure_ours(name, workload, target, steady, flags="", under=""):
    wrap = f"{XSCHED} run --priority {{priority}} {flags} -- {under}"
    ours, (p50, p95, leftover) = yardstick("priority", workload, "--wrap", wrap), target
    is_met = (
        ours["p50"] <= p50 and ours["p95"] <= (p95 or inf) and ours["leftover_used"] >= leftover
    )
    limits = ", ".join(f"{limit:.2f}" if limit else "any" for limit in target)
    return ours, verdict(f"`{workload}`, {name}: {describe(ours)}", limits, is_met, steady)


def compare(workload, steady):
    """Each contender's figures, and whether ours meet the target."""
    found = {
        "no scheduler": yardstick("priority", workload, count=1),
        "chrt -i 0": yardstick("priority", workload, "--wrap-low", "chrt -i 0"),
    }
    for name, figures in found.items():
        print(f"`{workload}`, {name}: {describe(figures)}", flush=True)
    found["xsched"], is_met = measure_ours("**xsched**", workload, TARGET, steady)
    return found, is_met


def at_level_2(steady):
    for manners, target in LEVEL_2_TARGETS.items():
        name, under = f"**xsched --level 2**, under `{manners}`", f"{GPULIKE} {manners}"
        for workload in ("short", "long"):
            yield measure_ours(name, workload, target, steady, "--level 2", under)[1]


def draw(results):
    figure = Figure(figsize=(7, 3), layout="constrained")
    axes = figure.subplots()
    for place, (name, colour) in enumerate(COLOURS.items()):
        places = [group + (place - 1) * 0.27 for group in range(len(results))]
        bars = axes.bar(places, [r[name]["p50"] for r in results], 0.25, color=colour, label=name)
        axes.bar_label(bars, fmt="%.2f")
    axes.axhline(1, color="black", linewidth=0.6, linestyle=":")
    axes.set_xticks(range(len(results)), list(BACKGROUNDS.values()))
    axes.set(title="An urgent task beside batch work", ylabel="median latency over alone")
    axes.margins(y=0.1)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside right center", frameon=False)
    figure.savefig(ROOT / "docs" / "latency.png", dpi=110, metadata={"Software": None})


if __name__ == "__main__":
    with own_server():
        steady = is_steady()
        results, met = zip(*(compare(workload, steady) for workload in BACKGROUNDS), strict=True)
        draw(results)
        sys.exit(not all([*met, *at_level_2(steady)]))
