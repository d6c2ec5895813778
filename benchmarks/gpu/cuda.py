"""The parts that only CUDA has. Its clients are in tests/cuda/on_gpu."""

from __future__ import annotations

import functools
import json
import math
import os
import shutil
import sys
from collections.abc import Callable, Iterator

from benchmarks.gpu import figures
from benchmarks.gpu.machine import CLIENTS_PYTHON as PYTHON
from benchmarks.gpu.programs import YARDSTICK, task
from benchmarks.gpu.report import FailedError, Row, SkippedError, check
from benchmarks.gpu.results import same_as_bare, tiny_program
from benchmarks.gpu.rig import ROOT, XSCHED, Rig

CLIENTS = ROOT / "tests/cuda/on_gpu"
CAP_MIB = 512
BESIDE_TRAINING = {"p99": (0, 1.10), "leftover_used": (0.85, math.inf)}
# torchtask.py's arguments, up to its seconds and after them.
TRAINING, BACK_TO_BACK = [YARDSTICK / "torchtask.py", 100, 0, 0], ["b", 1000, 0]


def later(
    what: str, function: Callable[..., str], *arguments: object, **options: object
) -> Callable[[Rig], Row]:
    """Makes a check into a job for `Rig.together`."""
    return lambda rig: check(what, function, rig, *arguments, **options)


# ---- First contact ----


def _look_ups(rig: Rig) -> str:
    def answers(prefix: list[str], rig: Rig) -> list[str]:
        return rig.run(*prefix, sys.executable, CLIENTS / "look_ups.py").stdout.splitlines()[:-1]

    bare, scheduled = rig.together(*(functools.partial(answers, p) for p in ([], rig.under())))
    if changed := sorted(set(scheduled) ^ set(bare)):
        raise FailedError("; ".join(changed))
    return f"all {len(bare)} names and flags resolve as bare, at every version"


def start(rig: Rig) -> Iterator[Row]:
    yield check("a tiny program", tiny_program, rig)
    yield check("look-ups", _look_ups, rig)


# ---- Results ----


def torch_results(rig: Rig) -> Iterator[Row]:
    what = "PyTorch's inference, training and graphs"
    yield check(what, same_as_bare, rig, PYTHON, CLIENTS / "torch_program.py")


def torch_compile(rig: Rig) -> Iterator[Row]:
    yield check("`torch.compile`", same_as_bare, rig, PYTHON, CLIENTS / "torch_compile.py")


def _cuda_c(rig: Rig, stream: str) -> str:
    nvcc = shutil.which("nvcc", path=f"{os.environ['PATH']}:/usr/local/cuda/bin") or "nvcc"
    options = ["-arch=native", f"--default-stream={stream}", "-o", rig.folder / f"c-{stream}"]
    try:
        rig.run(nvcc, *options, CLIENTS / "runtime.cu")
    except FailedError as error:
        raise SkippedError(f"nvcc: {error}") from None
    return same_as_bare(rig, options[-1])


def other_clients(rig: Rig) -> Iterator[Row]:
    expandable = {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"}
    torch = PYTHON, CLIENTS / "torch_program.py"
    yield from rig.together(
        later("PyTorch with expandable segments", same_as_bare, *torch, **expandable),
        later("JAX", same_as_bare, PYTHON, CLIENTS / "jax_program.py"),
        later("CuPy", same_as_bare, PYTHON, CLIENTS / "cupy_program.py"),
        later("CUDA C, with the legacy default stream", _cuda_c, "legacy"),
        later("CUDA C, with a default stream for each thread", _cuda_c, "per-thread"),
    )


# ---- Launches that go round the shim ----


def _commands_completed(rig: Rig) -> int:
    while True:
        queues = json.loads(rig.run(XSCHED, "list", "--json").stdout)
        if all(queue["state"] == "idle" for queue in queues):
            return sum(queue["commands_completed"] for queue in queues)


def _compare_counts(theirs: str, ours: int) -> str:
    if not theirs.isdigit() or not int(theirs):
        raise SkippedError(f"the profiler gave: {theirs}")
    text = f"the profiler saw {theirs} kernels and transfers, and xsched {ours}"
    if ours < int(theirs):
        raise FailedError(f"{text}: the rest went round the shim")
    return text


def count_launches(rig: Rig, *command: object) -> Iterator[Row]:
    """For each section, the client prints its name, and then its count. It waits after each."""
    with rig.start(*rig.under(), *command) as program:
        for number in range(0, sys.maxsize, 2):
            if (name := program.line(number)) is None:
                return
            before = _commands_completed(rig)
            program.send_line()
            theirs = program.line(number + 1) or "nothing"
            yield check(name, _compare_counts, theirs, _commands_completed(rig) - before)
            program.send_line()


def torch_launches(rig: Rig) -> Iterator[Row]:
    _require_torch(rig)
    yield from count_launches(rig, PYTHON, CLIENTS / "torch_launches.py")


# ---- PyTorch's figures ----


def _require_torch(rig: Rig) -> None:
    def why_not() -> str:
        try:
            rig.run(PYTHON, *TRAINING, 0, *BACK_TO_BACK)
        except FailedError as error:
            return f"PyTorch does not run bare, so set CUDA_PYTHON: {error}"
        return ""

    if cause := rig.once("torch", why_not):
        raise SkippedError(cause)


def _measure_torch(rig: Rig, targets: figures.Targets, seconds: int, *arguments: str) -> str:
    _require_torch(rig)
    rig.once("queue", lambda: tiny_program(rig))  # or the bare copy would end while a shim is built
    options = ["--api=torch", "--no-spread", f"--seconds={seconds}"]
    return figures.contend(rig, targets, *arguments, *options, CUDA_PYTHON=PYTHON)


def torch_alone(rig: Rig) -> Iterator[Row]:
    # torchtask.py infers for a workload of few kernels, and trains for one of many.
    runs = {
        "eager inference, which its launches bound": "long",
        "training, overlapped with work on the host": "ahead",
    }
    for what, workload in runs.items():
        arguments = "overhead", workload, figures.wrap(rig)
        yield check(what, _measure_torch, rig, figures.ALONE, 7, *arguments)


def torch_priority(rig: Rig) -> Iterator[Row]:
    both = figures.wrap(rig, "--priority={priority}")
    nice = figures.wrap(rig, "--priority=-1", flag="--wrap-low")
    runs = {
        "inference beside training, both scheduled": (BESIDE_TRAINING, 12, both),
        "with only the training under `-p -1`": (figures.NICE, 8, nice),
        "with no scheduler": ({}, 5),
    }
    for what, (targets, seconds, *wraps) in runs.items():
        yield check(what, _measure_torch, rig, targets, seconds, "priority", "short", *wraps)


# ---- Caps and suspension ----


def _within_cap(rig: Rig, *command: object, **variables: str) -> str:
    """The client prints the MiB that it is told of, or got. Each must be near the cap."""
    lines = rig.run(*rig.under(f"--memory={CAP_MIB}MiB"), *command, **variables).stdout.splitlines()
    text = f"under a cap of {CAP_MIB} MiB: {'; '.join(lines)}"
    found = [line.partition(": ")[2] for line in lines]
    if any(value.isdigit() and not CAP_MIB / 2 < int(value) <= CAP_MIB for value in found):
        raise FailedError(text)
    if not found or not all(map(str.isdigit, found)):
        raise SkippedError(text)
    return text


def _torch_within_cap(rig: Rig, allocator: str) -> str:
    _require_torch(rig)
    return _within_cap(rig, PYTHON, CLIENTS / "torch_memory.py", PYTORCH_CUDA_ALLOC_CONF=allocator)


def _suspend_torch(rig: Rig) -> str:
    _require_torch(rig)
    return figures.suspension(rig, PYTHON, *TRAINING, 4, *BACK_TO_BACK, busy_from_line=1)


def caps_and_suspension(rig: Rig) -> Iterator[Row]:
    allocators = "backend:native", "expandable_segments:True", "backend:cudaMallocAsync"
    yield from rig.together(
        later("the driver API and NVML", _within_cap, sys.executable, CLIENTS / "memory.py"),
        later("suspending cutask", figures.suspension, task(rig), 10, 128, 100, 4),
        *(later(f"PyTorch with `{name}`", _torch_within_cap, name) for name in allocators),
        later("suspending PyTorch's training", _suspend_torch),
    )
