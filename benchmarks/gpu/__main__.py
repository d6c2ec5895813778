"""Tries xsched on this machine's GPU, and writes a report. See docs/testing-on-a-gpu.md.

It imports nothing of the tests, so that it runs where only xsched is installed.
"""

from __future__ import annotations

import argparse
import os
import signal
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from benchmarks.gpu import machine
from benchmarks.gpu.parts import PARTS, Part
from benchmarks.gpu.programs import task
from benchmarks.gpu.report import Report, row_for
from benchmarks.gpu.rig import Rig, interrupted


def play(part: Part, whole: Rig, report: Report) -> None:
    began = time.monotonic()
    deadline = min(began + part.limit_s, whole.deadline)
    own = replace(whole, api=part.api, deadline=deadline, is_cut_short=deadline == whole.deadline)
    report.begin_part(part.name)
    try:
        with own.apart() as rig:
            task(rig)
            for row in part.rows(rig):
                report.add(row)
    except Exception as error:
        report.add(row_for("this part", error))
    report.say(f"\nIt took {time.monotonic() - began:.0f} s.")


def play_all(parts: Sequence[Part], output: Path, seconds: float) -> int:
    """Returns the exit status."""
    report = Report(output / "gpu-report.md")
    with tempfile.TemporaryDirectory(prefix="xs-", ignore_cleanup_errors=True) as name:
        folder = Path(name)
        variables = {"XSCHED_CACHE_DIR": f"{folder}/cache", **os.environ}
        variables |= {"XSCHED_CONFIG": os.devnull}
        deadline = time.monotonic() + seconds
        plain = Rig("", folder, output / "gpu-log.txt", variables, deadline, is_cut_short=True)
        with_loaders = replace(plain, variables=plain.variables | machine.loader_variables(folder))
        report.say("# xsched on this machine's GPU\n\n```text")
        for text in machine.describe(with_loaders):
            report.say(text)
        report.say("```")
        for part in parts:
            play(part, plain if part.api == "cuda" else with_loaders, report)
    return report.close()


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/test_gpu.sh", description=__doc__)
    parser.add_argument("folder", type=Path, help="for gpu-report.md and gpu-log.txt")
    parser.add_argument("names", nargs="*", type=str.lower, help="APIs or parts; by default all")
    parser.add_argument("--seconds", type=float, default=520, help="for the whole run")
    options = parser.parse_intermixed_args()
    known = dict.fromkeys(name for part in PARTS for name in (part.api, part.name))
    if unknown := [name for name in options.names if name not in known]:
        sys.exit(f"test-gpu: nothing is called {unknown[0]!r}: choose from {', '.join(known)}")
    chosen = [part for part in PARTS if {part.api, part.name} & set(options.names or known)]
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, lambda *_: interrupted.set())
    try:
        options.folder.mkdir(parents=True, exist_ok=True)
        return play_all(chosen, options.folder.absolute(), options.seconds)
    except OSError as error:
        sys.exit(f"test-gpu: {error}")


if __name__ == "__main__":
    sys.exit(main())
