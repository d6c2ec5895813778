"""Watch each device's users, scheduled or not: their share of its time, waiting and memory.

On a terminal it runs until you press q. Into a pipe or a file it prints one view.

keys:
  up, down, k, j  choose a program
  +, -            raise or lower its job's priority
  s, r            suspend or resume it
  g               show a row for each job, or for each queue
  q               quit

example:
  xsched top --interval 0.5
"""

import argparse
import signal
import sys
import time
from collections.abc import Callable

from rich.console import Console, Group
from rich.live import Live

from xsched._cli.commands._options import seconds
from xsched._cli.top import keyboard, view
from xsched._cli.top.screen import Screen
from xsched._cli.top.watch import Watch

_FIRST_INTERVAL_S = 0.2
_PIPE_WIDTH = 160


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--interval", type=seconds, default=1, metavar="SECONDS", help="between views; default 1")
    add("--jobs", action="store_true", help="a row for each job, and not for each queue")
    add("--once", action="store_true", help="print one view, of one interval, and exit")


def run(options: argparse.Namespace) -> int:
    console = Console(width=None if sys.stdout.isatty() else _PIPE_WIDTH)
    watch = Watch(options.jobs)
    if options.once or not sys.stdout.isatty() or console.is_dumb_terminal:
        time.sleep(options.interval)
        watch.advance()
        lines = view.tables(watch.devices(), console.width)
        console.print(Group(*view.summary(watch), *(line.text for line in lines)))
        return 0
    screen = Screen(watch)
    time.sleep(min(options.interval, _FIRST_INTERVAL_S))
    while True:
        with (
            keyboard.listen() as wait,
            Live(console=console, screen=True, auto_refresh=False) as live,
        ):
            ending = _follow(watch, screen, live, wait, options.interval)
        if ending is None:
            return 0
        signal.raise_signal(ending)  # with the terminal given back; `fg` goes on from here
        if ending != signal.SIGTSTP:
            return 128 + ending


def _follow(
    watch: Watch,
    screen: Screen,
    live: Live,
    wait: Callable[[float], list[keyboard.Event]],
    interval_s: float,
) -> signal.Signals | None:
    """Until q, or the signal that it returns."""
    due = 0.0
    while True:
        if time.monotonic() >= due:
            watch.advance()
            due = time.monotonic() + interval_s
        live.update(Group(*screen.draw(*live.console.size)), refresh=True)
        for event in wait(due - time.monotonic()):
            if event in ("q", "Q"):
                return None
            if isinstance(event, str):
                screen.press(event)
            elif event != signal.SIGWINCH:
                return event
