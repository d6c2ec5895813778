"""Show the queues being scheduled, one to a row.

example:
  xsched list --json
"""

import argparse
import json
from typing import Any

from xsched._client import NoServerError, request
from xsched._terminal import print_table

_HEADINGS = ["ID", "PID", "PLATFORM", "DEVICE", "LEVEL", "PRIORITY", "STATE", "DONE", "BUSY"]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print an array of objects")


def _row(queue: dict[str, Any]) -> list[object]:
    fields = ("id", "pid", "platform", "device", "level", "priority", "state", "commands_completed")
    sliced, whole = queue["launches_sliced"], queue["launches_whole"]
    slicing = f"{sliced}/{whole}" if sliced or whole else "-"
    busy = f"{queue['busy_us'] / 1e6:.2f}s"
    return [*(queue[field] for field in fields), busy, slicing, queue["command"][:60]]


def run(options: argparse.Namespace) -> int:
    try:
        queues = request("list")["queues"]
    except NoServerError:
        queues = []
    if options.json:
        print(json.dumps(queues, indent=2))
        return 0
    print_table([*_HEADINGS, "SLICED/WHOLE", "COMMAND"], map(_row, queues))
    for queue in queues:
        if queue["why_whole"]:
            print_table([f"queue {queue['id']} ran launches whole:", queue["why_whole"]], [])
    return 0
