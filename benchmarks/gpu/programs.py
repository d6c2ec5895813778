"""Builds the C programs of an API, and runs the yardstick's."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path

from xsched_cuda._locate import find_driver, find_header

from benchmarks.gpu.machine import appended
from benchmarks.gpu.report import FailedError, SkippedError
from benchmarks.gpu.rig import ROOT, Output, Rig
from benchmarks.yardstick.contend import FOREGROUND, LIBRARIES, TASKS
from xsched import XschedError

YARDSTICK = ROOT / "benchmarks" / "yardstick"
TINY = (1, 2, 10, 0)


def compiler_variables(rig: Rig) -> dict[str, str]:
    if rig.api != "cuda":
        return {}
    try:
        header, driver = find_header(), find_driver()
    except XschedError as error:
        raise SkippedError(str(error)) from None
    return appended("CPATH", header.parent) | appended("LIBRARY_PATH", driver.parent)


def build(rig: Rig, source: Path, *flags: str) -> Path:
    (folder := rig.folder / rig.api).mkdir(exist_ok=True)
    for shader in source.parent.glob("*.comp") if rig.api == "vulkan" else ():
        rig.run("glslc", "-mfmt=c", "-o", folder / f"{shader.stem}.inc", shader)
    options = ["-O2", "-w", "-D_GNU_SOURCE", "-pthread", f"-I{folder}", *flags]
    command = ["cc", *options, "-o", folder / source.stem, source, LIBRARIES[rig.api], "-ldl"]
    rig.run(*command, **compiler_variables(rig))
    return folder / source.stem


def task(rig: Rig) -> Path:
    """Gives the yardstick's program. Skips the part if that cannot run bare."""

    def try_bare() -> Path | str:
        try:
            rig.run(program := build(rig, YARDSTICK / TASKS[rig.api]), *TINY, limit_s=20)
        except FailedError as error:
            return f"no {rig.api} program runs here, even bare: {error}"
        return program

    if isinstance(found := rig.once("task", try_bare), str):
        raise SkippedError(found)
    return found


def tasks_of(output: Output) -> list[tuple[float, float]]:
    """Gives the start and the length of each task, in seconds of the monotonic clock."""
    result = json.loads(output.stdout.splitlines()[-1])
    if not result["correct"]:
        raise FailedError("the result is wrong")
    return [(start / 1e6, length / 1e6) for start, length in result["tasks"]]


def queue_line(rig: Rig, output: Output) -> str:
    """Gives what `xsched run --verbose` has said of the first queue. Any other remark fails."""
    ours = [line for line in output.stderr.splitlines() if line.startswith("xsched: ")]
    remarks = [line for line in ours if not line.startswith(f"xsched: scheduling {rig.api} queue")]
    if remarks or not ours:
        raise FailedError(" ".join(remarks) or "it was not scheduled")
    return ours[0].removeprefix("xsched: ")


@contextlib.contextmanager
def company(rig: Rig, has_rival: bool) -> Iterator[None]:
    """Keeps an urgent program running meanwhile, if there is to be one."""
    if not has_rival:
        yield
        return
    with rig.start(*rig.under("--priority=1"), task(rig), *FOREGROUND, 600, "p") as rival:
        rival.line(0)
        yield
        if rival.process.poll() is not None:
            raise FailedError("the urgent program beside it has ended")
