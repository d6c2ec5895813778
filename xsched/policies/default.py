from collections.abc import Sequence

from xsched import QueueView
from xsched.policies._shares import SharePolicy, Tenant


class PriorityThenShares(SharePolicy):
    """Priority first; among equal priorities, processes share by utilization."""

    name = "default"
    hints = SharePolicy.hints | {"priority"}

    def tier_of(self, queue: QueueView) -> int:
        return -queue.priority

    def takes_turns(self, tenants: Sequence[Tenant]) -> bool:
        """Processes with no hint run together, as they would without a scheduler."""
        return len(tenants) > 1 and any(tenant.utilization is not None for tenant in tenants)
