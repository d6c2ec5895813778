from tests.support import ROOT

YARDSTICK = ROOT / "benchmarks" / "yardstick"
GPULIKE = YARDSTICK / "gpulike"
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
