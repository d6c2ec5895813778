"""More drivers, so that nothing leans on one version of PoCL."""

import contextlib
import re

import pytest

from tests.clients.support import FETCHED, MARKS, POCL_CACHE, YARDSTICK, require
from tests.opencl.slices import cases
from tests.opencl.slices.support import Puppet, assert_same_in_slices

pytestmark = MARKS

HABITS = re.findall(r'\{"([\w-]+)", \w+\}', (YARDSTICK / "habits.c").read_text())
# Intel's GPU driver then compiles, locks and keeps events as ever, and runs nothing.
WITHOUT_A_GPU = {
    "NEOReadDebugKeys": 1,
    "SetCommandStreamReceiver": 1,
    "ProductFamilyOverride": "tgllp",
    "AUBDumpCaptureFileName": "/dev/null",
    # Or only a blocking read would copy anything, and xsched makes those as a read and a wait.
    "DoCpuCopyOnReadBuffer": 1,
}
LIGHT_AND_OLD = ("-DITERATIONS=1", "-DITEMS=128", "-DCL_USE_DEPRECATED_OPENCL_1_2_APIS")
HANGS_BARE = {("rusticl", "out-of-order-overtake")}


def variables_of(driver):
    """Those that make it the only platform."""
    if driver == "system":
        return {}
    if driver == "oclgrind":
        return {"OCL_ICD_VENDORS": require("/usr/lib/oclgrind/liboclgrind-rt-icd.so")}
    folder = require(FETCHED / driver)
    if driver == "intel-gpu":
        (library,) = folder.glob("usr/lib/*/intel-opencl/libigdrcl.so")
        return {"OCL_ICD_VENDORS": library, **WITHOUT_A_GPU}
    if driver in ("pocl7", "intel-cpu"):
        return {"OCL_ICD_VENDORS": folder / "etc/OpenCL/vendors"}
    (library,) = folder.glob("usr/lib/*/libRusticlOpenCL.so.1")
    return {"OCL_ICD_VENDORS": library, "RUSTICL_ENABLE": "llvmpipe"}


def runs_bare(case, variables):
    """PoCL 7.1 cannot load some kernels that call one built-in in both arms of a branch. Others it
    miscompiles, so that their result depends on the rounds of idle work."""
    with Puppet(**variables) as puppet, contextlib.suppress(AssertionError):
        puppet.build(case.source, case.options)
        return puppet.launch(case.ranges[0]) == puppet.launch(case.ranges[0], rounds=1)
    return False


def skip_without_level_2(scheduled, driver):
    if scheduled.mode.level and driver in ("intel-cpu", "oclgrind"):
        pytest.skip("this driver has no Level 2")


def test_every_habit_is_listed(bare, habits):
    assert bare(habits, "--list").stdout.split() == HABITS


@pytest.mark.parametrize("name", HABITS)
@pytest.mark.parametrize("driver", ["pocl7", "rusticl", "intel-cpu"])
def test_habit(scheduled, assert_passes_as_bare, habits, driver, name):
    if (driver, name) in HANGS_BARE:
        pytest.skip("it hangs on the bare driver")
    skip_without_level_2(scheduled, driver)
    assert_passes_as_bare(
        lambda run: {"exit": not run(habits, name, **variables_of(driver)).status}
    )
    if scheduled.slices_always and name == "barrier" and driver != "intel-cpu":
        assert scheduled.history[-1].total("launches_sliced"), scheduled.history[-1]


@pytest.mark.parametrize("name", [name for name in HABITS if name != "deep-backlog"])
@pytest.mark.parametrize("driver", ["oclgrind", "intel-gpu"])
def test_a_habit_ends_as_it_does_bare(scheduled, bare, compile_c, driver, name):
    """One of these interprets its kernels, and the other runs none, so most results are wrong."""
    skip_without_level_2(scheduled, driver)
    habits = compile_c(YARDSTICK / "habits.c", *LIGHT_AND_OLD)
    expected = bare(habits, name, **variables_of(driver))
    if expected.status < 0:
        pytest.skip("it hangs or crashes on the bare driver")
    outcome = scheduled(habits, name, **variables_of(driver))
    assert outcome.status in (0, expected.status), outcome


@pytest.mark.parametrize("first_seed", range(0, 40, 10))
@pytest.mark.parametrize("driver", ["system", "pocl7", "rusticl"])
def test_generated_kernels(scheduled, driver, first_seed):
    """They compute on integers, so the system's driver says what is right for all three."""
    if not (scheduled.slices_always or scheduled.mode.level):
        pytest.skip("no launch runs in slices in this mode")
    if driver == "rusticl" and not scheduled.slices_always:
        pytest.skip("llvmpipe cuts loops short, so a small range can't be made long enough")
    seeds = range(first_seed, first_seed + 10)
    drawn = [*map(cases.generated, seeds), *map(cases.with_barriers, seeds)]
    if driver == "system":  # what the tricks see of built-in macros differs between drivers
        drawn += map(cases.tricky, seeds)
    variables = variables_of(driver) | POCL_CACHE
    todo = [*(cases.chosen() if first_seed == 0 else []), *drawn]
    if driver == "rusticl":  # it runs one queue at a time, so what may wait runs whole
        todo = [case for case in todo if case.name not in ("atomics", "includes and macros")]
    if driver == "pocl7":
        todo = [case for case in todo if runs_bare(case, variables)]
    assert len(todo) >= 5
    variables["XSCHED_OPENCL_SLICE"] = scheduled.mode.slices
    variables["XSCHED_AUTO_XQUEUE_LEVEL"] = scheduled.mode.level
    with Puppet(**POCL_CACHE) as bare, Puppet(scheduled.server, **variables) as puppet:
        for case in todo:
            assert_same_in_slices(case, bare, puppet)
