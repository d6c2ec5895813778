"""Measures with the yardstick, and judges its figures."""

from __future__ import annotations

import json
import math
import shlex
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from statistics import mean, median

from benchmarks.gpu.programs import (
    YARDSTICK,
    company,
    compiler_variables,
    queue_line,
    task,
    tasks_of,
)
from benchmarks.gpu.report import FailedError, MissedError, Row, SkippedError, check
from benchmarks.gpu.results import tiny_program
from benchmarks.gpu.rig import XSCHED, Rig
from benchmarks.yardstick.contend import SHAPES

Targets = Mapping[str, tuple[float, float]]
ALONE = {"slowdown": (0, 1.02)}
BOTH = {"p50": (0, 1.10), "p95": (0, 1.25), "p99": (0, 1.6), "leftover_used": (0.92, math.inf)}
NICE = {"p50": (0, 1.20), "p95": (0, 1.40), "leftover_used": (0.85, math.inf)}
SHARE = {"share_of_75": (73, 77)}
LIMIT = {"percent": (28, 32)}
NICE_ALONE = {"percent": (92, math.inf)}
# What the yardstick's tasks last on two CPU cores. A GPU needs far more iterations for that.
TASK_S = {"foreground": 0.004, "short": 0.040, "long": 0.080}


def judge(figures: Mapping[str, float], targets: Targets) -> str:
    text = ", ".join(f"{name} {value:.3f}" for name, value in figures.items())
    if missed := [
        name for name, (low, high) in targets.items() if not low <= figures[name] <= high
    ]:
        raise MissedError(f"{text}. Outside its target: {', '.join(missed)}")
    return text


def shape(rig: Rig, name: str) -> tuple[int, int, int]:
    """Gives a workload, with the iterations that make its tasks last as long as they should."""
    kernels, groups, first = SHAPES[name]

    def calibrate() -> int:
        iterations = first
        for _ in range(4):
            output = rig.run(task(rig), kernels, groups, iterations, 0.1)
            ratio = TASK_S[name] / median(length for _, length in tasks_of(output))
            iterations = math.ceil(iterations * ratio)
            if 1 / 2 < ratio < 2:
                break
        return iterations

    return kernels, groups, rig.once(name, calibrate) if name in TASK_S else first


def contend(rig: Rig, targets: Targets, *arguments: str, **variables: str) -> str:
    output = rig.run(sys.executable, YARDSTICK / "contend.py", *arguments, **variables)
    if any(word.startswith("--wrap") for word in arguments):
        queue_line(rig, output)
    return judge(json.loads(output.stdout), targets)


def wrap(rig: Rig, *options: str, flag: str = "--wrap") -> str:
    return f"{flag}={shlex.join(rig.under('--verbose', *options))}"


def measure(rig: Rig, targets: Targets, scenario: str, workload: str, *options: str) -> str:
    """Runs contend.py with the API's own program."""
    names = [workload, *{"priority": ["foreground"], "share": ["short"]}.get(scenario, [])]
    arguments = [f"--iterations={name}={shape(rig, name)[2]}" for name in names]
    has_short_cycles = scenario == "overhead" and workload != "ahead"
    seconds = 4 if has_short_cycles else 8  # two cycles, or more
    arguments += [f"--api={rig.api}", f"--seconds={seconds}", *options]
    if " on cpu " not in rig.once("queue", lambda: tiny_program(rig)):
        arguments.append("--no-spread")
    return contend(rig, targets, scenario, workload, *arguments, **compiler_variables(rig))


def throughput(rig: Rig, targets: Targets, option: str, *, has_rival: bool = False) -> str:
    """Judges a job's throughput, as a percentage of a bare one's alone."""

    def task_s(prefix: Sequence[str], seconds: float) -> float:
        tasks = tasks_of(rig.run(*prefix, task(rig), *shape(rig, "short"), seconds))
        return mean(length for _, length in tasks)

    bare_s = rig.once("bare task", lambda: task_s([], 0.5))
    with company(rig, has_rival):
        return judge({"percent": 100 * bare_s / task_s(rig.under(option), 2)}, targets)


def suspension(rig: Rig, *command: object, busy_from_line: int = 0) -> str:
    """Suspends for a second a program that is busy for longer."""
    with rig.start(*rig.under("--verbose"), *command) as program:
        program.line(busy_from_line)
        time.sleep(0.3)
        rig.run(XSCHED, "suspend", "--pid", program.process.pid)
        time.sleep(0.5)  # for what a lone program had launched ahead
        stopped = time.monotonic()
        time.sleep(0.5)
        resumed = time.monotonic()
        rig.run(XSCHED, "resume", "--pid", program.process.pid)
        queue_line(rig, output := program.finish())
    ends = [start + length for start, length in tasks_of(output)]
    during = sum(stopped < end < resumed for end in ends)
    before, after = sum(end < stopped for end in ends), sum(end > resumed for end in ends)
    text = f"{before} tasks ended before, {during} meanwhile and {after} afterwards"
    if during or not after:
        raise FailedError(text)
    if before < 2:
        raise SkippedError(f"it was too slow to tell: {text}")
    return text


def _priorities(
    rig: Rig, workload: str, *, shader: Sequence[str] = (), ours: Sequence[str] = ()
) -> dict[str, tuple[object, ...]]:
    """Gives the runs of an urgent task beside a workload, with flags for contend.py and for us."""
    title = " ".join([workload, *shader, *ours])
    both = wrap(rig, "--priority={priority}", *ours)
    nice = wrap(rig, "--priority=-1", *ours, flag="--wrap-low")
    return {
        f"`{title}`, both scheduled": (BOTH, "priority", workload, both, *shader),
        f"`{title}`, only the batch job at `-p -1`": (NICE, "priority", workload, nice, *shader),
    }


def yardstick(rig: Rig) -> Iterator[Row]:
    runs = _priorities(rig, "short")
    runs["`short`, with no scheduler"] = ({}, "priority", "short")
    runs["`short`, alone"] = (ALONE, "overhead", "short", wrap(rig))
    if rig.api == "vulkan":
        runs |= _priorities(rig, "long", shader=["--by-length"])
    if rig.api == "cuda":  # which cannot cut a long kernel
        runs["`tiny`, alone"] = (ALONE, "overhead", "tiny", wrap(rig))
        runs["`ahead`, alone"] = (ALONE, "overhead", "ahead", wrap(rig))
    else:
        runs |= _priorities(rig, "long", ours=["--level=2"])
    runs["a split of 75:25"] = (SHARE, "share", "short", wrap(rig, "--utilization={share}"))
    yield check("`-p -1`, alone", throughput, rig, NICE_ALONE, "--priority=-1")
    for what, has_rival in {"alone": False, "beside an urgent program": True}.items():
        yield check(
            f"`--limit 30`, {what}", throughput, rig, LIMIT, "--limit=30", has_rival=has_rival
        )
    for what, arguments in runs.items():
        yield check(what, measure, rig, *arguments)
