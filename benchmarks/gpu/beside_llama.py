"""Bare ncnn and vkcube beside llama.cpp. tools/fetch_vulkan_clients.sh fetches them.

usage: python -m benchmarks.gpu.beside_llama ncnn|vkcube [PREFIX OF LLAMA.CPP]...
"""

from __future__ import annotations

import json
import math
import sys
from collections.abc import Iterator

from benchmarks.gpu.figures import judge
from benchmarks.gpu.programs import queue_line
from benchmarks.gpu.report import FailedError, Row, SkippedError, check
from benchmarks.gpu.rig import ROOT, Output, Rig

TARGETS = {"p50": (0, 1.25), "p95": (0, 1.60), "leftover_used": (0.80, math.inf)}
REQUESTS = 120


def _run(rig: Rig, urgent: str, *prefix: str) -> Output:
    return rig.run(sys.executable, "-m", __name__, urgent, *prefix, PYTHONPATH=str(ROOT))


def _compare(rig: Rig, urgent: str) -> str:
    try:
        bare = json.loads(_run(rig, urgent).stdout.splitlines()[-1])
    except FailedError as error:
        raise SkippedError(f"they do not run even bare: {error}") from None
    queue_line(rig, output := _run(rig, urgent, *rig.under("--verbose", "--priority=-1")))
    found = json.loads(output.stdout.splitlines()[-1])
    return judge(found | {"p50 with no scheduler": bare["p50"]}, TARGETS)


def rows(rig: Rig) -> Iterator[Row]:
    for urgent in ("ncnn", "vkcube"):
        yield check(f"{urgent} beside llama.cpp at `-p -1`", _compare, rig, urgent)


if __name__ == "__main__":
    # Only here, since it needs more than the kit has.
    from benchmarks.real_pairs import compare_prefixes

    found = compare_prefixes(sys.argv[1], "llama.cpp", {"pair": sys.argv[2:]}, REQUESTS)
    print(json.dumps(found["pair"]))
