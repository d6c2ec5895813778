"""Gives each of a domain's limits a clock in the table, which its queues keep by themselves."""

from __future__ import annotations

from collections.abc import Hashable, Iterable

from xsched._plugins.policy import Limits
from xsched._server.table import RankTable, clear


class Clocks:
    def __init__(self, table: RankTable) -> None:
        self._table = table
        self._places: dict[Hashable, int] = {}

    def update(self, all_limits: Iterable[Limits]) -> None:
        """A limit that stays keeps its clock."""
        chains = set(all_limits)
        for key in self._places.keys() - {key for chain in chains for key, _ in chain}:
            self._table.limit_places.give_back(self._places.pop(key))
        for chain in chains:
            outer = 0
            for key, percent in chain:
                if key not in self._places and not self._add(key):
                    break
                limit = self._table.shared.limits[self._places[key]]
                limit.percent, limit.outer = percent, outer
                outer = self._places[key] + 1

    def innermost(self, chain: Limits) -> int:
        """As a slot names it."""
        return next((self._places[key] + 1 for key, _ in chain[::-1] if key in self._places), 0)

    def _add(self, key: Hashable) -> bool:
        if self._table.limit_places.is_full:
            return False
        self._places[key] = self._table.limit_places.take()
        clear(self._table.shared.limits + self._places[key])
        return True
