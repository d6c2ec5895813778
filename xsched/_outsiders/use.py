from collections.abc import Mapping
from typing import NamedTuple


class Counter(NamedTuple):
    """How long one engine has worked for a process, and the time of reading, in the same unit."""

    busy: int
    clock: int


class Use(NamedTuple):
    """What the system tells of one process on one device. None is for what it does not tell."""

    pid: int
    device: str
    platform: str
    """The API, if it can be told, and otherwise the kernel's driver."""
    busy_us: int | None = None
    memory_bytes: int | None = None
    engines: Mapping[str, Counter] = {}
    busy_percent: float | None = None
    """From a source that has no counters."""
