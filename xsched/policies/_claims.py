"""Turns the shares that nested jobs ask for into one weight for each tenant."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from xsched import QueueView


class Claim(NamedTuple):
    """What a job, a process or a queue asks of the one around it, or of the device."""

    key: Hashable
    asked: int | None = None
    ceiling: int | None = None
    limit: int | None = None
    """Part of the ceiling, and the part that holds on an idle device too."""

    @property
    def bound(self) -> int | None:
        """The lower of what it asks and its ceiling, if it has either."""
        return _lowest(self.asked, self.ceiling)


Claims = tuple[Claim, ...]
"""A tenant's own comes last, after those of the jobs around it."""
_Member = tuple[int, Claims, bool]
"""A tenant's place in the answer, what is left of its claims, and whether it is active."""


def _lowest(*bounds: int | None) -> int | None:
    return min((bound for bound in bounds if bound is not None), default=None)


def one_claim(key: Hashable, queue: QueueView, asked: int | None) -> Claims:
    """For a tenant that competes by itself, under the lowest ceiling of its jobs."""
    ceilings = (job.max_utilization for job in queue.jobs if job.max_utilization is not None)
    return (Claim(key, asked, min(ceilings, default=None)),)


def job_claims(queue: QueueView, asked: int | None) -> Claims:
    """A job's processes that ask for the same are one tenant, however many they are.

    Where the job itself was given a share, they speak for it, so that one may still change it.
    """
    limit = queue.hints.limit
    if not queue.jobs:
        return (Claim(queue.pid, asked, limit, limit),)
    claims = [
        Claim(job.id, job.utilization, _lowest(job.max_utilization, job.limit), job.limit)
        for job in queue.jobs
    ]
    if limit == claims[-1].limit:
        limit = None
    if asked is not None and claims[-1].asked is not None:
        claims[-1] = claims[-1]._replace(asked=asked)
    return (*claims, Claim(("processes", asked, limit), asked, limit, limit))


def divide(tenants: Sequence[tuple[Claims, bool]]) -> list[float]:
    """Given each tenant's claims and whether it is active, returns their weights."""
    weights = [0.0] * len(tenants)
    _divide([(place, *tenant) for place, tenant in enumerate(tenants)], None, weights)
    return weights


def _divide(members: Sequence[_Member], whole: float | None, weights: list[float]) -> None:
    """Those that ask for nothing split what the others leave of 100, and never starve."""
    if whole is not None and len(members) == 1:
        place, claims, _ = members[0]
        weights[place] = whole if all(claim.bound != 0 for claim in claims) else 0
        return
    groups = [(group, _claim_of(group), _is_active(group)) for group in _grouped(members)]
    remainder = _remainder([claim for _, claim, is_active in groups if is_active])
    parts = []
    for _, claim, _ in groups:
        part = remainder if claim.asked is None else claim.asked
        parts.append(part if claim.ceiling is None else min(part, claim.ceiling))
    total = sum(part for part, (*_, is_active) in zip(parts, groups, strict=True) if is_active)
    for part, (group, _, _) in zip(parts, groups, strict=True):
        weight = part if whole is None or not part else whole * part / max(total, part)
        if inner := _inside(group):
            _divide(inner, weight, weights)
        else:
            weights[group[0][0]] = weight


def _remainder(claims: Sequence[Claim]) -> float:
    """What each gets that asks for nothing. What a ceiling keeps from one goes to the others."""
    left = max(100 - sum(claim.bound or 0 for claim in claims if claim.asked is not None), 1)
    ceilings = sorted(100 if c.ceiling is None else c.ceiling for c in claims if c.asked is None)
    for count, ceiling in zip(range(len(ceilings), 1, -1), ceilings, strict=False):
        if ceiling >= left / count:
            return left / count
        left -= ceiling
    return left


def _grouped(members: Sequence[_Member]) -> list[list[_Member]]:
    groups = defaultdict(list)
    for member in members:
        groups[member[1][0].key].append(member)
    return list(groups.values())


def _inside(group: Sequence[_Member]) -> list[_Member]:
    return [(place, claims[1:], is_active) for place, claims, is_active in group if claims[1:]]


def _is_active(group: Sequence[_Member]) -> bool:
    return any(is_active for *_, is_active in group)


def _claim_of(group: Sequence[_Member]) -> Claim:
    """A job that was given no share asks for the sum of those inside it, if they all ask."""
    own = [claims[0] for _, claims, _ in group]
    asked = max((claim.asked for claim in own if claim.asked is not None), default=None)
    ceiling = min((claim.ceiling for claim in own if claim.ceiling is not None), default=None)
    if asked is None and (inner := _inside(group)):
        claims = [_claim_of(each) for each in _grouped([m for m in inner if m[2]] or inner)]
        if all(claim.asked is not None for claim in claims):
            asked = min(sum(claim.bound or 0 for claim in claims), 100)
    return Claim(own[0].key, asked, ceiling)
