"""Reads /proc. A process may end at any moment, or be another user's: callers expect OSError."""

import contextlib
import os
import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

TICK_US = 1_000_000 // os.sysconf("SC_CLK_TCK")


class Vitals(NamedTuple):
    """While these stay the same, the process has loaded and opened nothing, as far as matters."""

    started_us: int
    cpu_us: int
    virtual_bytes: int
    resident_bytes: int


def vitals(folder: Path) -> Vitals:
    words = (folder / "stat").read_bytes().rpartition(b")")[2].split()
    # Numbered as in proc_pid_stat(5).
    user, system, started, size, pages = (int(words[number - 3]) for number in (14, 15, 22, 23, 24))
    resident = pages * os.sysconf("SC_PAGE_SIZE")
    return Vitals(started * TICK_US, (user + system) * TICK_US, size, resident)


def uptime_us() -> int:
    """The clock of `started_us`."""
    return time.clock_gettime_ns(time.CLOCK_BOOTTIME) // 1000


def loaded(folder: Path, libraries: Iterable[str]) -> set[str]:
    """Those of the names that begin the name of a file which the process has mapped."""
    maps = (folder / "maps").read_bytes()
    return {name for name in libraries if os.fsencode(f"/{name}") in maps}


def open_devices(folder: Path) -> dict[str, str]:
    """The paths under /dev that it has open, by descriptor."""
    found = {}
    for descriptor in os.listdir(folder / "fd"):
        with contextlib.suppress(FileNotFoundError):
            if (target := os.readlink(f"{folder}/fd/{descriptor}")).startswith("/dev/"):
                found[descriptor] = target
    return found
