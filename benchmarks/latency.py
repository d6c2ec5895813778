"""The yardstick's urgent task beside each kind of batch work. Draws docs/latency.png."""

import sys

from matplotlib.figure import Figure

from benchmarks.support import own_server, verdict, yardstick
from tests.support import ROOT, XSCHED

BACKGROUNDS = {
    "short": ("0.4 ms kernels", ""),
    "long": ("80 ms kernels", ""),
    "solid": ("80 ms work-groups\n(--level 3)", "--level 3"),
}
COLOURS = {"no scheduler": "#c0504d", "chrt -i 0": "#b0b0b0", "xsched": "#2a7ab0"}


def describe(figures):
    return "p50 {p50:.2f}, p95 {p95:.2f}, leftover_used {leftover_used:.2f}".format(**figures)


def compare(workload, flags):
    """Each contender's figures, and whether ours meet the target."""
    wraps = {
        "no scheduler": [],
        "chrt -i 0": ["--wrap-low", "chrt -i 0"],
        "xsched": ["--wrap", f"{XSCHED} run --priority {{priority}} {flags} --"],
    }
    found = {name: yardstick("priority", workload, *wrap) for name, wrap in wraps.items()}
    for name in ("no scheduler", "chrt -i 0"):
        print(f"`{workload}`, {name}: {describe(found[name])}", flush=True)
    ours = found["xsched"]
    against = f"p50 over chrt's {ours['p50'] / found['chrt -i 0']['p50']:.2f}"
    is_met = ours["p50"] <= 1.1 and ours["p95"] <= 1.2 and ours["leftover_used"] >= 0.9
    figure = f"`{workload}`, **{f'xsched {flags}'.strip()}**: {describe(ours)}; {against}"
    return found, verdict(figure, "1.10, 1.20, 0.90", is_met)


def draw(results):
    figure = Figure(figsize=(7, 3), layout="constrained")
    axes = figure.subplots()
    for place, (name, colour) in enumerate(COLOURS.items()):
        places = [group + (place - 1) * 0.27 for group in range(len(results))]
        bars = axes.bar(places, [r[name]["p50"] for r in results], 0.25, color=colour, label=name)
        axes.bar_label(bars, fmt="%.2f")
    axes.axhline(1, color="black", linewidth=0.6, linestyle=":")
    axes.set_xticks(range(len(results)), [label for label, _ in BACKGROUNDS.values()])
    axes.set(title="An urgent task beside batch work", ylabel="median latency over alone")
    axes.margins(y=0.1)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside right center", frameon=False)
    figure.savefig(ROOT / "docs" / "latency.png", dpi=110, metadata={"Software": None})


if __name__ == "__main__":
    with own_server():
        compared = [compare(workload, flags) for workload, (_, flags) in BACKGROUNDS.items()]
    results, met = zip(*compared, strict=True)
    draw(results)
    sys.exit(not all(met))
