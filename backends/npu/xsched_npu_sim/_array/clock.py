"""The event queue, and the actors that it runs: cores, streams and the controller."""

from __future__ import annotations

import heapq
import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator

Steps = Iterator[int | None]
"""An actor yields the cycles to sleep for, None to wait until it is woken, or END."""
END = -1


class Actor(ABC):
    name: str
    steps: Steps
    waiting = False
    ended = False

    @abstractmethod
    def awaited(self) -> Iterable[Actor]:
        """While it waits, the actors whose progress could let it go on."""

    @abstractmethod
    def explain(self) -> Iterable[str]:
        """While it waits or once it has ended, why: lines for a deadlock report."""


class Clock:
    def __init__(self) -> None:
        self.now = 0
        self.halted = False
        self._events: list[tuple[int, int, Actor]] = []
        self._order = itertools.count()

    def start(self, actor: Actor, steps: Steps) -> None:
        actor.steps, actor.waiting, actor.ended = steps, True, False
        self.wake(actor)

    def wake(self, actor: Actor) -> None:
        if actor.waiting:
            actor.waiting = False
            heapq.heappush(self._events, (self.now, next(self._order), actor))

    @property
    def idle(self) -> bool:
        return not self._events

    def run(self, until: int, most_events: int) -> int:
        """Handle the events up to cycle `until`, unless an actor halts the clock. Count them."""
        events, order = self._events, self._order
        self.halted = False
        for handled in range(most_events):
            if self.halted or not events:
                return handled
            if events[0][0] > until:
                self.now = until
                return handled
            self.now, _, actor = heapq.heappop(events)
            delay = next(actor.steps, END)
            if delay is None:
                actor.waiting = True
            elif delay == END:
                actor.ended = True
            else:
                heapq.heappush(events, (self.now + delay, next(order), actor))
        return most_events


def stuck_with(actor: Actor) -> list[Actor]:
    """The actor and all that it waits on, if none of them can ever run again. Else nothing."""
    chain = [actor]
    for member in chain:
        if member.waiting:
            chain.extend(other for other in dict.fromkeys(member.awaited()) if other not in chain)
        elif not member.ended:
            return []
    return chain
