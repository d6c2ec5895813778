"""The places in the rank table where programs say how much memory they hold on each device."""

from __future__ import annotations

from typing import Any

from xsched._base.errors import XschedError
from xsched._base.native import lib
from xsched._server.queues import Account, Process
from xsched._server.table import Places, clear, numbers

_MOST_FOR_ONE_PROCESS = 256


class Accounts:
    def __init__(self, table: Any) -> None:
        self._table = table
        self._places = Places(lib.XS_MAX_ACCOUNTS)
        self._ids = numbers()

    def open(self, process: Process, platform: str, device: str) -> Account:
        if device not in process.accounts:
            if self._places.is_full or len(process.accounts) >= _MOST_FOR_ONE_PROCESS:
                raise XschedError("the server has no room to count this device's memory")
            index = self._places.take()
            clear(place := self._table.accounts + index)
            process.accounts[device] = Account(next(self._ids), index, place, platform)
            self.publish(process)
        return process.accounts[device]

    def publish(self, process: Process) -> None:
        """Says whose each of its accounts is, so that the rest of its job can count them."""
        jobs = [job.id for job in process.standing.jobs]
        for account in process.accounts.values():
            account.place.id = account.id
            account.place.jobs = jobs + [0] * (lib.XS_MAX_NESTING - len(jobs))
        self._table.accounts_used = self._places.end

    def close_all(self, process: Process) -> None:
        while process.accounts:
            _, account = process.accounts.popitem()
            if account.residence.movable:
                self._table.swapper_left_ns = lib.xs_now_ns()
            clear(account.place)
            self._places.give_back(account.index)
        self._table.accounts_used = self._places.end
