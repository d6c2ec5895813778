"""Groups queues into domains, runs each domain's policy, and publishes the ranks."""

from __future__ import annotations

import itertools
import time
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field

from xsched._hints import NEVER_PRIORITY
from xsched._native import lib
from xsched._policy import Decision, Policy
from xsched._server.queues import Process, Queue
from xsched._server.table import RankTable, is_ready

_GRACE_NS = 300_000_000  # how long a timed rank outlives its timer


@dataclass(eq=False)
class Domain:
    number: int
    policy: Policy
    queues: dict[int, Queue] = field(default_factory=dict)
    wake_at_ns: int | None = None
    awaited: list[Queue] = field(default_factory=list)
    """Idle queues whose becoming ready the policy wants to hear of."""


class Scheduler:
    def __init__(self, policy: type[Policy]) -> None:
        self.policy = policy
        self.table = RankTable()
        self.queues: dict[int, Queue] = {}
        self._domains: dict[Hashable, Domain] = {}
        self._queue_ids = itertools.count(1)
        self._domain_numbers = itertools.count(1)

    def _key_of(self, queue: Queue) -> Hashable:
        return None if self.policy.spans_devices else queue.device

    def add(
        self, process: Process, platform: str, device: str, max_level: int, hints: dict[str, int]
    ) -> Queue:
        index = self.table.allocate()
        slot = self.table.shared.slots[index]
        queue = Queue(
            next(self._queue_ids), process, platform, device, max_level, index, slot, hints
        )
        self.queues[queue.id] = process.queues[queue.id] = queue
        key = self._key_of(queue)
        if key not in self._domains:
            self._domains[key] = Domain(next(self._domain_numbers), self.policy())
        self._domains[key].queues[queue.id] = queue
        self.review([queue])
        return queue

    def remove(self, queues: Iterable[Queue]) -> None:
        keys = set()
        for queue in list(queues):
            keys.add(key := self._key_of(queue))
            del self.queues[queue.id], queue.process.queues[queue.id]
            del self._domains[key].queues[queue.id]
            self.table.release(queue.index)
        for key in keys:
            if self._domains[key].queues:
                self._decide(self._domains[key])
            else:
                self.table.announce(self._domains.pop(key).number)

    def review(self, queues: Iterable[Queue]) -> None:
        """Rank these queues again, after a change to their hints or flags."""
        keys = set()
        for queue in queues:
            queue.merge_hints()
            keys.add(self._key_of(queue))
        for key in keys:
            self._decide(self._domains[key])

    def answer_bell(self) -> None:
        """A client has a new thread priority, or has become ready."""
        now_ns = time.monotonic_ns()
        for domain in self._domains.values():
            changed = [queue for queue in domain.queues.values() if queue.follow_thread_priority()]
            if changed or any(
                not queue.slot.flags & lib.XS_RING_WHEN_READY or is_ready(queue.slot, now_ns)
                for queue in domain.awaited
            ):
                self._decide(domain)

    def run_timers(self) -> int | None:
        """Runs the policies that are due, and returns when the next one is."""
        now_ns = time.monotonic_ns()
        for domain in self._domains.values():
            if domain.wake_at_ns is not None and domain.wake_at_ns <= now_ns:
                self._decide(domain)
        times = (domain.wake_at_ns for domain in self._domains.values())
        return min((when for when in times if when is not None), default=None)

    def _decide(self, domain: Domain) -> None:
        now_ns = time.monotonic_ns()
        views = [queue.view(now_ns) for queue in domain.queues.values()]
        decision = domain.policy.decide(views, now_ns // 1000)
        domain.wake_at_ns = None if decision.wake_at_us is None else decision.wake_at_us * 1000
        idle = (domain.queues[view.id] for view in views if not view.ready)
        domain.awaited = [q for q in idle if q.id in decision.wake_on_ready and not q.barred]
        self._publish(domain, decision)
        # One that became ready while we were deciding did not know to ring.
        now_ns = time.monotonic_ns()
        if any(is_ready(queue.slot, now_ns) for queue in domain.awaited):
            domain.wake_at_ns = now_ns

    def _publish(self, domain: Domain, decision: Decision) -> None:
        expires_ns = 0 if domain.wake_at_ns is None else domain.wake_at_ns + _GRACE_NS
        varies = bool(expires_ns or decision.wake_on_ready)
        awaited = set(domain.awaited)
        for queue in domain.queues.values():
            rank, slot = decision.ranks[queue.id], queue.slot
            never = queue.hints.priority == NEVER_PRIORITY
            from_ready = queue.id in decision.from_ready
            slot.id, slot.domain, slot.width = queue.id, domain.number, decision.width
            slot.wanted_level = queue.wanted_level
            slot.rank = (rank or 0) * (1000 if from_ready else 1)
            slot.expires_ns = 0 if never else expires_ns
            slot.flags = (
                lib.XS_RANK_NEVER * (never or rank is None)
                | lib.XS_RANK_FROM_READY * from_ready
                | lib.XS_RANK_VARIES * (varies or queue.has_had_thread_priority)
                | lib.XS_SUSPENDED * queue.suspended
                | lib.XS_RING_WHEN_READY * (queue in awaited)
            )
        self.table.announce(domain.number)
