"""Show who has used the devices, with programs that have ended and earlier servers' too.

BUSY is time with work on a device, divided where it overlapped, and WAITED is time ready with
nothing on it. PEAK MEMORY is the most that any one job held on one device.

examples:
  xsched usage --since 1h
  xsched usage --since 2026-01-01 --by user --csv
"""

import argparse
import csv
import json
import sys
import time
from datetime import datetime
from pathlib import Path

from xsched._base.errors import XschedError
from xsched._base.paths import socket_path, state_folder
from xsched._base.sizes import format_size
from xsched._base.spans import format_span, parse_span_s
from xsched._base.terminal import encode_stdout, print_table, printable, warn
from xsched._cli.commands._options import option_type
from xsched._server import history
from xsched._server.client import NoServerError, request
from xsched._server.history import Tenant, Usage

_FIGURES = Usage._fields[1:]
_PATIENCE_S = 15


def _moment_s(text: str) -> float:
    try:
        is_date = "-" in text[1:]
        moment_s = datetime.fromisoformat(text).timestamp() if is_date else None
    except (ValueError, OverflowError):
        raise XschedError(f"{text!r} is not a date: give one such as 2026-01-31 14:00") from None
    return max(time.time() - parse_span_s(text) if moment_s is None else moment_s, 0)


def _columns(text: str) -> list[str]:
    names = [name.strip() for name in text.lower().split(",")]
    if not set(names) <= set(Tenant._fields):
        raise XschedError(f"choose from {', '.join(Tenant._fields)}, not {text!r}")
    return names


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    when = "so long ago, such as 30min, 1h or 7d, or a date; default: all that is kept"
    add("--since", type=option_type(_moment_s), default=0, metavar="WHEN", help=when)
    rows = "a row for each user, command, device or job; several with commas; default: all four"
    add("--by", type=option_type(_columns), action="extend", metavar="WHAT", help=rows)
    add = parser.add_mutually_exclusive_group().add_argument
    add("--json", action="store_true", help="print an array of objects")
    add("--csv", action="store_true", help="print the same as CSV")


def run(options: argparse.Namespace) -> int:
    by = list(dict.fromkeys(options.by or Tenant._fields))
    start_s = history.round_down(options.since, time.time())
    path = _bring_up_to_date()
    rows = history.summarize(path, start_s, by) if path and path.exists() else []
    if options.json:
        keys = [*by, *_FIGURES]
        objects = [dict(zip(keys, (*row.names, *row[1:]), strict=True)) for row in rows]
        print(json.dumps(objects, indent=2))
    elif options.csv:
        encode_stdout("strict", "utf-8")
        writer = csv.writer(sys.stdout, lineterminator="\n")
        writer.writerow([*by, *_FIGURES])
        writer.writerows([*map(_as_text, row.names), *row[1:]] for row in rows)
    else:
        if start_s:
            print(f"Since {datetime.fromtimestamp(start_s)}")
        print_table([*map(str.upper, by), "BUSY", "WAITED", "PEAK MEMORY"], map(_for_people, rows))
    return 0


def _bring_up_to_date() -> Path | None:
    """Has the server write what it has, and returns where."""
    try:
        state = request("history", write=True)
        wanted, deadline = state["handed_over"], time.monotonic() + _PATIENCE_S
        while state["finished"] < wanted and time.monotonic() < deadline:
            time.sleep(0.005)
            state = request("history")
    except XschedError as error:
        if not isinstance(error, NoServerError):
            warn(f"the latest use may be missing: {error}")
        return state_folder(socket_path()) / history.FILE_NAME
    if state["failure"] or state["finished"] < wanted:
        warn(f"the latest use is missing: {state['failure'] or 'the disk is slow'}")
    elif not state["is_on"]:
        warn("the server adds nothing to this, since config.toml has `history = false`")
    return Path(state["path"]) if state["path"] else None


def _as_text(name: str) -> str:
    """A spreadsheet would run a cell that starts like a formula, and some split cells at a `;`."""
    text = printable(name).replace(";", "\\x3b")
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _for_people(row: Usage) -> list[str]:
    memory = format_size(row.peak_memory_bytes) if row.peak_memory_bytes else "-"
    return [*row.names, format_span(row.busy_us), format_span(row.waited_us), memory]
