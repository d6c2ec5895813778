"""Whether a command costs more when very many others are waiting beside it."""

import sys
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.support import own_server, verdict
from tests.faults.tenants import crowd
from tests.support import XSCHED, run

SHAPES = {
    "fan": "All wait for one event",
    "chain": "Each waits for the one before",
    "reverse": "Each has an event, set and waited for from last to first",
}
FEW, MANY = 4_000, 64_000


def growth(program, shape):
    def cost_us(count, *prefix):
        return median(float(run(*prefix, program, shape, count).stdout) for _ in range(5))

    few_us, many_us = (cost_us(count, XSCHED, "run", "--level=1", "--") for count in (FEW, MANY))
    ratio = many_us / few_us
    times = f"{many_us:.1f} µs among {MANY:,} ({cost_us(MANY):.1f} bare)"
    figure = f"{SHAPES[shape]}: {times}, {ratio:.2f} times that among {FEW:,}"
    return verdict(figure, "at most 1.5 times", ratio <= 1.5)


if __name__ == "__main__":
    with own_server(), crowd() as start, tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "backlog")
        run("cc", "-O2", "-o", program, Path(__file__).with_name("backlog.c"), "-lOpenCL")
        start("opencl", "--priority", 1)
        met = [growth(program, shape) for shape in SHAPES]
    sys.exit(not all(met))
