"""Show the queues being scheduled, one to a row, each with its job.

With --all, also the processes that use a device unscheduled.

example:
  xsched list --all --json
"""

import argparse
import json
import time
from typing import Any

from xsched._base.terminal import print_table, warn
from xsched._cli.commands import _cells
from xsched._outsiders import Survey
from xsched._server.client import NoServerError
from xsched._server.listing import NO_LISTING, listing

_Record = dict[str, Any]
_HEADINGS = ["ID", "JOB", "PID", "PLATFORM", "DEVICE", "LEVEL", "PRIORITY", "STATE", "DONE", "BUSY"]
_HEADINGS += ["SLICED/WHOLE", "MEMORY", "RANKED BY", "USER", "COMMAND"]
_SAMPLE_S = 0.25


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-a", "--all", action="store_true", help="unscheduled processes too")
    add("--json", action="store_true", help="print an array of objects")


def _listing() -> _Record:
    try:
        return listing()
    except NoServerError:
        return NO_LISTING


def _everyone() -> list[_Record]:
    survey = Survey()
    if survey.look(_listing()):
        time.sleep(_SAMPLE_S)  # a share takes two looks
    scheduled = _listing()
    others = survey.look(scheduled)
    for note in survey.blind_spots():
        warn(note)
    return [*scheduled["queues"], *others]


def _row(row: _Record) -> list[object]:
    fields = ("pid", "platform", "device", "level", "priority", "state", "commands_completed")
    sliced, whole = row.get("launches_sliced"), row.get("launches_whole")
    busy = [] if row["busy_us"] is None else [f"{row['busy_us'] / 1e6:.2f}s"]
    busy += [] if row.get("busy_percent") is None else [f"({row['busy_percent']:.0f}%)"]
    return [
        _cells.or_dash(row["id"]),
        _cells.job(row),
        *(_cells.or_dash(row[field]) for field in fields),
        " ".join(busy) or "-",
        f"{sliced}/{whole}" if sliced or whole else "-",
        _cells.memory(row),
        *(_cells.or_dash(row[field]) for field in ("ranked_by", "user")),
        _cells.command(row)[:60],
    ]


def run(options: argparse.Namespace) -> int:
    rows = _everyone() if options.all else _listing()["queues"]
    if options.json:
        print(json.dumps(rows, indent=2))
        return 0
    print_table(_HEADINGS, map(_row, rows))
    for row in rows:
        if row.get("why_whole"):
            print_table([f"queue {row['id']} ran launches whole:", row["why_whole"]], [])
    for row in {(row["pid"], row["device"]): row for row in rows if "swaps_out" in row}.values():
        if remarks := _cells.swapping(row):
            print_table([f"swap of pid {row['pid']}:", "; ".join(remarks)], [])
    return 0
