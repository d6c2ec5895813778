from tests.support import ROOT

YARDSTICK = ROOT / "benchmarks" / "yardstick"
EVENT_GRAPHS = ROOT / "tests" / "opencl" / "event_graphs.c"
GPULIKE = YARDSTICK / "gpulike"
LIGHT = "-DITERATIONS=100"  # habits.c with a tenth of the work in each launch
MANNERS = [
    "gpu",
    "in-order",
    "variables",
    "blocking-transfers",
    "late-callbacks",
    "costly-blocking",
    "needs-flush",
    "locked-callbacks",
    "blocked-queues",
    "spinning-waits",
]
ALL_MANNERS = ",".join(MANNERS)
