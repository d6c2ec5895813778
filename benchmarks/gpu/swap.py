"""Two programs that each need 70% of the free memory. They are the tenants of tests/swap."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.gpu.programs import build
from benchmarks.gpu.report import FailedError, Row, SkippedError, check
from benchmarks.gpu.rig import ROOT, XSCHED, Program, Rig

TESTS = ROOT / "tests" / "swap"
# A job that can't swap takes the rest of a large GPU, so that the host needs little time and room.
MOST_FREE_MIB = 6144
BLOCK_MIB = 1024
SEEDS = 0, 3


class Tenant:
    """See tests/swap/tenant.h."""

    def __init__(self, program: Program) -> None:
        self._program, self._asked = program, 0
        self._expect_line()

    def _expect_line(self) -> str:
        if (line := self._program.line(self._asked)) is None:
            raise FailedError("a tenant has ended")
        return line

    def ask(self, command: str) -> str:
        self._program.process.stdin.write(f"{command}\n".encode())
        self._asked += 1
        return self._expect_line()

    def take(self, mib: int) -> bool:
        sizes = (min(BLOCK_MIB, mib - start) for start in range(0, mib, BLOCK_MIB))
        return all(self.ask(f"allocate {size}") == "ok" for size in sizes)

    def verify(self) -> None:
        if self.ask("check") != "right":
            raise FailedError("its memory has changed")

    def finish(self) -> None:
        self._program.process.stdin.close()
        if "xsched: " in (errors := self._program.finish().stderr):
            raise FailedError(errors)


@contextlib.contextmanager
def _tenants(
    rig: Rig, program: Path, prefix: Sequence[str]
) -> Iterator[tuple[Tenant, Tenant, int]]:
    """Gives two that have nothing yet, and the MiB that each should take."""
    with contextlib.ExitStack() as stack:
        ballast, first, second = (
            Tenant(stack.enter_context(rig.start(*words, program)))
            for words in (prefix and rig.under(), prefix, prefix)
        )
        if not ballast.take(int(ballast.ask("room")) - MOST_FREE_MIB):
            raise SkippedError("the free memory could not be allocated")
        yield first, second, int(ballast.ask("room")) * 7 // 10


def _bare(rig: Rig, program: Path) -> str:
    with _tenants(rig, program, []) as (first, second, mib):
        if not first.take(mib):
            raise SkippedError(f"even the first can't have {mib} MiB")
        if second.take(mib):
            raise SkippedError("the driver gives more than it has, so nothing will need to move")
    return f"the first has {mib} MiB, and the second fails"


def _in_turn(rig: Rig, program: Path) -> str:
    with _tenants(rig, program, rig.under("--swap")) as (first, second, mib):
        if not (first.take(mib) and second.take(mib)):
            raise FailedError(f"no room was made. {rig.run(XSCHED, 'list').stdout[-300:]}")
        seconds = [float(job.ask("work")) for job in (first, second) * 2]
        alone_s = float(second.ask("work"))
        for job in (second, first):
            job.verify()
        for job in (first, second):
            job.finish()
    times = ", ".join(f"{each:.2f}" for each in seconds)
    return f"{mib} MiB each, unchanged. Requests took {times} s, and {alone_s:.3f} s with no swap"


def _suspension(rig: Rig, program: Path) -> str:
    with rig.start(*rig.under("--swap"), program) as running:
        job, target = Tenant(running), f"--pid={running.process.pid}"
        job.take(int(job.ask("room")) // 100)
        job.ask("spin")
        began = time.monotonic()
        said = rig.run(XSCHED, "suspend", "--swap", target).stdout
        took_s = time.monotonic() - began
        rig.run(XSCHED, "resume", target)
        job.verify()
        job.finish()
    return f"after {took_s:.2f} s, {said}"


def _random_programs(rig: Rig) -> str:
    program = build(rig, TESTS / "vulkan_random.c")
    bare = rig.run(program, *SEEDS)
    ours = rig.run(*rig.under("--swap"), program, *SEEDS, XSCHED_VULKAN_SWAP="always")
    if ours.stdout != bare.stdout or "xsched: forced" not in ours.stderr:
        raise FailedError(f"{ours.stderr} {ours.stdout} Bare: {bare.stdout}")
    return f"as bare. {ours.stderr}"


def two_tenants(rig: Rig) -> Iterator[Row]:
    program = build(rig, TESTS / f"{rig.api}_tenant.c", "-Wl,--no-as-needed", "-lm")
    yield check("a busy job under `suspend --swap`", _suspension, rig, program)
    yield check("two programs, bare", _bare, rig, program)
    yield check("two programs, under `--swap`", _in_turn, rig, program)
    if rig.api == "vulkan":
        yield check("a swap before every submit", _random_programs, rig)
