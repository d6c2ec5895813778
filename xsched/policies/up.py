from collections.abc import Hashable

from xsched import QueueView
from xsched.policies._shares import SharePolicy


class QueueUtilization(SharePolicy):
    """Queues get device time in proportion to their utilization."""

    name = "UP"

    def claimant_of(self, queue: QueueView) -> Hashable:
        return queue.id
