"""Watch each device's queues: their share of its time, their waiting, and their preemptions.

On a terminal it runs until Ctrl-C. Into a pipe or a file it prints one view.

example:
  xsched top --interval 0.5
"""

import argparse
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.table import Table
from rich.text import Text

from xsched._client import request
from xsched._commands._options import seconds
from xsched._errors import XschedError
from xsched._terminal import printable

_Record = dict[str, Any]
_COLUMNS = ["ID", "PID", "LV", "PRIO", "ASKS", "SHARE", "WAIT", "PREEMPT", "CMD/S", "STATE"]
_STYLES = {"running": "green", "waiting": "yellow", "suspended": "red", "idle": "dim"}
_TOTALS = ("busy_us", "waited_us", "commands_completed")


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--interval", type=seconds, default=1, metavar="SECONDS", help="between views; default 1")
    add("--once", action="store_true", help="print one view, of one interval, and exit")


def run(options: argparse.Namespace) -> int:
    is_live = sys.stdout.isatty() and not options.once
    console = Console(width=None if sys.stdout.isatty() else 160)
    before = _look()
    if not is_live:
        time.sleep(options.interval)
        console.print(Group(*_view(before, _look(), console.width)))
        return 0
    with Live(console=console, screen=True, auto_refresh=False) as live:
        time.sleep(min(options.interval, 0.2))
        while True:
            now = _look()
            live.update(Group(*_view(before, now, console.width)), refresh=True)
            before = now
            time.sleep(options.interval)


def _look() -> _Record:
    try:
        return request("status") | request("list")
    except XschedError as error:
        return {"trouble": str(error), "queues": []}


def _plain(text: object, style: str = "") -> Text:
    """Unlike a str, a Text is never read as markup."""
    return Text(printable(text), style, no_wrap=True, overflow="ellipsis")


def _view(before: _Record, now: _Record, width: int) -> Iterator[RenderableType]:
    if "trouble" in now:
        yield _plain(now["trouble"])
        return
    yield _plain(f"policy {now['policy']}, {len(now['queues'])} queues")
    if now["failure"]:
        yield _plain(now["failure"], "red")
    same_server = before.get("pid") == now["pid"]
    earlier = {queue["id"]: queue for queue in before["queues"] if same_server}
    elapsed_s = max(now["now_us"] - before.get("now_us", 0), 1) / 1e6
    devices = defaultdict(list)
    for queue in now["queues"]:
        old = earlier.get(queue["id"], queue)
        rates = {name: max(queue[name] - old[name], 0) / elapsed_s for name in _TOTALS}
        devices[queue["device"]].append(queue | rates)
    for device, queues in sorted(devices.items()):
        busy = min(sum(queue["busy_us"] for queue in queues) / 1e6, 1)
        yield Text()
        yield _plain(f"{device} ({queues[0]['platform']}): {busy:.0%} busy", "bold")
        yield _table(queues, width)


def _table(queues: list[_Record], width: int) -> Table:
    # Queues that have work in flight together divide the device between them.
    whole_us = max(sum(queue["busy_us"] for queue in queues), 1e6)
    table = Table(box=None, pad_edge=False, padding=(0, 1, 0, 0), header_style="dim")
    for heading in _COLUMNS:
        table.add_column(heading, justify="left" if heading == "STATE" else "right", no_wrap=True)
    table.add_column("COMMAND", max_width=max(width - 66, 8))
    for queue in sorted(queues, key=lambda queue: (-queue["busy_us"], queue["id"])):
        cells = [
            *(queue[name] for name in ("id", "pid", "level", "priority")),
            "-" if queue["utilization"] is None else f"{queue['utilization']}%",
            f"{queue['busy_us'] / whole_us:.0%}",
            f"{min(queue['waited_us'] / 1e6, 1):.0%}",
            queue["preemptions"],
            f"{queue['commands_completed']:.0f}",
        ]
        state = _plain(queue["state"], _STYLES[queue["state"]])
        table.add_row(*map(_plain, cells), state, _plain(queue["command"]))
    return table
