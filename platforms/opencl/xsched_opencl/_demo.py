"""Run an urgent and a batch OpenCL program alone, together, and together with xsched.

The urgent one has a 4 ms task about every 20 ms, and the batch one never rests. They take turns
many times, since a machine's speed drifts. The demo uses a server of its own.

With xsched, first only the batch program has a prefix, `xsched run -p -1`, and then both have one.

example:
  xsched demo
"""

import argparse
import contextlib
import json
import os
import statistics
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence

from rich.console import Console
from rich.table import Table

import xsched
from xsched import XschedError
from xsched_opencl import _driver
from xsched_opencl._tenant import rounds_for_urgent_task
from xsched_opencl.plugin import OpenCL

_ROUNDS = 5
_CASES = _ALONE, _BARE, _NICE, _SCHEDULED = (
    "Each alone",
    "Together",
    "Batch at -p -1",
    "Both under xsched",
)
_Process = subprocess.Popen[str]
_Durations = dict[tuple[str, str], list[float]]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seconds", type=float, default=15, help="time to measure for; default 15")


@contextlib.contextmanager
def _tenant(role: str, rounds: int, prefix: Sequence[str] = ()) -> Iterator[_Process]:
    command = [*prefix, sys.executable, "-P", "-m", "xsched_opencl._tenant", role, str(rounds)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as p:
        try:
            yield p
        finally:
            p.kill()


def _work(seconds: float, *processes: _Process) -> list[list[float]]:
    try:
        for process in processes:
            print(seconds, file=process.stdin, flush=True)
        return [json.loads(next(process.stdout or iter(()))) for process in processes]
    except (StopIteration, BrokenPipeError):
        raise XschedError("one of the demo's programs has ended: try `xsched doctor`") from None


def _measure(seconds: float, progress: Console) -> _Durations:
    rounds = rounds_for_urgent_task(0.004)
    durations: _Durations = defaultdict(list)
    with contextlib.ExitStack() as stack:
        scheduler = stack.enter_context(xsched.Scheduler())
        run = ["env", f"XSCHED_SOCKET={scheduler.socket}", sys.executable, "-P", "-m", "xsched"]
        run += ["run", "--platform", "opencl", "--priority"]
        urgent, batch = (stack.enter_context(_tenant(role, rounds)) for role in ("urgent", "batch"))
        favoured = stack.enter_context(_tenant("urgent", rounds, [*run, "1", "--"]))
        # A CPU is slow to wake, so a task that follows a rest would take longer alone than beside
        # batch work. Alone, it is therefore timed with no rests.
        restless = stack.enter_context(_tenant("restless", rounds))
        nice = stack.enter_context(_tenant("batch", rounds, [*run, "-1", "--"]))
        yielding = stack.enter_context(_tenant("batch", rounds, [*run, "0", "--"]))
        turns = [
            (_ALONE, {"urgent": restless}),
            (_ALONE, {"batch": batch}),
            (_BARE, {"urgent": urgent, "batch": batch}),
            (_NICE, {"urgent": urgent, "batch": nice}),
            (_SCHEDULED, {"urgent": favoured, "batch": yielding}),
        ]
        progress.print("Compiling kernels")
        _work(0.05, urgent, restless, batch, nice, favoured, yielding)
        _work(0.3, favoured, yielding)
        for number in range(1, _ROUNDS + 1):
            progress.print(f"Measuring, round {number} of {_ROUNDS}")
            for case, tenants in turns:
                results = _work(seconds / _ROUNDS / len(turns), *tenants.values())
                for role, result in zip(tenants, results, strict=True):
                    durations[case, role] += result
    return durations


def _tabulate(durations: _Durations) -> Table:
    table = Table("", *_CASES)
    for percentile in (50, 95, 99):
        latencies = [
            statistics.quantiles(durations[case, "urgent"], n=100, method="inclusive")[
                percentile - 1
            ]
            for case in _CASES
        ]
        cells = (f"{value * 1000:.1f} ms ({value / latencies[0]:.2f}x)" for value in latencies)
        table.add_row(f"Urgent latency, p{percentile}", *cells)
    rates = [1 / statistics.mean(durations[case, "batch"]) for case in _CASES]
    table.add_row("Batch throughput", *(f"{rate:.1f}/s ({rate / rates[0]:.0%})" for rate in rates))
    return table


def _leave_the_scheduler() -> None:
    """The demo needs unscheduled programs too, also after `xsched enable`."""
    for name in ("OPENCL_LAYERS", "LD_PRELOAD"):
        paths = os.environ.pop(name, "").split(":")
        if others := ":".join(path for path in paths if "xsched_opencl" not in path):
            os.environ[name] = others


def run(options: argparse.Namespace) -> int:
    if not 1 <= options.seconds <= 3600:
        raise XschedError("--seconds must be from 1 to 3600")
    _leave_the_scheduler()
    os.environ["POCL_AFFINITY"] = "1"  # or Linux may leave all of PoCL's threads on one core
    platform = OpenCL()
    if why := platform.why_unavailable():
        raise XschedError(why)
    progress = Console(stderr=True, markup=False, highlight=False)
    device = _driver.first_device()
    name = _driver.ask("clGetDeviceInfo", device, _driver.loader().CL_DEVICE_NAME, "char[512]")
    progress.print(f"Preparing {name}")
    platform.shims()
    Console().print(_tabulate(_measure(options.seconds, progress)))
    return 0
