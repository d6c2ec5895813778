"""Holds jobs to a part of the device's time, even while it would stand idle."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable

from xsched import Decision
from xsched.policies._claims import Claim
from xsched.policies._shares import Tenant


def with_limits(
    decision: Decision, tenants: Iterable[Tenant], limit_of: Callable[[Claim], int | None]
) -> Decision:
    """`limit_of` gives the percentage that a claim is held to, with all that is inside it."""
    percents: dict[Hashable, int] = {}
    keys_of: dict[Tenant, list[Hashable]] = {}
    for tenant in tenants:
        key: tuple[Hashable, ...] = ()
        outer = 100
        for claim in tenant.claims:
            key, limit = (*key, claim.key), limit_of(claim)
            if limit is not None and limit < outer:  # or else the outer one does it all
                percents[key], outer = max(limit, percents.get(key, 0)), limit
                keys_of.setdefault(tenant, []).append(key)
    ranks = dict(decision.ranks)
    limits: dict[int, tuple[tuple[Hashable, int], ...]] = {}
    for tenant, keys in keys_of.items():
        ids = [queue.id for queue in tenant.queues]
        if percents[keys[-1]]:
            limits |= dict.fromkeys(ids, tuple((key, percents[key]) for key in keys))
        else:
            ranks |= dict.fromkeys(ids)
    return decision._replace(ranks=ranks, limits=limits)
