"""`make test-designs MLIR_AIE=PATH`, and how the survey tells its verdicts apart."""

import os
from pathlib import Path

import pytest

from tests.npu.designs import recipes, survey
from tests.npu.designs.recipes import Recipe

RUN_FAILED = "make: *** [Makefile:9: run] Error 1"


@pytest.mark.designs
@pytest.mark.timeout(0)
def test_most_designs_are_right_and_none_is_wrong():
    if not (checkout := os.environ.get("MLIR_AIE")):
        pytest.skip("MLIR_AIE names no checkout of mlir-aie")
    results = survey.survey(Path(checkout), os.environ.get("ONLY", ""))
    verdicts = [result.verdict for result in results.values() if result.verdict != survey.VERSAL]
    assert not [path for path, result in results.items() if result.verdict == survey.WRONG]
    assert verdicts.count(survey.RIGHT) >= 0.85 * len(verdicts) > 0


@pytest.mark.parametrize(
    ("status", "log", "verdict"),
    [
        (0, "npu: warning: the trace buffer is full\nPASS!", survey.RIGHT),
        (0, "PASS!\nFailed.", survey.WRONG),
        (0, "./passthrough.exe", survey.WRONG),
        (2, f"Error count: 3\n{RUN_FAILED}", survey.WRONG),
        (2, f"npu: deadlock:\n  core (0,2) waits\n{RUN_FAILED}", survey.REFUSED),
        (0, "npu: deadlock:\nPASS!", survey.REFUSED),
        (2, "a.cc:1: error: no\nmake: *** [Makefile:5: build/a.o] Error 1", survey.REFUSED),
    ],
)
def test_verdicts(status, log, verdict):
    assert survey.judge(Recipe(["make", "run"], True), status, log, False).verdict == verdict


def test_a_design_with_no_run_target_is_only_built(tmp_path):
    (tmp_path / "design.py").touch()
    (tmp_path / "Makefile").write_text("all:\n\tpython3 design.py\n")
    assert recipes.recipe(tmp_path / "design.py", "npu1") == Recipe(["make", "all"], False)


def test_a_kernel_that_does_not_compile_is_refused_with_the_compilers_error():
    log = "npu: cannot compile for the simulator:\na.cc: In function f:\na.cc:2:1: error: no sups"
    cause = survey.judge(Recipe(["make", "run"], True), 2, log, False).cause
    assert cause == "a.cc:2:1: error: no sups"
