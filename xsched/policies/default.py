from collections.abc import Sequence

from xsched import Decision, QueueView
from xsched.policies._limits import with_limits
from xsched.policies._shares import JobSharePolicy, Tenant


class PriorityThenShares(JobSharePolicy):
    """Priority first; among equal priorities, jobs share by utilization."""

    name = "default"
    hints = JobSharePolicy.hints | {"priority", "limit"}
    keeps_frames = True

    def decide(self, queues: Sequence[QueueView], now_us: int) -> Decision:
        shared = super().decide(queues, now_us)
        return with_limits(shared, self.tenants.values(), lambda claim: claim.limit)

    def tier_of(self, queue: QueueView) -> int:
        return -queue.priority

    def takes_turns(self, tenants: Sequence[Tenant]) -> bool:
        """Jobs with no hint run together, as they would without a scheduler."""
        claims = (claim for tenant in tenants for claim in tenant.claims)
        return len(tenants) > 1 and any(claim.bound is not None for claim in claims)
