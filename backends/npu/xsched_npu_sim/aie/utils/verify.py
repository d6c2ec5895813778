"""Checks a design's output against what it should be."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from xsched_npu_sim._compiler.source import mistake
from xsched_npu_sim.aie.utils.benchmark import BenchmarkResult, print_benchmark

__all__ = ["assert_close_with_benchmark", "assert_pass", "count_mismatches", "nearly_equal"]

RELATIVE_TOLERANCE = 0.128
"""mlir-aie's, which allows for its kernels that use tables."""
_FLOAT32 = np.finfo(np.float32)


def nearly_equal(
    a: ArrayLike, b: ArrayLike, *, rtol: float = RELATIVE_TOLERANCE, atol: float | None = None
) -> NDArray[np.bool_]:
    """Say where two arrays differ by less than `atol`, or than `rtol` of their summed sizes."""
    first, second = np.asarray(a, np.float32), np.asarray(b, np.float32)
    with np.errstate(all="ignore"):
        gap, size = abs(first - second), (abs(first) + abs(second)).clip(max=_FLOAT32.max)
        is_close = (gap < rtol * size) | (gap < (_FLOAT32.tiny if atol is None else atol))
    return np.asarray(is_close | (first == second))


def count_mismatches(
    actual: ArrayLike,
    ref: ArrayLike,
    *,
    rtol: float = RELATIVE_TOLERANCE,
    atol: float | None = None,
    stop_at_nonfinite: bool = True,
) -> tuple[int, int]:
    """Return how many elements are wrong, and how many were looked at."""
    got, wanted = (np.asarray(values, np.float32).reshape(-1) for values in (actual, ref))
    if got.size != wanted.size:
        raise mistake(f"cannot compare {got.size} values with {wanted.size}")
    looked_at = np.ones(got.size, bool)
    if stop_at_nonfinite:
        looked_at = np.logical_and.accumulate(np.isfinite(got) & np.isfinite(wanted))
    wrong = looked_at & ~nearly_equal(got, wanted, rtol=rtol, atol=atol)
    return int(wrong.sum()), int(looked_at.sum())


def assert_pass(
    actual: ArrayLike,
    expected: ArrayLike,
    *,
    rtol: float | None = None,
    atol: float | None = None,
    fail_msg: str | None = None,
    print_pass: bool = True,
) -> None:
    """End the program with FAIL! unless the arrays are equal, or close if a tolerance is given."""
    if rtol is None and atol is None:
        is_right = np.array_equal(actual, expected)
    else:
        rtol = RELATIVE_TOLERANCE if rtol is None else rtol
        is_right = not count_mismatches(actual, expected, rtol=rtol, atol=atol)[0]
    if not is_right:
        sys.exit(f"FAIL! {fail_msg or ''}".rstrip())
    if print_pass:
        print("PASS!")


def assert_close_with_benchmark(
    actual: ArrayLike,
    expected: ArrayLike,
    *,
    bench: BenchmarkResult,
    ops: int | None = None,
    gflops_fmt: str = ".2f",
    float_rtol: float = 0.05,
    float_atol: float = 0.5,
    fail_msg: str | None = None,
    mismatch_indices: bool = False,
) -> None:
    """Check integers exactly and floats within the tolerances, and then print the times."""
    tolerances: dict[str, Any] = {"rtol": float_rtol, "atol": float_atol}
    if np.asarray(expected).dtype.kind in "iu":
        tolerances = {}
        if mismatch_indices and np.shape(actual) == np.shape(expected):
            places = np.argwhere(np.not_equal(actual, expected))[:5].tolist()
            fail_msg = f"{fail_msg or 'wrong output'}, first at {places}"
    assert_pass(actual, expected, fail_msg=fail_msg, print_pass=False, **tolerances)
    print_benchmark(bench)
    if ops and bench.npu:
        print(f"GFLOPS of the simulation: {ops / bench.npu.avg_us / 1000:{gflops_fmt}}")
    print("PASS!")
