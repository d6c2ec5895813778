"""Groups queues into domains, runs each domain's policy, and publishes the ranks."""

from __future__ import annotations

import json
import logging
import time
from collections import Counter, deque
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field

from xsched._base.native import lib
from xsched._base.terminal import printable
from xsched._plugins.policy import Decision, Policy, QueueView
from xsched._queues.hints import NEVER_PRIORITY, check_hints
from xsched._server.guard import Guard, PolicyError, Worker
from xsched._server.limits import Clocks
from xsched._server.messages import MAX_DEVICE_LENGTH, MAX_PLATFORM_LENGTH, Add
from xsched._server.queues import Process, Queue, Suspension
from xsched._server.table import RankTable, is_ready, numbers
from xsched.policies.default import PriorityThenShares as DefaultPolicy
from xsched.policies.hpf import HighestPriorityFirst

_GRACE_NS = 300_000_000  # how long a timed rank outlives its timer
_REWRITE_NS = 200_000_000  # the least time between two rewritings of unchanged ranks
# Deciding for a crowd is slow, so timers and ready edges get one part in so many of a core, and
# may run this far ahead of that. Shares stay right, since they go by the time really used.
_CPU_PARTS, _CPU_BURST_NS = 20, 100_000_000
_CROWD = 32  # queues of a domain, beyond which not every change has them all ranked at once
_log = logging.getLogger("xsched")


@dataclass(eq=False)
class Domain:
    number: int
    guard: Guard
    clocks: Clocks
    queues: dict[int, Queue] = field(default_factory=dict)
    decision: Decision = field(default_factory=lambda: Decision({}))
    wake_at_ns: int | None = None
    rested_at_ns: int = 0
    published_at_ns: int = 0
    expires_ns: int = 0
    """When the published ranks lapse; 0 for never."""
    awaited: list[Queue] = field(default_factory=list)
    """The queues whose becoming ready the policy wants to hear of."""
    models: dict[Hashable, int] = field(default_factory=dict)
    """In a crowd: the id of a queue of the last decision, by its process and hints."""

    @property
    def due_ns(self) -> int | None:
        return None if self.wake_at_ns is None else max(self.wake_at_ns, self.rested_at_ns)


class Scheduler:
    def __init__(self, policy: type[Policy]) -> None:
        self.policy = policy
        self.table = RankTable()
        self.queues: dict[int, Queue] = {}
        self.departed: deque[str] = deque(maxlen=1024)
        """Lets a trace name the queues that came and went between two of its looks.

        They are JSON, which takes a third of the room.
        """
        self.counts: Counter[str] = Counter()
        self.failure: str | None = None
        """Why the policy is not the one that was chosen."""
        self._domains: dict[Hashable, Domain] = {}
        self._queue_ids = numbers()
        self._domain_numbers = numbers()
        self._worker = Worker()

    def close(self) -> None:
        self._worker.close()
        self.table.close()

    def policy_of(self, process: Process) -> type[Policy]:
        return process.local_policy or self.policy

    def is_background(self, process: Process, priority: int) -> bool:
        """The programs that we don't schedule count as priority 0."""
        is_heeded = "priority" in self.policy.hints and not process.local_policy
        return is_heeded and NEVER_PRIORITY < priority < 0

    def add(self, process: Process, request: Add, suspension: Suspension) -> Queue:
        hints = check_hints(request.hints)
        index = self.table.allocate()
        slot = self.table.shared.slots + index
        queue = Queue(
            next(self._queue_ids),
            process,
            platform=request.platform[:MAX_PLATFORM_LENGTH],
            device=request.device[:MAX_DEVICE_LENGTH],
            max_level=max(1, min(request.max_level, 3)),
            index=index,
            slot=slot,
            own_hints=hints,
            driver_priority=request.driver_priority,
            born_ns=request.born_ns,
            suspension=suspension,
        )
        self.queues[queue.id] = process.queues[queue.id] = queue
        queue.merge_hints()
        self._rank_one(self._enter(queue), queue)
        return queue

    def remove(self, queues: Iterable[Queue]) -> None:
        now_ns, vacated = lib.xs_now_ns(), set()
        for queue in list(queues):
            del self.queues[queue.id], queue.process.queues[queue.id]
            self.departed.append(json.dumps(queue.identify()))
            self._decide_soon(domain := self._leave(queue))
            if is_ready(queue.slot, now_ns) or queue.slot.waits_for:  # and so holds others back
                vacated.add(domain)
            self.table.release(queue.index)
        for domain in vacated:
            self.table.announce(domain.number)

    def review_one(self, queue: Queue) -> None:
        """Rank it again, after its program has given it a hint."""
        queue.merge_hints()
        domain = self._domains[queue.domain_key]
        self._rank_one(domain, queue)
        if is_ready(queue.slot, lib.xs_now_ns()) or queue.slot.awaits:
            self.table.announce(domain.number)

    def review(self, queues: Iterable[Queue]) -> None:
        """Rank these queues again, after a change to their hints or flags."""
        queues = list(queues)
        for queue in queues:
            queue.merge_hints()
        self._decide_all({self._domains[queue.domain_key] for queue in queues})

    def rewrite(self, queues: Iterable[Queue]) -> None:
        """Publish their domains' ranks again, in case something has overwritten them."""
        for domain in {self._domains[queue.domain_key] for queue in queues}:
            if lib.xs_now_ns() - domain.published_at_ns > _REWRITE_NS:
                self._decide_soon(domain)

    def set_policy(self, policy: type[Policy]) -> None:
        self.policy, self.failure = policy, None
        self._regroup([queue for queue in self.queues.values() if not queue.process.local_policy])

    def set_local_policy(self, process: Process, policy: type[Policy] | None) -> None:
        """With a policy of its own, a process's queues compete only with one another."""
        process.local_policy = policy
        self._regroup(list(process.queues.values()))

    def answer_bell(self) -> None:
        """A client has a new thread priority, or has become ready."""
        changed = set()
        for domain in self._domains.values():
            changed |= {domain for queue in domain.queues.values() if queue.take_thread_priority()}
            if any(not queue.slot.flags & lib.XS_RING_WHEN_READY for queue in domain.awaited):
                self._decide_soon(domain)
        self._decide_all(changed)

    def run_timers(self) -> int | None:
        """Runs the policies that are due, and returns when the next one is."""
        now_ns = lib.xs_now_ns()
        timed = [(domain.due_ns, domain) for domain in self._domains.values()]
        self._decide_all([domain for due, domain in timed if due is not None and due <= now_ns])
        times = (domain.due_ns for domain in self._domains.values())
        return min((when for when in times if when is not None), default=None)

    def _enter(self, queue: Queue) -> Domain:
        process, policy = queue.process, self.policy_of(queue.process)
        owner = process if process.local_policy else None
        key = queue.domain_key = owner, None if policy.spans_devices else queue.device
        if key not in self._domains:
            guard, clocks = Guard(policy, self._worker), Clocks(self.table)
            self._domains[key] = Domain(next(self._domain_numbers), guard, clocks)
        self._domains[key].queues[queue.id] = queue
        return self._domains[key]

    def _leave(self, queue: Queue) -> Domain:
        domain = self._domains[queue.domain_key]
        del domain.queues[queue.id]
        if not domain.queues:
            del self._domains[queue.domain_key]
            domain.clocks.update(())
        return domain

    def _regroup(self, queues: list[Queue]) -> None:
        left = {self._leave(queue) for queue in queues}
        entered = {self._enter(queue) for queue in queues}
        self._decide_all(entered)
        self._decide_all(left)

    def _rank_one(self, domain: Domain, queue: Queue) -> None:
        """In a crowd it stands beside its like until the next decision, which a timer makes.

        Or else a program that makes thousands of queues would take quadratic time.
        """
        process, models = queue.process, domain.models
        model = models.get((process, queue.hints))
        if not model and not domain.decision.limits:  # which another process need not share
            model = models.get((None, queue.hints))
        if not model and len(process.queues) > _CROWD and domain.rested_at_ns > lib.xs_now_ns():
            model = models.get((process, None))
        if model and len(domain.queues) > _CROWD:
            self._decide_soon(domain)
            self._publish_rank(domain, queue, model)
        else:
            self._decide(domain)

    def _decide_soon(self, domain: Domain) -> None:
        domain.wake_at_ns, domain.awaited = 0, []

    def _decide_all(self, domains: Iterable[Domain]) -> None:
        for domain in domains:
            if domain.queues:  # a policy's failure may have dissolved it meanwhile
                self._decide(domain)

    def _decide(self, domain: Domain) -> None:
        now_ns, spent_ns = lib.xs_now_ns(), time.process_time_ns()
        if 0 < domain.expires_ns < now_ns:
            # We were stopped, and the queues ran unscheduled. Nobody is to pay for that.
            domain.guard = Guard(domain.guard.policy, self._worker)
        views = [queue.view(now_ns) for queue in domain.queues.values()]
        try:
            decision = domain.decision = domain.guard.decide(views, now_ns // 1000)
        except PolicyError as error:
            self._replace_policy(domain, error)
            return
        self.counts["decisions"] += 1
        domain.wake_at_ns = None if decision.wake_at_us is None else decision.wake_at_us * 1000
        self._publish(domain)
        self._catch_up(domain, views)
        # Bounded by the clock, since in a program's own process other threads count as well.
        spent_ns = min(time.process_time_ns() - spent_ns, lib.xs_now_ns() - now_ns)
        rested_ns = max(domain.rested_at_ns, now_ns - _CPU_BURST_NS) + spent_ns * _CPU_PARTS
        # Requests are served at once however many come, and that must not put timers off for long.
        domain.rested_at_ns = min(rested_ns, now_ns + max(spent_ns * _CPU_PARTS, _CPU_BURST_NS))

    def _catch_up(self, domain: Domain, views: list[QueueView]) -> None:
        """A queue that became ready while the policy was deciding did not know to ring."""
        now_ns = lib.xs_now_ns()
        for view in views if domain.awaited else ():
            queue = domain.queues[view.id]
            if view.id in domain.decision.wake_on_ready and not queue.barred:
                is_new = not view.ready or queue.slot.ready_since_ns // 1000 > view.ready_since_us
                if is_new and is_ready(queue.slot, now_ns):
                    self._decide_soon(domain)

    def _replace_policy(self, domain: Domain, error: PolicyError) -> None:
        failed = domain.guard.policy
        successor = HighestPriorityFirst if failed is DefaultPolicy else DefaultPolicy
        failure = printable(f"the policy {failed.name} failed, so {successor.name} took over")
        failure += f": {printable(error)[:200]}"
        _log.error("%s", failure, exc_info=error.__cause__)
        self.counts["policy_failures"] += 1
        process = next(iter(domain.queues.values())).process
        if process.local_policy:
            process.news = failure
            self.set_local_policy(process, successor)
        else:
            self.set_policy(successor)
            self.failure = failure

    def _publish(self, domain: Domain) -> None:
        due_ns = domain.due_ns
        domain.expires_ns = 0 if due_ns is None else due_ns + _GRACE_NS
        domain.awaited, domain.models, domain.published_at_ns = [], {}, lib.xs_now_ns()
        domain.clocks.update(domain.decision.limits.values())
        for queue in domain.queues.values():
            self._publish_rank(domain, queue, queue.id)
            if len(domain.queues) >= _CROWD and not queue.barred:
                process, hints = queue.process, queue.hints
                for key in (process, hints), (None, hints), (process, None):
                    domain.models[key] = queue.id
        self.table.announce(domain.number)

    def _publish_rank(self, domain: Domain, queue: Queue, model: int) -> None:
        """Gives the queue what the last decision gave the one whose id is `model`."""
        decision, expires_ns, slot = domain.decision, domain.expires_ns, queue.slot
        rank = decision.ranks[model]
        in_turns = (expires_ns or decision.wake_on_ready) and model not in decision.steady
        flags = lib.XS_IN_TURNS if in_turns else 0
        never = queue.hints.priority == NEVER_PRIORITY
        if never or rank is None:
            rank, flags = 0, flags | lib.XS_RANK_NEVER
        elif model in decision.from_ready:
            rank, flags = rank * 1000, flags | lib.XS_RANK_FROM_READY
        if queue.has_had_thread_priority:
            flags |= lib.XS_RANK_VARIES
        if self.is_background(queue.process, queue.hints.priority or 0):
            flags |= lib.XS_BACKGROUND
        if domain.guard.policy.keeps_frames:
            flags |= lib.XS_KEEPS_FRAMES
        if queue.suspension:
            flags |= lib.XS_SUSPENDED
        elif queue.id in decision.wake_on_ready and not never:
            flags |= lib.XS_RING_WHEN_READY
            domain.awaited.append(queue)
        slot.id, slot.job = queue.id, queue.process.jobs[-1].number
        slot.limit = domain.clocks.innermost(decision.limits.get(model, ()))
        slot.domain, slot.width = domain.number, decision.width
        slot.rank, slot.expires_ns, slot.flags = rank, 0 if never else expires_ns, flags
