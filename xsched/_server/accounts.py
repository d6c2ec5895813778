"""The places in the rank table where programs say how much memory they hold on each device."""

from __future__ import annotations

import heapq
import itertools
from typing import Any

from xsched._base.errors import XschedError
from xsched._base.native import lib
from xsched._server.queues import Account, Process

_MOST_FOR_ONE_PROCESS = 256


class Accounts:
    def __init__(self, table: Any) -> None:
        self._table = table
        self._free = list(range(lib.XS_MAX_ACCOUNTS))
        self._ids = itertools.count(1)

    def open(self, process: Process, platform: str, device: str) -> Account:
        if device not in process.accounts:
            if not self._free or len(process.accounts) >= _MOST_FOR_ONE_PROCESS:
                raise XschedError("the server has no room to count this device's memory")
            index = heapq.heappop(self._free)
            place = self._table.accounts + index
            account = process.accounts[device] = Account(next(self._ids), index, place, platform)
            place.id, place.bytes, place.peak_bytes = account.id, 0, 0
        return process.accounts[device]

    def close_all(self, process: Process) -> None:
        while process.accounts:
            _, account = process.accounts.popitem()
            account.place.id = 0
            heapq.heappush(self._free, account.index)

    def announce_caps(self) -> None:
        """Each program then asks for its cap before it next allocates."""
        self._table.caps_changed = (self._table.caps_changed + 1) % 2**32
