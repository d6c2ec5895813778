"""Times a design's runs. The times are the simulation's own, and say nothing of an NPU's."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from xsched_npu_sim._compiler.source import mistake

__all__ = ["BenchmarkResult", "Stats", "print_benchmark", "run_iters"]


class Stats(NamedTuple):
    avg_us: float
    min_us: float
    max_us: float


class BenchmarkResult(NamedTuple):
    e2e: Stats
    """Whole calls."""
    npu: Stats | None
    """From launch to completion, if the function tells that."""


def _in_microseconds(nanoseconds: list[int]) -> Stats:
    return Stats(*(summary(nanoseconds) / 1000 for summary in (statistics.fmean, min, max)))


def run_iters(
    fn: Callable[..., Any], *args: Any, warmup: int = 0, iters: int = 1, **kwargs: Any
) -> BenchmarkResult:
    if iters < 1 or warmup < 0:
        raise mistake(f"cannot time {iters} runs after {warmup}")
    for _ in range(warmup):
        fn(*args, **kwargs)
    calls, runs = [], []
    for _ in range(iters):
        start = time.perf_counter_ns()
        returned = fn(*args, **kwargs)
        calls.append(time.perf_counter_ns() - start)
        candidates = (returned, *returned) if isinstance(returned, tuple) else (returned,)
        runs += [item.npu_time for item in candidates if hasattr(item, "npu_time")]
    return BenchmarkResult(_in_microseconds(calls), _in_microseconds(runs) if runs else None)


def print_benchmark(result: BenchmarkResult) -> None:
    for what, stats in (("NPU time", result.npu), ("End-to-end", result.e2e)):
        if stats:
            times = " / ".join(f"{value:.1f}" for value in stats)
            print(f"{what} of the simulation (avg/min/max us): {times}")
