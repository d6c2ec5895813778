"""Waits for keys and signals together, and leaves the terminal as it was found."""

import contextlib
import os
import re
import select
import signal
import termios
import tty
from collections.abc import Callable, Iterator

Event = str | signal.Signals
_SIGNALS = (signal.SIGWINCH, signal.SIGTSTP, signal.SIGTERM, signal.SIGQUIT)
# A whole escape sequence is one key, so that none of its letters is taken for another.
_KEY = re.compile(r"(?s)\x1b(?:\[[0-?]*[ -/]*[@-~]|O.|.)|.")
_NAMES = {"\x1b[A": "up", "\x1bOA": "up", "\x1b[B": "down", "\x1bOB": "down"}
_STDIN = 0


@contextlib.contextmanager
def listen() -> Iterator[Callable[[float], list[Event]]]:
    """Gives a function that waits for events, for so many seconds at most."""
    with contextlib.ExitStack() as undo:
        signals, waker = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        undo.callback(os.close, signals)
        undo.callback(os.close, waker)
        undo.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(waker))
        for number in _SIGNALS:
            undo.callback(signal.signal, number, signal.signal(number, lambda *_: None))
        sources = [signals]
        if os.isatty(_STDIN):
            sources.append(_STDIN)
            undo.callback(_restore, termios.tcgetattr(_STDIN))
            tty.setcbreak(_STDIN, termios.TCSANOW)

        def wait(seconds: float) -> list[Event]:
            ready = select.select(sources, [], [], max(seconds, 0))[0]
            events: list[Event] = []
            if signals in ready:
                events += map(signal.Signals, os.read(signals, 64))
            if _STDIN in ready:
                keys = _KEY.findall(os.read(_STDIN, 4096).decode(errors="replace"))
                events += [_NAMES.get(key, key) for key in keys] or [signal.SIGHUP]
            return events

        yield wait


def _restore(mode: list[object]) -> None:
    with contextlib.suppress(termios.error):  # the terminal has gone
        termios.tcsetattr(_STDIN, termios.TCSANOW, mode)  # type: ignore[arg-type]
