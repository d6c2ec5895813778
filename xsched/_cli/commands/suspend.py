"""Hold a running job's queues until `xsched resume`, or until the server ends.

Work already on the device stops as soon as the queue's level allows. Nothing is lost.

With --swap, that work ends first, and then the job's memory moves to the host. The job must have
been started with --swap. Its memory comes back when it next has work, after `xsched resume`.

examples:
  xsched suspend --pid 4321
  xsched suspend --swap --name llama-server
"""

import argparse
import time
from collections.abc import Collection
from typing import Any

from xsched._base.errors import XschedError
from xsched._base.sizes import format_size
from xsched._base.terminal import printable
from xsched._cli.commands import _cells
from xsched._cli.commands._targets import add_target_options, steer_targets
from xsched._server.client import request

_LOOK_EVERY_S = 0.02


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--swap", action="store_true", help="free its device memory too")
    add_target_options(parser)


def run(options: argparse.Namespace) -> int:
    answers = steer_targets(options, "suspend", suspended=True, swap=options.swap)
    if options.swap:
        _report(_await_moves({pid for answer in answers for pid in answer["pids"]}))
    return 0


def _await_moves(pids: Collection[int]) -> list[dict[str, Any]]:
    while True:
        rows = [row for row in request("list")["memory"] if row["pid"] in pids]
        if not any(row["is_leaving"] for row in rows):
            return rows
        time.sleep(_LOOK_EVERY_S)


def _report(rows: list[dict[str, Any]]) -> None:
    failures = []
    for row in rows:
        whose = f"{row['name']} (pid {row['pid']})"
        if row["swapped_bytes"]:
            moved = f"{format_size(row['swapped_bytes'])} is off {row['device']}"
            print(printable("; ".join([f"{whose}: {moved}", *_cells.staying(row)])))
        if why := _why_stays(row):
            failures.append(f"{whose} is suspended, but its memory stays: {why}")
    if failures:
        raise XschedError("; ".join(failures))


def _why_stays(row: dict[str, Any]) -> str | None:
    if row["swappable_bytes"]:
        return str(row["swap_failure"] or "it was resumed meanwhile")
    if row["swapped_bytes"] or not row["memory_bytes"]:
        return None
    return ", ".join(row["staying_bytes"]) or "it was not started with --swap"
