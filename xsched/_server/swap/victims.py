"""Chooses whose memory leaves a device. It reads no clock, so tests drive it in virtual time."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from typing import NamedTuple

# A turn lasts so many times the switch that ends it, which leaves the device 92% of its time.
_TURN_IN_SWITCHES = 12
_SHORTEST_TURN_NS = 200_000_000  # beside which the messages and the draining cost little
# A pause is idleness once it has cost this part of a switch. Less would lose to a loop's hiccups.
_IDLE_IN_SWITCHES, _SHORTEST_IDLE_NS = 1 / 8, 5_000_000
_URGENT_IDLE_NS = 1_000_000_000


class Holder(NamedTuple):
    """One process's memory on the device."""

    key: int
    movable: int = 0
    """What it could move off the device now."""
    moves_whole: bool = False
    priority: int = 0
    share: float = 1
    """Its weight among those of its priority that want the device, whose mean is 1."""
    idle_ns: int = 0
    """For how long it has had no work. It is 0 while it waits for room."""
    patience_ns: int = 0
    turn_ns: int | None = None
    """For how long it has had the room that it last asked for."""
    is_waiting: bool = False
    is_barred: bool = False
    """It is suspended, or has been refused room, so its work does not count."""
    is_willing: bool = True

    @property
    def urgency(self) -> tuple[int, bool]:
        return self.priority, self.share > 0


class Rates(NamedTuple):
    """Nanoseconds for each byte."""

    moving_out: float
    moving_in: float


class Obstacle(enum.Enum):
    TURN = enum.auto()
    """An equal's, which will end."""
    URGENT = enum.auto()
    UNWILLING = enum.auto()
    TOO_LITTLE = enum.auto()


def switch_ns(holder: Holder, wanted: int, rates: Rates) -> float:
    """How long the device would stand still while a waiter took this one's place."""
    leaving = holder.movable if holder.moves_whole else min(wanted, holder.movable)
    return leaving * rates.moving_out + wanted * rates.moving_in


def is_in_turn(holder: Holder, cost_ns: float) -> bool:
    length_ns = max(_TURN_IN_SWITCHES * cost_ns, _SHORTEST_TURN_NS) * holder.share
    return holder.turn_ns is not None and holder.turn_ns < length_ns


def is_idle(holder: Holder, waiter: Holder, cost_ns: float) -> bool:
    enough_ns = max(_IDLE_IN_SWITCHES * cost_ns, _SHORTEST_IDLE_NS, holder.patience_ns)
    if holder.urgency > waiter.urgency:  # whose next request would wait for a whole switch
        enough_ns = max(enough_ns, _URGENT_IDLE_NS, _TURN_IN_SWITCHES * cost_ns)
    return holder.is_barred or holder.idle_ns >= enough_ns


def _obstacle(holder: Holder, waiter: Holder, cost_ns: float) -> Obstacle | None:
    if not holder.is_willing:
        return Obstacle.UNWILLING
    if is_idle(holder, waiter, cost_ns) or holder.urgency < waiter.urgency:
        return None
    if holder.urgency > waiter.urgency:
        return Obstacle.URGENT
    return Obstacle.TURN if is_in_turn(holder, cost_ns) else None


def choose(
    waiter: Holder, others: Sequence[Holder], wanted: int, lack: int, spare: int, rates: Rates
) -> dict[int, int] | Obstacle:
    """Returns the bytes that each victim is to move, or what stands in the way.

    The waiter wants so many bytes, of which it lacks `lack` at least. Up to `spare` more move too.
    """
    costs = {each.key: switch_ns(each, wanted, rates) for each in others if each.movable}
    holders = {each: _obstacle(each, waiter, costs[each.key]) for each in others if each.movable}
    free = [each for each, obstacle in holders.items() if not obstacle]
    within_reach = sum(each.movable for each in free)
    if within_reach < lack:
        for obstacle in (Obstacle.TURN, Obstacle.URGENT, Obstacle.UNWILLING):
            within_reach += sum(each.movable for each, its in holders.items() if its is obstacle)
            if within_reach >= lack:
                return obstacle
        return Obstacle.TOO_LITTLE

    def reluctance(each: Holder) -> tuple[object, ...]:
        is_running = not (is_idle(each, waiter, costs[each.key]) or each.is_waiting)
        longest_in = float("-inf") if each.turn_ns is None else -each.turn_ns
        return is_running, each.urgency, longest_in if is_running else -each.idle_ns

    return _take(sorted(free, key=reluctance), min(lack + spare, within_reach))


def _take(candidates: Sequence[Holder], needed: int) -> dict[int, int]:
    """The first that are enough, less what a later one that moves whole makes needless."""
    chosen: list[Holder] = []
    while sum(each.movable for each in chosen) < needed:
        chosen.append(candidates[len(chosen)])
    surplus, victims = sum(each.movable for each in chosen) - needed, {}
    for each in reversed(chosen):
        kept = min(surplus, each.movable)
        kept = 0 if each.moves_whole and kept < each.movable else kept
        surplus -= kept
        if kept < each.movable:
            victims[each.key] = each.movable - kept
    return victims
