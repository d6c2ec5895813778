"""Runs the benchmarks, and writes their tables into docs/performance.md.

usage: python -m benchmarks [PART...]
Each part is a module here, and has a place on that page. Exits with 1 if a target is missed.
"""

import datetime
import os
import re
import subprocess
import sys
from pathlib import Path

from benchmarks.support import RUN_SECONDS
from tests.support import ROOT

PAGE = ROOT / "docs" / "performance.md"
PLACE = re.compile(r"(?s)<!-- bench (\w+) -->\n.*?<!-- end -->")
FIGURE = re.compile(r"(.+?): (.+?)(?: \(target: (.+)\)(?: (MISSED|INCONCLUSIVE))?)?")


def measure(part):
    """The part's rows, or None if it broke off."""
    command = [sys.executable, "-m", f"benchmarks.{part}"]
    rows = []
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=ROOT) as process:
        for line in process.stdout:
            print(line, end="", flush=True)
            if figure := FIGURE.fullmatch(line.rstrip()):
                rows.append(figure.groups(""))
    explained = any(missed for *_, missed in rows)
    return rows if rows and (process.returncode == 0 or explained) else None


def table(rows):
    lines = ["| What | Measured | Target |", "|---|---|---|"]
    for what, measured, target, missed in rows:
        lines.append(f"| {what} | {measured} | {target}{missed and f': **{missed.lower()}**'} |")
    processor = re.search(r"model name\s*: (.*)|$", Path("/proc/cpuinfo").read_text())[1]
    cores = len(os.sched_getaffinity(0))
    machine = f"{cores} cores ({processor or os.uname().machine})"
    runs = f", in runs of {RUN_SECONDS} s" if RUN_SECONDS else ""
    return "\n".join([*lines, "", f"Measured on {machine}, {datetime.date.today()}{runs}."])


def write(part, rows):
    text = f"<!-- bench {part} -->\n{table(rows)}\n<!-- end -->"
    PAGE.write_text(PLACE.sub(lambda at: text if at[1] == part else at[0], PAGE.read_text()))


def main(parts):
    known = PLACE.findall(PAGE.read_text())
    if unknown := set(parts) - set(known):
        sys.exit(f"there is no part {min(unknown)}: choose from {', '.join(known)}")
    failed = []
    for part in parts or known:
        print(f"== {part}", flush=True)
        if rows := measure(part):
            write(part, rows)
        if not rows or any(missed for *_, missed in rows):
            failed.append(part)
    if failed:
        sys.exit(f"missed a target, or broke off: {', '.join(failed)}")


if __name__ == "__main__":
    main(sys.argv[1:])
