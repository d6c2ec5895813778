"""The yardstick's cases of legal usage, on PoCL as it is and with the manners of GPU drivers."""

import os
import shlex
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.opencl.support import ALL_MANNERS, GPULIKE, LIGHT, MANNERS, YARDSTICK
from tests.support import run, xsched

# These imitate drivers on which nothing overtakes a command that waits, so that case hangs bare.
KEEP_ORDER = ("in-order", "blocked-queues")
LEVEL_2 = {"XSCHED_AUTO_XQUEUE_LEVEL": "2"}
ALWAYS = {"XSCHED_OPENCL_SLICE": "always"}
CASES = {
    **{name: (name, {}) for name in ["none", *MANNERS]},
    "all": (ALL_MANNERS, {}),
}
ONLY_PREEMPTED = {
    "level-1": ("none", {"XSCHED_AUTO_XQUEUE_LEVEL": "1"}),
    "level-2": ("blocked-queues", LEVEL_2),
    "gpu-level-2": ("gpu", LEVEL_2),
    "in-slices": ("none", ALWAYS),
    "all-in-slices": (ALL_MANNERS, ALWAYS),
    **{name: (f"{ALL_MANNERS},as-{name}", LEVEL_2) for name in ("intel", "amd")},
    **{name: (f"{ALL_MANNERS},as-{name}", {}) for name in ("nvidia", "unknown")},
}
RUNS = [*((name, False) for name in CASES), *((name, True) for name in CASES | ONLY_PREEMPTED)]


@pytest.mark.long
@pytest.mark.parametrize(("case", "preempted"), RUNS)
@pytest.mark.parametrize("size", ["light", pytest.param("full", marks=pytest.mark.soak)])
def test_every_case_passes(server, start, compile_c, case, preempted, size):
    manners, settings = (CASES | ONLY_PREEMPTED)[case]
    habits = compile_c(YARDSTICK / "habits.c", *[LIGHT] * (size == "light"))
    names = run(habits, "--list").stdout.split()
    assert len(names) == 24
    if any(manner in manners for manner in KEEP_ORDER):
        names.remove("out-of-order-overtake")
    if preempted:
        rival = start("opencl", "--priority", 1, under=[GPULIKE, manners])
        rival.tell("paced")
    variables = shlex.split(xsched("env", "--platform", "opencl", "--verbose").stdout)
    environment = os.environ | dict(item.split("=", 1) for item in variables) | settings

    def check(name):
        result = run(GPULIKE, manners, habits, name, env=environment)
        assert "xsched: scheduling opencl queue" in result.stderr

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(check, reversed(names)))
    queues = server.request("names")["queues"]
    if preempted:
        assert len({queue["device"] for queue in queues}) == 1
        rival.rest()
    assert any(queue["launches_sliced"] for queue in queues) == (settings in (ALWAYS, LEVEL_2))
