from collections.abc import Hashable, Sequence

from xsched import QueueView
from xsched.policies._shares import SharePolicy, Tenant


class CompletelyFair(SharePolicy):
    """Least weighted device time first; each step of priority weighs 1.2 times more."""

    name = "CFS"
    hints = frozenset({"priority", "timeslice_us"})

    def claimant_of(self, queue: QueueView) -> Hashable:
        return queue.id

    def weigh(self, tenants: Sequence[Tenant]) -> list[float]:
        return [1.2 ** tenant.queues[0].priority for tenant in tenants]
