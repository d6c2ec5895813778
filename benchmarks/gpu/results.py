"""Checks that programs print what they do bare, both alone and beside an urgent program."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from benchmarks.gpu.programs import TINY, YARDSTICK, build, company, queue_line, task
from benchmarks.gpu.report import OK, FailedError, Row, SkippedError, check
from benchmarks.gpu.rig import ROOT, Rig

CASES = {
    "cuda": ROOT / "tests/cuda/cases.c",
    "vulkan": ROOT / "tests/vulkan/cases.c",
    "opencl": YARDSTICK / "habits.c",
}
FORCED_CUTS = {"vulkan": "XSCHED_VULKAN_CUT=always", "opencl": "XSCHED_OPENCL_SLICE=always"}
CASE_LIMIT_S = 15


class Mode(NamedTuple):
    name: str
    prefix: Sequence[str]
    has_rival: bool = False


def modes(rig: Rig, *options: str) -> list[Mode]:
    return [
        Mode("bare", []),
        Mode("alone", rig.under(*options)),
        Mode("beside an urgent program", rig.under(*options), has_rival=True),
    ]


def tiny_program(rig: Rig) -> str:
    """Names the device. Being the first to be scheduled, it also builds the shim."""
    return queue_line(rig, rig.run(*rig.under("--verbose"), task(rig), *TINY))


# ---- The habits of an API's programs ----


def _compare_cases(bare: list[Row], scheduled: list[Row]) -> str:
    pairs = zip(bare, scheduled, strict=True)
    tried = [(before, after) for before, after in pairs if before.verdict == OK]
    changed = [after for before, after in tried if after != before]
    text = "; ".join(f"{row.what}: {row.text}" for row in changed)
    if any(row.verdict != SkippedError.word for row in changed):
        raise FailedError(text)
    if changed or not tried:
        raise SkippedError(text or "none passes bare")
    return f"all {len(tried)} as bare"


def _count_cases(bare: list[Row]) -> str:
    if untried := [f"{row.what}: {row.text}" for row in bare if row.verdict != OK]:
        raise SkippedError(f"{len(untried)} of {len(bare)} do not pass. {'; '.join(untried)}")
    return f"all {len(bare)} pass"


def cases(rig: Rig) -> Iterator[Row]:
    yield check("a tiny program", tiny_program, rig)
    program = build(rig, CASES[rig.api], "-DITERATIONS=100")
    names = rig.run(program, "--list").stdout.split()
    chosen = modes(rig)
    if rig.api in FORCED_CUTS:
        prefix = ["env", FORCED_CUTS[rig.api], *rig.under("--level=2")]
        chosen.append(Mode("with every cut forced", prefix))

    def play(mode: Mode, rig: Rig) -> list[Row]:
        def output(name: str) -> str:
            return rig.run(*mode.prefix, program, name, limit_s=CASE_LIMIT_S).stdout

        with company(rig, mode.has_rival):
            return [check(name, output, name) for name in names]

    played = rig.together(*(functools.partial(play, mode) for mode in chosen))
    yield check("the cases, bare", _count_cases, bare := next(played))
    for mode, rows in zip(chosen[1:], played, strict=True):
        yield check(f"the cases, {mode.name}", _compare_cases, bare, rows)


# ---- Other projects' clients, which print a line for each of their sections ----


def same_as_bare(rig: Rig, *command: object, **variables: str) -> str:
    def play(mode: Mode, rig: Rig) -> Row:
        def output() -> str:
            with company(rig, mode.has_rival):
                result = rig.run(*mode.prefix, *command, **variables)
            if mode.prefix:
                queue_line(rig, result)
            return result.stdout

        return check(mode.name, output)

    chosen = modes(rig, "--verbose")
    bare, *scheduled = rig.together(*(functools.partial(play, mode) for mode in chosen))
    if bare.verdict != OK or not (lines := bare.text.splitlines()):
        raise SkippedError(f"it does not run bare: {bare.text}")
    for row in scheduled:
        if row.verdict != OK:
            verdict = SkippedError if row.verdict == SkippedError.word else FailedError
            raise verdict(f"{row.what}: {row.text}")
        if row.text != bare.text:
            changed = sorted(set(lines) ^ set(row.text.splitlines()))
            text = f"{row.what}, these differ: {'; '.join(changed)}"
            again = play(chosen[0], rig)
            if again.verdict == OK and again.text != bare.text:
                raise SkippedError(f"two bare runs differ too. {text}")
            raise FailedError(text)
    if untried := [line for line in lines if ": raised " in line]:
        raise SkippedError(f"the rest is as bare, but even bare {'; '.join(untried)}")
    return f"all {len(lines)} results as bare, alone and beside an urgent program"
