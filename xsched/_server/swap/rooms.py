"""Takes processes' requests for room, and orders others to make it.

A device has one thing going on at a time: some victims move out, or one waiter tries the room. So
nobody takes what was freed for another, and two that each have half never wait for each other.
Those that move whole go one by one, since each learns its size from the room that it leaves.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from xsched._base.errors import XschedError
from xsched._base.native import lib
from xsched._plugins.policy import QueueView
from xsched._server import messages, processes
from xsched._server.members import Members
from xsched._server.queues import Account, Process
from xsched._server.scheduler import Scheduler
from xsched._server.swap import victims
from xsched._server.swap.records import Residence, Swapping, Want
from xsched._server.swap.victims import Holder, Obstacle, Rates
from xsched._server.table import numbers
from xsched.policies._claims import Claim, divide, job_claims

_S = 1_000_000_000
# No program tells us when it falls idle, so while one waits we look, and ever more seldom.
_FASTEST_LOOK_NS, _SLOWEST_LOOK_NS = 4_000_000, 50_000_000
_TRY_EVERY_NS = 1 * _S  # in case a program that we do not see has freed something
_GRACE_NS = 3 * _S // 2  # for a process that is stopped, or has failed to move
_ORDER_AGAIN_NS = 2 * _S
# For a process that is frozen or hung, which /proc does not show. Draining takes up to 10 s.
_SILENCE_NS, _SILENCE_NS_A_BYTE = 20 * _S, 10
_STOPPED = "it is stopped, or does not respond"
_FIRST_GUESS = 8 << 20  # at what the driver needs beyond our count, which doubles each time


@dataclass
class _Speed:
    """Of a device's moves in one direction. The latest count most."""

    bytes: float = 1
    ns: float = 0.25  # a guess at a PCI Express link, which the first move outweighs

    def add(self, moved_bytes: int, ns: int) -> None:
        self.bytes, self.ns = self.bytes / 2 + moved_bytes, self.ns / 2 + ns


@dataclass
class _Device:
    size: int = 0
    """0 if no platform has said."""
    outward: _Speed = field(default_factory=_Speed)
    inward: _Speed = field(default_factory=_Speed)

    @property
    def rates(self) -> Rates:
        return Rates(self.outward.ns / self.outward.bytes, self.inward.ns / self.inward.bytes)


class _Party(NamedTuple):
    process: Process
    account: Account
    residence: Residence
    holder: Holder

    @property
    def state(self) -> Swapping:
        return self.account.swapping


class Rooms:
    def __init__(self, scheduler: Scheduler, members: Members) -> None:
        self._scheduler, self._members = scheduler, members
        self._counts: Counter[str] = scheduler.counts
        self._devices: dict[str, _Device] = defaultdict(_Device)
        self._orders = numbers()
        self._due_ns: int | None = None

    def look_soon(self) -> None:
        self._due_ns = 0

    def run_if_due(self) -> int | None:
        """Returns when it next is: never, while nobody waits."""
        if self._due_ns is not None and self._due_ns <= (now_ns := lib.xs_now_ns()):
            names = {name for each in self._members if _takes_part(each) for name in each.accounts}
            times = [self._review(name, now_ns) for name in names]
            self._due_ns = min(filter(None, times), default=None)
            known = {name for each in self._members for name in each.accounts}
            for name in self._devices.keys() - known:
                del self._devices[name]
        return self._due_ns

    # What processes say.

    def ask(self, process: Process, request: messages.Room) -> None:
        name, now_ns = request.device[: messages.MAX_DEVICE_LENGTH], lib.xs_now_ns()
        account, device = _account_of(process, name), self._devices[name]
        state = account.swapping
        device.size = request.device_bytes or device.size
        self.look_soon()
        if state.want and state.want.answer == lib.XS_ROOM_TRY:
            state.awaited_since_ns = None
        if not request.bytes:
            if state.want and state.want.answer == lib.XS_ROOM_TRY:
                state.used_ns = now_ns
                state.turn_began_ns = state.turn_began_ns or now_ns
            state.want = None
            return
        if not state.want:
            self._learn_patience(state, now_ns)
        want = state.want = state.want or Want(now_ns)
        want.ticket, want.bytes, want.is_patient = request.ticket, request.bytes, request.is_patient
        want.asked_ns, want.answer = now_ns, 0
        want.failed_beside = self._on_device(name) if request.has_failed else None

    def note_move(self, process: Process, request: messages.Moved) -> None:
        name = request.device[: messages.MAX_DEVICE_LENGTH]
        state, device = _account_of(process, name).swapping, self._devices[name]
        self.look_soon()
        if request.order and request.order == state.order[0]:
            state.awaited_since_ns = None
            if request.failure:
                state.note_failure(request.failure[:64], lib.xs_now_ns())
                self._counts["swaps_failed"] += 1
            else:
                state.forget_failure()
        if request.bytes:
            way = "out" if request.order else "in"
            tally = state.moved_out if request.order else state.moved_in
            tally.count, tally.bytes = tally.count + 1, tally.bytes + request.bytes
            tally.ns += request.ns
            (device.outward if request.order else device.inward).add(request.bytes, request.ns)
            self._counts[f"swaps_{way}"] += 1
            self._counts[f"swapped_{way}_bytes"] += request.bytes

    def _learn_patience(self, state: Swapping, now_ns: int) -> None:
        """One that is back before its successor has even begun was not idle."""
        successor, state.left_idle_for = state.left_idle_for, None
        wants = (a.swapping.want for each in self._members for a in each.accounts.values())
        if successor and successor in wants:
            state.patience_ns = min(2 * (now_ns - state.used_ns), 10 * _S)
        elif successor:
            state.patience_ns //= 2

    # One device.

    def _on_device(self, name: str) -> int:
        accounts = (each.accounts[name] for each in self._members if name in each.accounts)
        return sum(account.residence.on_device for account in accounts)

    def _review(self, name: str, now_ns: int) -> int | None:
        """Returns when to do so again."""
        present = [each for each in self._members if name in each.accounts]
        wants = [want for each in present if (want := each.accounts[name].swapping.want)]
        if not wants and not any(map(_leaves_unasked, present)):
            return None
        parties = self._survey(name, present, now_ns)
        is_moving = any(p.state.awaited_since_ns and p.holder.is_willing for p in parties)
        if not is_moving and not self._serve_waiters(self._devices[name], parties, now_ns):
            self._send_away_idlers(parties, now_ns)
        if is_moving or not wants:
            return now_ns + (_SLOWEST_LOOK_NS if is_moving else _S)
        waited_ns = now_ns - max(want.since_ns for want in wants)
        return now_ns + min(max(waited_ns // 8, _FASTEST_LOOK_NS), _SLOWEST_LOOK_NS)

    def _survey(self, name: str, present: Sequence[Process], now_ns: int) -> list[_Party]:
        parties = [self._see(each, name, now_ns) for each in present]
        peers = defaultdict(list)
        for place, party in enumerate(parties):
            if not party.holder.is_barred and party.holder.idle_ns < _S:
                peers[party.holder.priority].append(place)
        for places in peers.values():
            weights = divide([(self._claims(parties[at].process, name), True) for at in places])
            for at, weight in zip(places, weights, strict=True):
                share = weight * sum(map(bool, weights)) / sum(weights) if any(weights) else 1
                parties[at] = parties[at]._replace(holder=parties[at].holder._replace(share=share))
        return parties

    def _claims(self, process: Process, name: str) -> tuple[Claim, ...]:
        own = Claim(id(process))
        if "utilization" not in self._scheduler.policy.hints:
            return (own,)
        hints = (queue.hints for queue in process.queues.values() if queue.device == name)
        asked = max((h.utilization for h in hints if h.utilization is not None), default=None)
        return (*job_claims(QueueView(0, process.pid, jobs=process.standing.jobs), asked), own)

    def _see(self, process: Process, name: str, now_ns: int) -> _Party:
        account = process.accounts[name]
        state, residence = account.swapping, account.residence
        queues = [queue for queue in process.queues.values() if queue.device == name]
        stamps = [account.place.used_ns, *(queue.slot.ready_until_ns for queue in queues)]
        state.used_ns = min(max(state.used_ns, *stamps) or now_ns, now_ns)
        is_refused = bool(state.want and state.want.is_patient)
        priorities = (queue.hints.priority or 0 for queue in queues)
        holder = Holder(
            account.id,
            residence.movable,
            residence.moves_whole,
            priority=max(priorities, default=process.priority),
            idle_ns=0 if state.want else now_ns - state.used_ns,
            patience_ns=state.patience_ns,
            turn_ns=state.turn_began_ns and now_ns - state.turn_began_ns,
            is_waiting=bool(state.want),
            is_barred=process.terms.is_barred or is_refused,
            is_willing=_is_willing(process, account, now_ns),
        )
        return _Party(process, account, residence, holder)

    def _serve_waiters(self, device: _Device, parties: Sequence[_Party], now_ns: int) -> bool:
        """Returns whether anything was begun."""

        def place_in_line(party: _Party) -> tuple[object, ...]:
            assert party.state.want
            holder, in_turn = party.holder, _is_in_turn(device, party)
            return -holder.priority, not holder.share, not in_turn, party.state.want.since_ns

        waiters = [each for each in parties if each.state.want and not each.state.want.answer]
        for waiter in sorted(filter(_may_be_served, waiters), key=place_in_line):
            obstacle = self._serve(device, waiter, parties, now_ns)
            # Or those behind it would start turn after turn, and it might never find all ended.
            if obstacle in (None, Obstacle.TURN):
                return obstacle is None
            self._refuse_if_due(waiter, obstacle, parties, now_ns)
        return False

    def _serve(
        self, device: _Device, waiter: _Party, parties: Sequence[_Party], now_ns: int
    ) -> Obstacle | None:
        want = waiter.state.want
        assert want
        on_device = sum(each.residence.on_device for each in parties)
        # Drivers and programs that we do not see take room too, so it may lack more than this.
        lack = on_device + want.bytes - device.size if device.size else 0
        is_untried = want.failed_beside is None
        may_have_changed = (
            on_device < (want.failed_beside or 0) or now_ns - want.asked_ns > _TRY_EVERY_NS
        )
        if lack <= 0 and (is_untried or may_have_changed):
            self._answer(waiter, lib.XS_ROOM_TRY, now_ns)
            return None
        others = {each.holder.key: each for each in parties if each is not waiter}
        spare = _FIRST_GUESS << min(want.evictions - 1, 20) if want.evictions else 0
        holders = [each.holder for each in others.values()]
        choice = victims.choose(
            waiter.holder, holders, want.bytes, max(lack, 1), spare, device.rates
        )
        # Some drivers give more than they have. One that moves whole may not survive a refusal.
        if choice is Obstacle.TOO_LITTLE and is_untried and not waiter.residence.moves_whole:
            self._answer(waiter, lib.XS_ROOM_TRY, now_ns)
            return None
        if isinstance(choice, Obstacle):
            return choice
        want.evictions, want.failed_beside = want.evictions + 1, None
        if not _is_in_turn(device, waiter):  # so its next one begins when it has the room
            waiter.state.turn_began_ns = None
        for key, count in choice.items():
            victim = others[key]
            victim.state.left_idle_for = want if victim.holder.idle_ns else None
            self._order(victim, count, now_ns)
            if victim.residence.moves_whole:
                break
        return None

    def _refuse_if_due(
        self, waiter: _Party, obstacle: Obstacle, parties: Sequence[_Party], now_ns: int
    ) -> None:
        """One that can be swapped waits for a more urgent job, as its launches would."""
        assert waiter.state.want
        since = (each.state.unwilling_since_ns for each in parties if each.residence.movable)
        if waiter.state.want.is_patient:
            return
        if obstacle is Obstacle.UNWILLING:
            if now_ns - max(filter(None, since), default=0) >= _GRACE_NS:
                self._answer(waiter, lib.XS_ROOM_NOT_NOW, now_ns)
        elif obstacle is Obstacle.TOO_LITTLE or not waiter.process.standing.may_swap:
            self._answer(waiter, lib.XS_ROOM_NEVER, now_ns)

    def _send_away_idlers(self, parties: Sequence[_Party], now_ns: int) -> None:
        for party in parties:
            after_ms = party.process.standing.swap_after_ms
            has_rested = after_ms and party.holder.idle_ns >= after_ms * 1_000_000
            is_due = has_rested or party.process.is_sent_away
            if is_due and party.residence.movable and party.holder.is_willing:
                party.state.left_idle_for = None
                self._order(party, party.residence.movable, now_ns)
                if party.residence.moves_whole:
                    break

    def _order(self, victim: _Party, count: int, now_ns: int) -> None:
        state = victim.state
        state.order, state.awaited_since_ns = (next(self._orders), count), now_ns
        state.turn_began_ns = None
        self._members.renew_terms(victim.process)

    def _answer(self, waiter: _Party, answer: int, now_ns: int) -> None:
        state = waiter.state
        assert state.want
        state.want.answer, state.answered = answer, (state.want.ticket, answer)
        if answer == lib.XS_ROOM_TRY:
            state.awaited_since_ns = now_ns
        else:
            self._counts["room_refused"] += 1
        self._members.renew_terms(waiter.process)


def _account_of(process: Process, device: str) -> Account:
    if device not in process.accounts:
        raise XschedError("this process has no memory counted on that device")
    return process.accounts[device]


def _leaves_unasked(process: Process) -> bool:
    return bool(process.standing.swap_after_ms or process.is_sent_away)


def _takes_part(process: Process) -> bool:
    return _leaves_unasked(process) or any(a.swapping.want for a in process.accounts.values())


def _is_in_turn(device: _Device, party: _Party) -> bool:
    cost_ns = victims.switch_ns(party.holder, party.residence.on_device, device.rates)
    return victims.is_in_turn(party.holder, cost_ns)


def _may_be_served(party: _Party) -> bool:
    process = party.process
    is_away = party.state.awaited_since_ns or processes.is_stopped(process.pid)
    return not is_away and not process.terms.is_barred


def _is_willing(process: Process, account: Account, now_ns: int) -> bool:
    """Whether it can be counted on to obey an order, or to finish what it has been told."""
    state = account.swapping
    if not state.awaited_since_ns and not account.residence.movable:
        return True
    limit_ns = _SILENCE_NS + _SILENCE_NS_A_BYTE * account.held_bytes
    is_silent = now_ns - (state.awaited_since_ns or now_ns) > limit_ns
    if is_silent or processes.is_stopped(process.pid):
        state.note_failure(_STOPPED, now_ns)
        return False
    if state.failure == _STOPPED:
        state.forget_failure()
    return bool(state.awaited_since_ns) or now_ns - state.failed_ns > _ORDER_AGAIN_NS
