"""What batch work pays for an urgent program that is connected, and does nothing."""

import sys

from benchmarks.support import own_server, verdict, yardstick
from tests.support import XSCHED


def throughputs():
    for workload in ("short", "long"):
        control = yardstick("idle", workload, count=1)["slowdown"]
        print(f"control for `{workload}`, with no scheduler: {100 / control:.1f}%", flush=True)
        for level in (1, 2, 3):
            wrap = f"{XSCHED} run --priority {{priority}} --level {level} --"
            kept = 100 / yardstick("idle", workload, "--wrap", wrap, count=1)["slowdown"]
            figure = f"`{workload}` at Level {level}: {kept:.1f}%"
            yield verdict(figure, "97%", kept >= 97, abs(control - 1) <= 0.03)


if __name__ == "__main__":
    with own_server():
        met = list(throughputs())
    sys.exit(not all(met))
