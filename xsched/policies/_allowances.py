"""Holds jobs to a part of the device's time, even while it would stand idle."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass

from xsched import Decision
from xsched.policies._claims import Claim
from xsched.policies._shares import Tenant, round_of

# A device that was left idle starts slowly, so a cap pauses less often than sharers switch.
_PERIOD_US = 50_000


@dataclass
class _Allowance:
    left_us: float = 0
    held: bool = False
    is_new: bool = True

    def spend(self, tenants: Sequence[Tenant], cap: float, elapsed_us: int) -> int:
        """Returns how long they will stay held, or at least stay free."""
        turn_us = cap * (1 - cap) * round_of(tenants, _PERIOD_US)
        left_us = self.left_us + cap * elapsed_us - sum(tenant.used_us for tenant in tenants)
        if self.is_new:  # what they used before they had a cap is no debt
            left_us, self.is_new = 0, False
        # What a late timer kept from a hungry tenant is made up. An idle one saves a turn at most.
        is_hungry = any(tenant.hungry for tenant in tenants)
        left_us = self.left_us = min(left_us, turn_us * (4 if is_hungry else 1))
        self.held = left_us < turn_us * (0.9 if self.held else 0.1)
        return int((turn_us - left_us) / cap if self.held else left_us / (1 - cap))


class Allowances:
    """`cap_of` gives the percentage that a claim is held to, with all that is inside it."""

    def __init__(self, cap_of: Callable[[Claim], int | None]) -> None:
        self._cap_of = cap_of
        self._known: dict[Hashable, _Allowance] = {}

    def hold(
        self, decision: Decision, tenants: Iterable[Tenant], elapsed_us: int, now_us: int
    ) -> Decision:
        """Adds to a decision the holds, and the timers, that the caps need."""
        ranks, awaited = dict(decision.ranks), set(decision.wake_on_ready)
        times_us = [] if decision.wake_at_us is None else [decision.wake_at_us]
        caps, capped = self._group(tenants)
        known, self._known = self._known, {}
        for key, its in capped.items():
            ids = [queue.id for tenant in its for queue in tenant.queues]
            if caps[key] == 0:
                ranks |= dict.fromkeys(ids)
            elif caps[key] < 100:
                allowance = self._known[key] = known.get(key) or _Allowance()
                lasts_us = allowance.spend(its, caps[key] / 100, elapsed_us)
                if allowance.held:
                    ranks |= dict.fromkeys(ids)
                if allowance.held or any(tenant.active for tenant in its):
                    times_us.append(now_us + max(lasts_us, 100))
                else:
                    awaited.update(ids)
        return Decision(ranks, min(times_us, default=None), awaited)

    def _group(
        self, tenants: Iterable[Tenant]
    ) -> tuple[dict[Hashable, int], dict[Hashable, list[Tenant]]]:
        caps: dict[Hashable, int] = {}
        capped: dict[Hashable, list[Tenant]] = defaultdict(list)
        for tenant in tenants:
            key: tuple[Hashable, ...] = ()
            outer_cap = 100
            for claim in tenant.claims:
                key, cap = (*key, claim.key), self._cap_of(claim)
                if cap is not None and cap < outer_cap:  # or else the outer one does it all
                    caps[key], outer_cap = max(cap, caps.get(key, 0)), cap
                    capped[key].append(tenant)
        return caps, capped
