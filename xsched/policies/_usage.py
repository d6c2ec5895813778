"""Turns the queues' running totals into what each did since the last decision."""

from collections.abc import Sequence
from typing import NamedTuple

from xsched import QueueView


class Usage(NamedTuple):
    elapsed_us: int
    busy_us: dict[int, int]
    waited_us: dict[int, int]


class Meter:
    def __init__(self) -> None:
        self._last: dict[int, QueueView] = {}
        self._last_us: int | None = None

    def read(self, queues: Sequence[QueueView], now_us: int) -> Usage:
        elapsed_us = 0 if self._last_us is None else now_us - self._last_us
        usage = Usage(elapsed_us, {}, {})
        for queue in queues:
            last = self._last.get(queue.id, queue)
            usage.busy_us[queue.id] = _within(queue.busy_us - last.busy_us, elapsed_us)
            usage.waited_us[queue.id] = _within(queue.waited_us - last.waited_us, elapsed_us)
        self._last, self._last_us = {queue.id: queue for queue in queues}, now_us
        return usage


def _within(step_us: int, elapsed_us: int) -> int:
    """Totals jump when a client rejoins with its history, or when one is overwritten."""
    return 0 if step_us < 0 else elapsed_us if step_us > elapsed_us else step_us
