"""Follows X11's active window, through xprop."""

from __future__ import annotations

import contextlib
import logging
import os
import re
import subprocess
import threading
from collections.abc import Callable

_log = logging.getLogger("xsched")


class FocusFollower:
    """Calls `report`, from a thread of its own, with each new owner's pid, or 0 for none."""

    def __init__(self, report: Callable[[int], None]) -> None:
        self._report = report
        self._spy: subprocess.Popen[bytes] | None = None

    def start(self) -> str | None:
        """Returns why the window is not followed, if it is not."""
        if self._spy and self._spy.poll() is None:
            return None
        if not os.environ.get("DISPLAY"):
            return "the server has no DISPLAY"
        try:
            # Asked for one property by name, it would miss a window manager that starts later.
            self._spy = subprocess.Popen(
                ["xprop", "-root", "-spy"],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
            )
        except OSError:
            return "xprop is missing (install x11-utils)"
        threading.Thread(target=self._follow, args=[self._spy], daemon=True).start()
        return None

    def stop(self) -> None:
        if self._spy:
            self._spy.kill()
            self._spy = None

    def _follow(self, spy: subprocess.Popen[bytes]) -> None:
        with spy:
            for line in spy.stdout or ():
                if line.startswith(b"_NET_ACTIVE_WINDOW"):
                    window = re.search(rb"[#=] (0x[0-9a-f]+|\d+)", line)
                    self._report(_owner(window[1].decode()) if window else 0)
        if spy is self._spy:
            _log.warning("no longer following the active window: xprop has ended")


def _owner(window: str) -> int:
    with contextlib.suppress(OSError, subprocess.TimeoutExpired):
        if int(window, 0):  # given 0, xprop would ask the user to click on a window
            command = ["xprop", "-id", window, "_NET_WM_PID"]
            answer = subprocess.run(command, capture_output=True, timeout=5).stdout
            if pid := re.search(rb"= (\d+)", answer):
                return int(pid[1])
    return 0
