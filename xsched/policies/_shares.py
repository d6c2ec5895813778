"""What the share policies have in common: tenants take turns, the least indebted first."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

from xsched import Decision, Policy, QueueView
from xsched.policies._claims import Claims, divide, job_claims, one_claim
from xsched.policies._usage import Meter, Usage

ROUND_US = 20_000  # in which each tenant has a turn, unless a timeslice hint says otherwise
_SHORTEST_TURN_US = 1_000
_RANKS_IN_TIER = 10_000  # twice the most queues there can be, and more


@dataclass(eq=False, slots=True)
class Tenant:
    """The queues that have one share between them."""

    queues: list[QueueView] = field(default_factory=list)
    claims: Claims = ()
    ready: bool = False
    used_us: float = 0
    """Since the last decision."""
    hungry: bool = False
    """It has wanted the device nearly all the time since then."""
    share: float = 1
    debt_us: float = 0
    """How much device time it has had beyond its share."""
    took_turns: bool = False
    """Since the last decision. What it used while it had no share to keep to is no debt."""

    @property
    def is_limited(self) -> bool:
        """Its pauses are then its limit's, and there for others to use."""
        return any(claim.limit for claim in self.claims)

    @property
    def active(self) -> bool:
        return self.ready or self.used_us > 0


class SharePolicy(Policy):
    """Subclasses say who claims a share, and may add tiers or weights of their own."""

    hints = frozenset({"utilization", "timeslice_us"})
    switch_us = 800
    """How long a switch takes between two processes: one's last short window, the other's first."""
    longest_round_us = 100_000
    """To which a job of many processes may stretch a round."""

    def __init__(self) -> None:
        self._meter = Meter()
        self.tenants: dict[tuple[int, Hashable], Tenant] = {}
        self.elapsed_us = 0

    def claimant_of(self, queue: QueueView) -> Hashable:
        """The queues of one claimant ask for the largest of their utilizations."""
        return queue.pid

    def claims_of(self, claimant: Hashable, queue: QueueView, asked: int | None) -> Claims:
        """Claimants whose claims have the same keys are one tenant."""
        return one_claim(claimant, queue, asked)

    def tier_of(self, queue: QueueView) -> int:
        """Only tenants of one tier share. A lower tier goes first."""
        return 0

    def takes_turns(self, tenants: Sequence[Tenant]) -> bool:
        return len(tenants) > 1

    def weigh(self, tenants: Sequence[Tenant]) -> list[float]:
        return divide([(tenant.claims, tenant.active) for tenant in tenants])

    def decide(self, queues: Sequence[QueueView], now_us: int) -> Decision:
        self._group(queues)
        self._charge(self._meter.read(queues, now_us))
        tiers = defaultdict(list)
        for (tier, _), tenant in self.tenants.items():
            tiers[tier].append(tenant)

        ranks: dict[int, int | None] = {}
        turns_us, awaited, steady = [], set(), set()
        for tier, tenants in tiers.items():
            first_rank = tier * _RANKS_IN_TIER
            if not self.takes_turns(tenants):
                for tenant in tenants:
                    tenant.took_turns, tenant.debt_us = False, 0
                    ranks |= {queue.id: first_rank for queue in tenant.queues}
                    steady |= {queue.id for queue in tenant.queues}
                continue
            round_us = _round_of(tenants, self.longest_round_us)
            order = self._settle(tenants, round_us)
            # Work once launched can't be taken back, so one that is deep in debt must not slip a
            # long kernel into a moment's pause of those that it owes.
            owed = False
            for rank, tenant in enumerate(order, first_rank):
                held = owed and tenant.debt_us > max(round_us, ROUND_US)
                owed |= tenant.hungry and tenant.debt_us < 1 and not tenant.is_limited
                for queue in tenant.queues:
                    ranks[queue.id] = None if held else rank
            if sum(tenant.active for tenant in tenants) > 1:
                turns_us.append(_turn_us(order, round_us))
            else:
                awaited |= {q.id for tenant in tenants if not tenant.ready for q in tenant.queues}
        wake_at_us = now_us + min(turns_us) if turns_us else None
        return Decision(ranks, wake_at_us, awaited, steady=steady)

    def _group(self, queues: Sequence[QueueView]) -> None:
        claimants = defaultdict(list)
        for queue in queues:
            claimants[self.tier_of(queue), self.claimant_of(queue)].append(queue)
        known, self.tenants = self.tenants, {}
        for (tier, claimant), its in claimants.items():
            hinted = [each.hints.utilization for each in its if each.hints.utilization is not None]
            claims = self.claims_of(claimant, its[0], max(hinted, default=None))
            key = tier, tuple(claim.key for claim in claims)
            if not (tenant := self.tenants.get(key)):
                tenant = self.tenants[key] = known.get(key) or Tenant()
                tenant.queues, tenant.claims, tenant.ready = [], claims, False
            tenant.queues += its
            tenant.ready |= any(each.ready for each in its)

    def _charge(self, usage: Usage) -> None:
        elapsed_us = self.elapsed_us = usage.elapsed_us
        spans_us: dict[tuple[Tenant, int], int] = defaultdict(int)
        for tenant in self.tenants.values():
            waited_us = 0
            for queue in tenant.queues:
                spans_us[tenant, queue.pid] += usage.busy_us[queue.id]
                waited_us += usage.waited_us[queue.id]
            busy_us = sum(usage.busy_us[queue.id] for queue in tenant.queues)
            tenant.used_us = min(busy_us, elapsed_us)
            if elapsed_us:
                tenant.hungry = busy_us + waited_us > 0.9 * elapsed_us
        users = [tenant for tenant in self.tenants.values() if tenant.used_us]
        overlap_us = sum(tenant.used_us for tenant in users) - elapsed_us
        if overlap_us > 0:
            spans = [(key[0], min(us, elapsed_us)) for key, us in spans_us.items() if us]
            _divide_overlap(spans, elapsed_us)
            _share_switch(users, min(overlap_us, self.switch_us * len(spans) / 2))

    def _settle(self, tenants: Sequence[Tenant], round_us: int) -> list[Tenant]:
        """Brings the debts up to date, and returns the tenants in the order of their claims."""
        weights = dict(zip(tenants, self.weigh(tenants), strict=True))
        total = sum(weight for tenant, weight in weights.items() if tenant.active)
        sharers = [tenant for tenant in tenants if weights[tenant]]
        # Those with a share of 0 take what is left over, in equal parts.
        scavengers = [tenant for tenant in tenants if not weights[tenant]]
        for tenant, weight in weights.items():
            tenant.share = weight / max(total, weight) if weight else 1 / len(scavengers)
            tenant.debt_us += tenant.used_us if tenant.took_turns else 0
            tenant.took_turns = True
        for peers in filter(None, (sharers, scavengers)):
            # Debts count from the hungry tenant that has had least. Nobody else is owed more than
            # half a turn, so a sleeper cannot hoard.
            hungry = [_lead_us(tenant) for tenant in peers if tenant.hungry]
            par_us = min(hungry) if hungry else max(map(_lead_us, peers))
            for tenant in peers:
                tenant.debt_us = max(_lead_us(tenant) - par_us, -round_us / 2) * tenant.share
            peers.sort(key=_lead_us)
        return sharers + scavengers


class JobSharePolicy(SharePolicy):
    """Shares go to jobs, and within a job to the jobs inside it."""

    def claimant_of(self, queue: QueueView) -> Hashable:
        return (
            queue.pid,
            queue.jobs,
            queue.hints.limit,
        )  # a pid may be unknown, or have two connections

    def claims_of(self, claimant: Hashable, queue: QueueView, asked: int | None) -> Claims:
        return job_claims(queue, asked)


def _round_of(tenants: Sequence[Tenant], longest_us: int) -> int:
    asked = (queue.hints.timeslice_us for tenant in tenants for queue in tenant.queues)
    return min(filter(None, asked), default=min(_usual_round_us(tenants), longest_us))


def _usual_round_us(tenants: Sequence[Tenant]) -> int:
    """A switch costs each process something, so a job of many has fewer and longer turns."""
    crowd = max(len({queue.pid for queue in each.queues if queue.ready}) for each in tenants)
    return max(ROUND_US, ROUND_US * crowd * 2 // 3)


def _divide_overlap(spans: Sequence[tuple[Tenant, int]], elapsed_us: int) -> None:
    """Charges only once the time in which several processes had work in flight.

    A device serves those alike, so a job with more of them had more of it. We know for how long
    each had work, and not when. So we lay them all over one another, and pull them apart again as
    far as the time allows.
    """
    spans = sorted(spans, key=lambda span: span[1])
    total_us = sum(span_us for _, span_us in spans)
    overlaid = (total_us - elapsed_us) / (total_us - spans[-1][1])
    for tenant, _ in spans:
        tenant.used_us = 0
    served_us, shorter_us = 0.0, 0
    for place, (tenant, span_us) in enumerate(spans):
        served_us += (span_us - shorter_us) / (len(spans) - place)
        shorter_us = span_us
        tenant.used_us += overlaid * served_us + (1 - overlaid) * span_us


def _share_switch(users: Sequence[Tenant], common_us: float) -> None:
    """Has a switch borne by share: in equal parts, it would weigh most on the smallest tenant."""
    count, shares = len(users), sum(tenant.share for tenant in users)
    for tenant in users:
        relief_us = common_us * ((1 - tenant.share / shares) / (count - 1) - 1 / count)
        tenant.used_us -= min(relief_us, tenant.used_us)


def _lead_us(tenant: Tenant) -> float:
    """How long the device must serve everyone before this tenant's debt is paid."""
    return tenant.debt_us / tenant.share


def _turn_us(order: Sequence[Tenant], round_us: int) -> int:
    """The runner goes on until it is half a round ahead of the next in line."""
    ready = [tenant for tenant in order if tenant.ready]
    if len(ready) < 2:
        return max(round_us // 2, _SHORTEST_TURN_US)
    runner, following = ready[:2]
    turn_us = (abs(_lead_us(following) - _lead_us(runner)) + round_us / 2) * runner.share
    return int(max(min(turn_us, round_us), _SHORTEST_TURN_US))
